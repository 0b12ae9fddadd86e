"""What a command has to work with: a broker, a vhost, and a person or a script."""

import sys
from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Any
lazy from difflib import get_close_matches

import typer

from leveret.cli import completion, output, target
from leveret.cli.output import Row
from leveret.cli.target import Command
from leveret.client.api import Api, NotFound
from leveret.client.endpoints import find_endpoint
from leveret.client.errors import ClientError

_JSON = Annotated[bool | None, typer.Option("--json", help="Print JSON, for scripts.")]
_YES = Annotated[bool | None, typer.Option("--yes", "-y", help="Go ahead without asking.")]


class Session:
    def __init__(
        self,
        as_json: bool | None = None,
        yes: bool | None = None,
        vhost: str | None = None,
        **where: Any,
    ) -> None:
        if vhost == "":
            raise typer.BadParameter("the name is empty", param_hint="--vhost")
        self.api = Api(find_endpoint(**where))
        self.as_json = bool(as_json)
        self.given_vhost = vhost
        self._yes = yes

    @cached_property
    def vhost(self) -> str:
        return self.given_vhost or completion.default_vhost(self.api)

    def look_up(self, kind: str, name: str) -> Row:
        """A queue, exchange, user or vhost. If there is none, the error suggests another."""
        where = (f"{kind}s", self.vhost) if kind in ("queue", "exchange") else (f"{kind}s",)
        if found := self.api.find(*where, name):
            return dict(found)
        names = [row["name"] for row in self.api.get(*where, query={"columns": "name"})]
        advice = f"`leveret list {kind}s` shows those that there are"
        if near := get_close_matches(name, names, n=1):
            advice = f"Did you mean {near[0]!r}?"
        problem = f"no {kind} {name!r}" + (f" in vhost {self.vhost!r}" if where[1:] else "")
        raise NotFound(f"{problem}. {advice}")

    def name_of(self, kind: str, name: str) -> str:
        """For a sentence. The vhost goes without saying if it is the usual one."""
        return f"{kind} {name!r}" + ("" if self.vhost == "/" else f" in vhost {self.vhost!r}")

    @property
    def asks(self) -> bool:
        return not self._yes

    def confirm(self, deed: str) -> None:
        """`deed` completes "This will ...", and names what will go."""
        if self._yes:
            return
        if not can_ask():
            raise ClientError(f"this would {deed}. With no terminal to ask at, that needs --yes")
        output.note(f"This will {deed}.")
        if not typer.confirm("Go ahead?", err=True):
            raise ClientError("nothing was changed")

    def done(self, sentence: str, **facts: object) -> None:
        """Reports an outcome, to a person or to a script."""
        if self.as_json:
            output.write_json(facts)
        else:
            output.say(sentence)


def can_ask() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def with_session(
    vhost: str | None = "By default /, or the only one.", asks: bool = False
) -> Callable[[Command], Command]:
    """Gives a command the usual options in place of its first parameter, a Session.

    `vhost` is the help for --vhost, or None to have no such option. `asks` adds --yes.
    """
    options: dict[str, Any] = {"yes": _YES} if asks else {}
    options["as_json"] = _JSON
    if vhost is not None:
        option = typer.Option(
            "--vhost",
            "-V",
            metavar="NAME",
            envvar="LEVERET_VHOST",
            show_envvar=False,
            help=vhost,
            autocompletion=completion.names_of("vhosts"),
            rich_help_panel=target.PANEL,
        )
        options["vhost"] = Annotated[str | None, option]
    return lambda command: target.supplying(command, options | target.OPTIONS, Session)
