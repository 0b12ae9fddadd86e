"""Reading a command line. argparse starts sooner than Typer, which a health check feels."""

import argparse
import json
from typing import Any, NoReturn

from leveret.rabbitmq.errors import CommandError


class Parser(argparse.ArgumentParser):
    def __init__(self, name: str, epilog: str | None = None, status: int = 64) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(name, epilog=epilog, formatter_class=formatter, allow_abbrev=False)
        self._status = status

    def accept(self, *flags: str) -> None:
        """Switches of RabbitMQ's that make no difference here."""
        self.add_argument(*flags, action="store_true", dest="accepted", help=argparse.SUPPRESS)

    def read(self, arguments: list[str]) -> argparse.Namespace:
        """Options may stand anywhere before a `--`. Everything else goes into `words`."""
        end = arguments.index("--") if "--" in arguments else len(arguments)
        self.add_argument("words", nargs="*", metavar="COMMAND ARGUMENT")
        given = self.parse_intermixed_args(arguments[:end])
        given.words += arguments[end + 1 :]
        if not given.words:
            self.error("name a command")
        if given.words[0] == "help":
            self.print_help()
            self.exit()
        return given

    def error(self, message: str) -> NoReturn:
        raise CommandError(f"{message}. See {self.prog} --help", self._status)


def from_json(text: str, what: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise CommandError(f"{what} is not valid JSON: {error}") from None
