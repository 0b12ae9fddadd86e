"""`leveret serve`. It uses argparse, which starts sooner and keeps less in memory than Typer."""

import argparse
import contextlib
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NoReturn

from leveret.server import process
from leveret.server.listeners import ListenError
from leveret.server.logs import printable
from leveret.server.setting_sources import Given, flag_of, load_settings, unknown_setting
from leveret.server.setting_types import Port, Switch
from leveret.server.settings import DECLARATIONS, Declaration, Settings, SettingsError
from leveret.storage.errors import StorageError

_DESCRIPTION = """
Run the broker. Each option can also be set by a variable (--http-port as LEVERET_HTTP_PORT) or in a
TOML file (as http_port). Options win over variables, and variables over the file.
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SettingsError(message)


def run(arguments: list[str]) -> None:
    with reporting_errors():
        process.serve(read_settings(arguments))


@contextlib.contextmanager
def reporting_errors() -> Iterator[None]:
    try:
        yield
    except (SettingsError, ListenError, StorageError) as error:
        print(f"leveret: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, SettingsError) else 1)


def read_settings(arguments: list[str], fallbacks: Iterable[Given] = ()) -> Settings:
    parsed, unknown = _parser().parse_known_args(arguments)
    if unknown and unknown[0].startswith("-"):
        known = map(flag_of, [*DECLARATIONS, "config"])
        raise unknown_setting(unknown[0].partition("=")[0], "on the command line", known)
    if unknown:
        # It is not shown, since it may be the second word of a password.
        raise SettingsError("serve takes only options. Put a value that has spaces in quotes")
    flags = vars(parsed)
    config = flags.pop("config", None)
    return load_settings(flags, os.environ, config, fallbacks)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="leveret serve",
        usage="%(prog)s [OPTIONS]",
        description=_DESCRIPTION,
        allow_abbrev=False,
        argument_default=argparse.SUPPRESS,
    )
    parser.add_argument("--config", type=Path, metavar="FILE", help="A TOML file of settings.")
    for name, declaration in DECLARATIONS.items():
        option = parser.add_argument(
            flag_of(name), metavar=declaration.kind.placeholder, help=_help(declaration)
        )
        if isinstance(declaration.kind, Switch):
            option.nargs, option.const = argparse.OPTIONAL, True
    return parser


def _help(declaration: Declaration) -> str:
    kind, text, default = declaration
    notes = [] if isinstance(kind, Port) or not kind.bounds() else [kind.bounds()]
    if default:
        notes.append(f"default {kind.show(default)}")
    return (f"{text} [{'; '.join(notes)}]" if notes else text).replace("%", "%%")
