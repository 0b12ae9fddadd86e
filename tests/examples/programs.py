"""Run programs as subprocesses, and wait for what they print or do."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pika

from tests.support.process import wait_until

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parents[1] / "examples"
PATIENCE = 30.0  # Seconds. Only a failing test waits this long.


def queue_state(url: str, queue: str) -> pika.spec.Queue.DeclareOk:
    with pika.BlockingConnection(pika.URLParameters(url)) as connection:
        return connection.channel().queue_declare(queue, passive=True).method


class Program:
    """A running command. Its output is echoed, so that a failing test's report shows it."""

    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        self._lines: list[str] = []
        self._process = subprocess.Popen(
            command,
            env=os.environ | {"PYTHONUNBUFFERED": "1"} | environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            process_group=0,
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        with self._process.stdout as output:
            for line in output:
                print(f"[{self._process.pid}] {line}", end="")
                self._lines.append(line.rstrip("\n"))

    def lines(self, containing: str = "") -> list[str]:
        return [line for line in self._lines if containing in line]

    def wait_for(self, text: str, count: int = 1) -> list[str]:
        """Wait for `count` lines that contain `text`, and return all that do."""
        expected = f"{count} line(s) with {text!r}"
        wait_until(lambda: len(self.lines(text)) >= count or not self._reader.is_alive(), expected)
        found = self.lines(text)
        assert len(found) >= count, f"the program ended before printing {expected}"
        return found

    def finish(self) -> list[str]:
        """Wait for a successful exit, and return the output."""
        status = self._process.wait(PATIENCE)
        self._reader.join(PATIENCE)
        assert status == 0, f"the program exited with status {status}"
        return self.lines()

    def terminate(self) -> None:
        self._process.terminate()

    def kill(self) -> None:
        """End the program and its children, with no chance to clean up."""
        if self._process.returncode is None:
            # macOS refuses to signal a group in which every process has exited.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        self._reader.join(PATIENCE)


class Programs:
    """Starts programs against one broker, and remembers them for `kill`."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._started: list[Program] = []

    def example(self, path: str, *arguments: str, **environment: str) -> Program:
        interpreter = "node" if path.endswith(".js") else sys.executable
        return self._start([interpreter, str(EXAMPLES / path), *arguments], environment)

    def celery_worker(self, module: Path, *options: str, **environment: str) -> Program:
        """Start a worker with one pool process, and wait until it is ready."""
        celery = [sys.executable, "-m", "celery", f"--workdir={module.parent}"]
        command = [*celery, f"--app={module.stem}", "worker", "--concurrency=1", "--loglevel=INFO"]
        worker = self._start([*command, *options], environment)
        worker.wait_for(" ready.")
        return worker

    def kill(self) -> None:
        for program in self._started:
            program.kill()

    def _start(self, command: list[str], environment: dict[str, str]) -> Program:
        program = Program(command, {"AMQP_URL": self._url} | environment)
        self._started.append(program)
        return program
