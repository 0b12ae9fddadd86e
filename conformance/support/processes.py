"""Starting and stopping a broker on loopback."""

import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

HOST = "127.0.0.1"
START_SECONDS = 50
STOP_SECONDS = 30


class Server(NamedTuple):
    process: subprocess.Popen
    url: str
    http_url: str | None = None


def free_ports(count: int) -> list[int]:
    return [_reserve_port() for _ in range(count)]


def _reserve_port() -> int:
    """Leaves it in TIME_WAIT, so that for a minute only a server that asks for it gets it."""
    with socket.create_server((HOST, 0)) as listener:
        address = listener.getsockname()
        with socket.create_connection(address):
            listener.accept()[0].close()
    return address[1]


@contextmanager
def serving(command: list, port: int, log: Path, env: dict | None = None) -> Iterator[Server]:
    """Runs `command`, entering the block once it listens on `port`."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT, env=env
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not _listens(port):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()}")
            time.sleep(0.05)
        yield Server(process, f"amqp://guest:guest@{HOST}:{port}/")
    finally:
        process.terminate()
        try:
            process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
            raise


@contextmanager
def leveret(folder: Path) -> Iterator[Server]:
    """Runs the Leveret that is installed beside this Python, with its data and log in `folder`."""
    port, http_port = free_ports(2)
    command = [Path(sys.executable).with_name("leveret"), "serve", "--port", str(port)]
    command += ["--http-port", str(http_port), "--data-dir", folder / "data"]
    with serving(command, port, folder / "leveret.log") as server:
        yield server._replace(http_url=f"http://{HOST}:{http_port}")


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
