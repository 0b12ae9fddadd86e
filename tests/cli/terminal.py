"""Ways to run `leveret`: in this process, as a process, and at a terminal."""

import json
import os
import pty
import select
import subprocess
from functools import cache

from typer.testing import CliRunner

from leveret.cli.root import build_app
from tests.support.process import LEVERET, Child

_app_for = cache(build_app)


class Cli:
    """Runs commands in this process, and checks their exit status."""

    def __init__(self, **variables):
        self.variables = {name: str(value) for name, value in variables.items()}

    def __call__(self, *words, status=0, input=None, **variables):
        words = [str(word) for word in words]
        env = self.variables | {"COLUMNS": "200"} | variables
        result = CliRunner().invoke(
            _app_for(words[0]), words, input=input, env=env, catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        return result

    def json(self, *words, **options):
        return json.loads(self(*words, "--json", **options).stdout)

    def messages(self, *words, **options):
        return list(map(json.loads, self(*words, "--json", **options).stdout.splitlines()))

    def bodies(self, queue):
        return [message["payload"] for message in self.messages("browse", queue, "--all")]

    def names(self, kind, *words):
        return [row["name"] for row in self.json("list", kind, *words)]

    def fill(self, queue, *bodies):
        self("declare", "queue", queue)
        self("publish", "--queue", queue, "--lines", input="\n".join(bodies))

    def start(self, *words, **streams):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        streams.setdefault("stdin", subprocess.DEVNULL)
        environment = os.environ | self.variables
        # With no terminal of its own, it cannot ask at that of whoever runs the tests.
        return Child(
            [LEVERET, *map(str, words)], env=environment, start_new_session=True, **streams
        )

    def at_terminal(self, *words, answers=()):
        """Types each answer once its prompt shows. Returns the exit status and the screen."""
        ours, theirs = pty.openpty()
        process = self.start(*words, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        screen, waiting = b"", list(answers)
        with process, open(ours, "r+b", buffering=0) as terminal:
            while piece := _read(terminal):
                screen += piece
                # A password's prompt discards what is typed before its final space shows.
                if waiting and waiting[0][0].encode() in screen and screen.endswith(b" "):
                    terminal.write(waiting.pop(0)[1].encode() + b"\n")
        return process.returncode, screen.decode()


def _read(terminal):
    assert select.select([terminal], [], [], 60)[0], "the command is stuck"
    try:
        return terminal.read(4096)
    except OSError:  # how Linux says that the other end is closed
        return b""
