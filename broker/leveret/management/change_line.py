"""Changes to the catalog that wait their turn. Those that are unrelated share a sync."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from leveret.storage.catalog import Change, Key

Plan = Callable[[], Iterable[Change]]  # it may be called again, until its changes are stored

_MOST_SHARING = 64
_LONG_PLAN = 64  # one of so many changes goes alone


@dataclass(slots=True)
class _Ticket:
    plan: Plan
    outcome: asyncio.Future[list[Change]]
    changes: list[Change] = field(default_factory=list)
    refusal: Exception | None = None

    def begin_planning(self) -> Iterator[Change]:
        """Returns what is left of a long plan."""
        try:
            rest = iter(self.plan())
            self.changes, self.refusal = list(islice(rest, _LONG_PLAN)), None
        except Exception as error:
            rest, self.changes, self.refusal = iter(()), [], error
        return rest

    def settle(self, failure: Exception | None) -> None:
        if self.outcome.cancelled():
            return
        if error := self.refusal or failure:
            self.outcome.set_exception(error)
        else:
            self.outcome.set_result(self.changes)


class Group:
    """The first in line, and as many of those behind it as can go with it."""

    def __init__(self, candidates: list[_Ticket]) -> None:
        self.size = 1
        self._candidates = candidates

    def plan(self) -> Iterator[Change]:
        """All are planned on the same entries, so the group ends at the first clash."""
        claims = _Claims()
        for earlier, ticket in enumerate(self._candidates):
            rest = ticket.begin_planning()
            is_long = len(ticket.changes) == _LONG_PLAN
            if (is_long and earlier) or not claims.take(ticket.changes):
                return
            self.size = earlier + 1
            yield from ticket.changes
            if is_long:
                for change in rest:
                    ticket.changes.append(change)
                    yield change
                return

    def narrow(self) -> bool:
        """Leaves all but the first to a later group. Returns whether there were others."""
        del self._candidates[1:]
        had_others, self.size = self.size > 1, 1
        return had_others


class ChangeLine:
    def __init__(self, carry_out: Callable[[Group], Awaitable[None]]) -> None:
        self._carry_out = carry_out
        self._waiting = deque[_Ticket]()
        self._serving: asyncio.Task[None] | None = None

    def join(self, plan: Plan) -> asyncio.Future[list[Change]]:
        """Gives its changes once they are in effect. Cancelling that does not withdraw them."""
        ticket = _Ticket(plan, asyncio.get_running_loop().create_future())
        self._waiting.append(ticket)
        if self._serving is None or self._serving.done():
            self._serving = asyncio.create_task(self._serve())
        return ticket.outcome

    async def drained(self) -> None:
        if self._serving is not None:
            await asyncio.wait([self._serving])

    async def _serve(self) -> None:
        while self._waiting:
            group, failure = Group(list(islice(self._waiting, _MOST_SHARING))), None
            try:
                await self._carry_out(group)
            except Exception as error:
                failure = error
            for _ in range(group.size):
                self._waiting.popleft().settle(failure)


class _Claims:
    """A plan depends only on the entries that it changes, and on the users and vhosts they name."""

    def __init__(self) -> None:
        self._changed: set[tuple[str, Key]] = set()
        self._named: set[str] = set()
        self._deleted: set[str] = set()

    def take(self, changes: list[Change]) -> bool:
        changed = {(change.kind, change.key) for change in changes}
        named = {part for change in changes for part in change.key}
        deleted = {key[0] for _, key, value in changes if value is None and len(key) == 1}
        if changed & self._changed or named & self._deleted or deleted & self._named:
            return False
        self._changed |= changed
        self._named |= named
        self._deleted |= deleted
        return True
