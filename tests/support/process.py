"""A real `leveret serve` process for a test."""

import re
import signal
import socket
import subprocess
import sys
import time
import weakref
from pathlib import Path

from conformance.support.processes import free_ports

LEVERET = str(Path(sys.executable).with_name("leveret"))


def wait_until(condition, what="the condition", seconds=30):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.01)
    return value


def free_port():
    return free_ports(1)[0]


class Child(subprocess.Popen):
    """A `with` block that fails kills it, rather than wait for it for ever."""

    def __exit__(self, failure, *details):
        if failure is not None:
            self.kill()
        super().__exit__(failure, *details)


class BrokerProcess:
    """It keeps its ports and its data folder when it is started again.

    A `with` block starts it, and at the end kills it and checks that it logged no exception.
    """

    def __init__(self, folder, options=(), data_dir=None, env=None, host=None, prefix=()):
        self.host = host or "127.0.0.1"
        self.prefix = prefix
        self.data_dir = data_dir or folder / "data"
        self.options = [str(option) for option in options]
        self.env = env
        self.port = 0
        self.http_port = 0
        self.process = None
        self._log = folder / "broker.log"

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        assert "Traceback" not in self.log(), self.log()

    @property
    def url(self):
        return f"amqp://guest:guest@{self.host}:{self.port}/%2F"

    @property
    def http_url(self):
        return f"http://{self.host}:{self.http_port}"

    def log(self):
        """Of the latest start."""
        return self._log.read_text()

    def launch(self):
        """Starts it without waiting."""
        self.port, self.http_port = (port or self._hold() for port in (self.port, self.http_port))
        where = ["--port", self.port, "--http-port", self.http_port, "--data-dir", self.data_dir]
        if "--cluster" in self.options:
            where += ["--peer-port", 0]  # unless an option overrides it
        with self._log.open("w") as log:
            command = [*self.prefix, LEVERET, "serve", *map(str, where), *self.options]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=self.env)

    def _hold(self):
        """A port that Linux gives to nobody else, even between a stop and the next start."""
        if sys.platform != "linux":
            return 0
        holder = socket.socket()
        weakref.finalize(self, holder.close)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("0.0.0.0", 0))  # it never listens, so the broker may bind it too
        return holder.getsockname()[1]

    def start(self):
        self.launch()
        wait_until(lambda: "listening" in self.log() or self.process.poll() is not None, "start-up")
        assert self.process.poll() is None, self.log()
        self.port = self.port_of("amqp")
        self.http_port = self.port_of("http")
        return self

    def port_of(self, scheme):
        found = re.search(rf"{scheme}://\S+:(\d+)", self.log())
        return int(found[1]) if found else 0

    def stop(self, how=signal.SIGTERM):
        """Returns its exit status."""
        self.process.send_signal(how)
        return self.process.wait(60)

    def kill(self):
        self.stop(signal.SIGKILL)
