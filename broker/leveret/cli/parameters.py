"""Arguments and options that several commands have."""

import contextlib
import json
from collections.abc import Callable
from typing import Annotated, Any

import typer

from leveret.cli.completion import names_of
from leveret.cli.output import Row
from leveret.names import DEFAULT_EXCHANGE

_ALWAYS_TEXT = ("-exchange", "-routing-key")


def not_empty(value: Any) -> Any:
    """An unset shell variable must not turn a request for one thing into one for all."""
    if value == "" or (isinstance(value, list) and "" in value):
        raise typer.BadParameter("it is empty")
    return value


def within(least: int, most: int | None = None) -> Callable[[Any], Any]:
    """A callback. Typer's own `min` and `max` would clutter the help."""

    def check(value: Any) -> Any:
        if value is None or (least <= value and (most is None or value <= most)):
            return value
        bounds = f"at least {least:,}" if most is None else f"from {least:,} to {most:,}"
        raise typer.BadParameter(f"it must be {bounds}")

    return check


def exchange_in_path(name: str | None) -> str | None:
    return DEFAULT_EXCHANGE if name == "" else name


def name_argument(metavar: str, kind: str | None = None, text: str | None = None) -> Any:
    """With a `kind`, such as "queues", the shell can complete it."""
    check = exchange_in_path if kind == "exchanges" else not_empty
    complete = names_of(kind) if kind else None
    return typer.Argument(metavar=metavar, help=text, callback=check, autocompletion=complete)


def pairs_option(flag: str, letter: str, text: str) -> Any:
    return typer.Option(flag, letter, metavar="NAME=VALUE", help=f"{text} May be repeated.")


QueueName = Annotated[str, name_argument("QUEUE", "queues")]
ExchangeName = Annotated[str, name_argument("EXCHANGE", "exchanges")]
UserName = Annotated[str, name_argument("USER", "users")]
VhostName = Annotated[str, name_argument("VHOST", "vhosts")]
NewName = Annotated[str, name_argument("NAME")]
RoutingKey = Annotated[str, typer.Option("--key", "-k", metavar="KEY", help="The routing key.")]
Headers = Annotated[list[str] | None, pairs_option("--header", "-H", "A header.")]
Pairs = Annotated[list[str] | None, typer.Argument(metavar="NAME=VALUE...", show_default=False)]


def table_of(pairs: list[str] | None) -> Row:
    return {name: _value_of(name, text) for name, text in texts_of(pairs).items()}


def texts_of(pairs: list[str] | None) -> dict[str, str]:
    texts: dict[str, str] = {}
    for pair in pairs or ():
        name, equals, text = pair.partition("=")
        if not equals or not name.strip():
            raise typer.BadParameter(f"expected NAME=VALUE, not {pair!r}")
        if name.strip() in texts:
            raise typer.BadParameter(f"{name!r} is given twice")
        texts[name.strip()] = text
    return texts


def _value_of(name: str, text: str) -> object:
    """JSON where that loses nothing: 5 and true are not text, but 1.10 and 007 are."""
    with contextlib.suppress(ValueError, RecursionError):
        value = json.loads(text)
        written = json.dumps(value, allow_nan=False)
        if isinstance(value, str):
            return value
        fits = not isinstance(value, int) or abs(value) < 1 << 63
        is_exact = isinstance(value, list | dict) or (written == text and fits)
        if is_exact and not name.endswith(_ALWAYS_TEXT):
            return value
    return text


def tags_of(given: list[str] | None) -> list[str]:
    return [tag.strip() for each in given or () for tag in each.split(",") if tag.strip()]
