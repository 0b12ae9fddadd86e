"""What pages and actions are given, and what they return."""

import re
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from leveret.management.console.fields import Fields
from leveret.management.console.links import link
from leveret.management.http.calls import Call
from leveret.management.operator import Operator
from leveret.management.tenancy import vhost_names
from leveret.web.responses import Response
from leveret.wire.errors import PreconditionFailed


class Visit(Call):
    """A request from a session. Indexing gives a part of its query."""

    def __getitem__(self, name: str) -> str:
        if (value := self.get(name)) is None:
            raise PreconditionFailed(f"the address has no '{name}'")
        return value

    def get(self, name: str) -> str | None:
        return self.request.query.get(name) or None

    @property
    def named(self) -> tuple[Operator, str, str]:
        """The first arguments of most operations."""
        return self.operator, self["vhost"], self["name"]

    async def fields(self) -> Fields:
        return Fields(await self.form(dict[str, str]))

    def here(self, **changes: object) -> str:
        return link(self.request.path[1:], **{**self.request.query, **changes})

    def may(self, action: str, vhost: str, name: str) -> bool:
        """Only decides whether to offer a button. The operation checks for itself."""
        return self.operator.may_enter(vhost) and self.operator.actor(vhost).may(action, name)

    def visible_vhosts(self) -> list[str]:
        return list(filter(self.operator.may_see, vhost_names(self.operator)))

    def open_vhosts(self) -> list[str]:
        """Those that the user can work in."""
        return list(filter(self.operator.may_enter, vhost_names(self.operator)))

    def amqp_address(self) -> str:
        """Where a client on the visitor's machine would connect, for examples."""
        ports = [each.port for each in self.node.listeners if each.protocol == "amqp"]
        return f"{re.sub(r':[0-9]*$', '', self.request.host)}:{ports[0] if ports else 5672}"


class Done(NamedTuple):
    """An action's outcome. With a `caveat`, it did only part of what was hoped for."""

    message: str
    location: str | None = None
    caveats: list[str] | None = None


Context = dict[str, Any]
Page = Callable[[Visit], Awaitable[Context | Response]]
Perform = Callable[[Visit], Awaitable[Done]]


class Action(NamedTuple):
    perform: Perform
    blame: dict[str, str]

    def field_for(self, error: str) -> str | None:
        """The first field whose pattern is in the error, outside the names that it quotes."""
        words = re.sub(r"(?<![a-z])'[^']*'", "", error)
        return next((name for name, clue in self.blame.items() if re.search(clue, words)), None)


class Section:
    """A page `NAME` is at /NAME and fills NAME.html. An action `NAME` is posted to /do/NAME."""

    def __init__(self) -> None:
        self.pages: dict[str, Page] = {}
        self.actions: dict[str, Action] = {}

    def page(self, name: str) -> Callable[[Page], Page]:
        return lambda page: self.pages.setdefault(name, page)

    def action(self, name: str, /, **blame: str) -> Callable[[Perform], Perform]:
        """`blame` gives, for each field, a pattern of the errors that belong beside it."""
        return lambda perform: self.actions.setdefault(name, Action(perform, blame)).perform
