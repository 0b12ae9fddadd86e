"""The group that holds all commands: their order in the help, and how they fail."""

import os
import sys
from enum import IntEnum
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from leveret import __version__
from leveret.cli.commands import PANELS, modules_for
from leveret.cli.output import note, say
from leveret.client.api import LoginRefused, NotFound
from leveret.client.endpoints import Unreachable
from leveret.client.errors import ClientError

_MAY_COME_FIRST = ("--data-dir", "--url", "--user", "--ca-file", "--vhost", "-V")


class Status(IntEnum):
    FAILED = 1
    UNREACHABLE = 3
    NOT_FOUND = 4
    PIPE_CLOSED = 141  # as if by SIGPIPE


class Root(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        panels = {name: title for title, names in PANELS.items() for name in names}
        for name, command in self.commands.items():
            command.rich_help_panel = panels.get(name)  # type: ignore[attr-defined]
        return [name for name in panels | dict.fromkeys(self.commands) if name in self.commands]

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """`leveret --url URL status` is taken as `leveret status --url URL`."""
        _hide_plain_types(self, ctx)
        start = 0
        while start < len(args) and args[start].partition("=")[0] in _MAY_COME_FIRST:
            start += 1 if "=" in args[start] else 2
        end = args.index("--") if "--" in args else len(args)
        if 0 < start < end:
            args = args[start:end] + args[:start] + args[end:]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except ClientError as error:
            note(f"leveret: {error}")
            if isinstance(error, LoginRefused):
                note("The login comes from --user or LEVERET_USER, and from LEVERET_PASSWORD")
            raise typer.Exit(_status_of(error)) from None
        except BrokenPipeError:
            # Or Python would complain at exit about what it could not flush.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(Status.PIPE_CLOSED) from None
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            note(f"leveret: {where}{error.strerror or error}")
            raise typer.Exit(Status.FAILED) from None


def _hide_plain_types(command: Any, ctx: Any) -> None:
    """The help would show <bool> beside each flag, and <str> beside each argument."""
    for parameter in command.get_params(ctx):
        if parameter.param_type_name == "option":
            if parameter.is_flag:
                parameter.metavar = ""
        elif "|" not in parameter.display_type(ctx):
            parameter.display_type_rich = lambda ctx: None
    for each in getattr(command, "commands", {}).values():
        _hide_plain_types(each, ctx)


def _status_of(error: ClientError) -> Status:
    if isinstance(error, Unreachable):
        return Status.UNREACHABLE
    return Status.NOT_FOUND if isinstance(error, NotFound) else Status.FAILED


def build_app(command: str | None = None) -> typer.Typer:
    """Given the command that is wanted, it leaves out most others."""
    app = typer.Typer(
        cls=Root,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    app.callback()(_leveret)
    for module in modules_for(command):
        app.add_typer(import_module(module).app)
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"leveret {__version__}")
        raise typer.Exit


def _leveret(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """An AMQP 0-9-1 broker that RabbitMQ's clients use unchanged.

    Commands reach the broker on this machine without a password, and another with --url.
    """
