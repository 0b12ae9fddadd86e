"""`leveret run`: a throw-away broker for the length of one command."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Annotated, Any, NoReturn
from urllib.parse import urlsplit

import typer

lazy from leveret.server.logs import printable, start_logging
lazy from leveret.server.setting_sources import Given, load_settings
lazy from leveret.storage.errors import StorageError
lazy from leveret.testing import EmbeddedBroker, ListenError, SettingsError

app = typer.Typer()

# As env and timeout have them.
_NO_BROKER, _CANNOT_RUN, _NOT_FOUND = 125, 126, 127
_RELAYED = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2")
_FROM_KEYBOARD = ("SIGINT", "SIGQUIT")
_SECONDS_BETWEEN_LOOKS = 0.1


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    command: Annotated[
        list[str], typer.Argument(metavar="COMMAND", help="With its arguments, after --.")
    ],
    port: Annotated[int, typer.Option(help="AMQP port; 0 picks a free one.")] = 0,
    http_port: Annotated[int, typer.Option(help="Port of the management API.")] = 0,
    definitions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Definitions to import first.")
    ] = None,
    variables: Annotated[
        list[str] | None,
        typer.Option("--env", metavar="NAME", help="Another variable to put the AMQP URL in."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A setting of leveret serve."),
    ] = None,
) -> None:
    """Run a command with a throw-away broker at AMQP_URL, and exit with its status."""
    names = ["AMQP_URL", *(variables or ())]
    if not all(name and "=" not in name for name in names):
        raise typer.BadParameter("give only a variable's name", param_hint="--env")
    options: dict[str, Any] = {"port": port, "http_port": http_port, "definitions": definitions}
    options.update(map(_setting, settings or ()))
    child = _Child()
    try:
        _start_logging(options)
        with EmbeddedBroker(**options) as broker:
            login = urlsplit(broker.url).netloc.rpartition("@")[0]
            urls = dict.fromkeys(names, broker.url)
            urls["LEVERET_URL"] = broker.http_url.replace("://", f"://{login}@")
            status = child.run(command, os.environ | urls)
    except (SettingsError, ListenError, StorageError) as error:
        _fail(str(error), _NO_BROKER)
    raise typer.Exit(status if status >= 0 else 128 - status)


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise typer.BadParameter("write it as NAME=VALUE", param_hint="--set")
    return name.strip().replace("-", "_"), value


def _start_logging(options: dict[str, Any]) -> None:
    """Takes the log's settings out of `options`, since an embedded broker has none."""
    defaults = {"log_level": "warning", "log_format": "text"}
    given = [Given(n, options.pop(n, usual), n, "in --set") for n, usual in defaults.items()]
    settings = load_settings({}, {}, fallbacks=given)
    start_logging(settings.log_level, settings.log_format)


class _Child:
    """Takes this process's signals from the moment it is made, so the broker always cleans up."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._early_signals: list[int] = []
        for number in signal.Signals:
            # What nohup has had ignored must stay so, for the command to inherit.
            if number.name in _RELAYED and signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._relay)

    def run(self, command: list[str], environment: dict[str, str]) -> int:
        """Returns its status, which is negative if a signal ended it."""
        try:
            # Python's own descriptors are not inherited anyway. The caller's, such as make's, are.
            self._process = subprocess.Popen(command, env=environment, close_fds=False)
        except OSError as error:
            status = _NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_RUN
            _fail(f"cannot run {command[0]!r}: {error.strerror}", status)
        for number in self._early_signals:
            self._process.send_signal(number)
        # A signal that lands on one of the broker's threads does not end a wait on this one.
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                return self._process.wait(_SECONDS_BETWEEN_LOOKS)

    def _relay(self, number: int, _frame: object) -> None:
        if self._process is None:
            self._early_signals.append(number)
        # The terminal sends Ctrl-C to the command too, and many take a second one as "abort".
        elif signal.Signals(number).name not in _FROM_KEYBOARD or not _has_the_keyboard():
            self._process.send_signal(number)


def _has_the_keyboard() -> bool:
    if sys.platform == "win32":
        return True
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def _fail(message: str, status: int) -> NoReturn:
    print(f"leveret: {printable(message)}", file=sys.stderr)
    raise typer.Exit(status)
