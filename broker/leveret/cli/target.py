"""The options that say which broker a command is for."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from leveret.client.api import Api
from leveret.client.endpoints import find_endpoint

Command = Callable[..., None]

PANEL = "Which broker"


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel=PANEL)


OPTIONS: dict[str, Any] = {
    "data_dir": Annotated[
        Path | None, _option("FOLDER", "Of a local broker. By default, as for `leveret serve`.")
    ],
    "url": Annotated[str | None, _option("ADDRESS", "Of a remote one, like http://host:15672.")],
    "user": Annotated[str | None, _option("NAME", "Who logs in there. By default, guest.")],
    "ca_file": Annotated[Path | None, _option("FILE", "The authority to trust for https.")],
}


def with_api(command: Command) -> Command:
    """Gives a command these options in place of its first parameter, an Api."""
    return supplying(command, OPTIONS, lambda **where: Api(find_endpoint(**where)))


def supplying(command: Command, options: dict[str, Any], make: Callable[..., object]) -> Command:
    """The command's first parameter becomes `options`, from whose values `make` makes it."""

    @functools.wraps(command)
    def run(**values: Any) -> None:
        first = make(**{name: values.pop(name) for name in options})
        command(first, **values)

    parameters = list(inspect.signature(command).parameters.values())[1:] + [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in options.items()
    ]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
