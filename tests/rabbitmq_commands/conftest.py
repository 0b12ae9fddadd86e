import os
import subprocess
import sys

import pytest

from tests.support.process import wait_until

COMMAND = [sys.executable, "-m", "leveret.rabbitmq"]


class Machine:
    """A folder that stands for a container's file system, and the commands that run on it."""

    def __init__(self, root):
        self.root = root
        self.etc = root / "etc/rabbitmq"
        self.mnesia = root / "var/lib/rabbitmq/mnesia"
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("RABBITMQ_", "LEVERET_"))
        }
        self.env |= {"SYS_PREFIX": str(root), "LEVERET_HOST": "127.0.0.1"}
        self.env |= {f"LEVERET_{name}PORT": "0" for name in ("", "HTTP_", "METRICS_")}
        self.server = None

    def write(self, name, text):
        (self.etc / name).parent.mkdir(parents=True, exist_ok=True)
        (self.etc / name).write_text(text)

    def run(self, *words, stdin=""):
        return subprocess.run(
            [*COMMAND, *map(str, words)], env=self.env, input=stdin, capture_output=True, text=True
        )

    def output(self, *words, stdin=""):
        done = self.run(*words, stdin=stdin)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    def launch(self):
        with (self.root / "log").open("w") as log:
            self.server = subprocess.Popen([*COMMAND, "rabbitmq-server"], env=self.env, stderr=log)

    def start(self):
        self.launch()
        wait_until(lambda: "startup complete" in self.log() or self.server.poll() is not None)
        assert self.server.poll() is None, self.log()
        return self

    def log(self):
        return (self.root / "log").read_text()

    def port(self, protocol="amqp"):
        lines = self.output("rabbitmq-diagnostics", "listeners").splitlines()
        (line,) = (each for each in lines if each.endswith(f"protocol: {protocol}"))
        return int(line.split(", ")[1].removeprefix("port: "))

    def stop(self):
        if self.server is not None:
            self.server.kill()
            self.server.wait()
            assert "Traceback" not in self.log(), self.log()


@pytest.fixture
def machine(tmp_path):
    machine = Machine(tmp_path)
    yield machine
    machine.stop()


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """It has no guest, which the commands must not need."""
    machine = Machine(tmp_path_factory.mktemp("machine"))
    machine.env |= {"RABBITMQ_DEFAULT_USER": "admin", "RABBITMQ_DEFAULT_PASS": "secret"}
    yield machine.start()
    machine.stop()
