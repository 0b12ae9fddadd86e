"""Changes to the catalog that wait their turn. Those that are unrelated share a sync."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

from leveret.storage.catalog import Change, Key

Plan = Callable[[], Iterable[Change]]  # it may be called again, until its changes are stored

_MOST_SHARING = 64
_MOST_CHANGES_TO_SHARE = 64


@dataclass(slots=True)
class _Ticket:
    plan: Plan
    outcome: asyncio.Future[list[Change]]
    refusal: Exception | None = None

    def settle(self, stored: list[Change], failure: Exception | None) -> None:
        if self.outcome.cancelled():
            return
        if error := self.refusal or failure:
            self.outcome.set_exception(error)
        else:
            self.outcome.set_result(stored)


class ChangeLine:
    def __init__(self, carry_out: Callable[[Plan], Awaitable[list[Change]]]) -> None:
        self._carry_out = carry_out
        self._waiting = deque[_Ticket]()
        self._serving: asyncio.Task[None] | None = None

    def join(self, plan: Plan) -> asyncio.Future[list[Change]]:
        """Gives all that was stored along with it. Cancelling that does not withdraw the plan."""
        ticket = _Ticket(plan, asyncio.get_running_loop().create_future())
        self._waiting.append(ticket)
        if self._serving is None or self._serving.done():
            self._serving = asyncio.create_task(self._serve())
        return ticket.outcome

    async def _serve(self) -> None:
        while candidates := list(islice(self._waiting, _MOST_SHARING)):
            group, stored, failure = candidates[:1], [], None
            try:
                stored = await self._carry_out(partial(_plan_together, candidates, group))
            except Exception as error:
                failure = error
            for _ in group:
                self._waiting.popleft().settle(stored, failure)


def _plan_together(candidates: list[_Ticket], group: list[_Ticket]) -> Iterator[Change]:
    """Fills in the group. All are planned on the same entries, so it ends at the first clash."""
    claims = _Claims()
    group.clear()
    for ticket in candidates:
        try:
            rest = iter(ticket.plan())
            changes, ticket.refusal = list(islice(rest, _MOST_CHANGES_TO_SHARE)), None
        except Exception as error:
            changes, ticket.refusal = [], error
        if len(changes) == _MOST_CHANGES_TO_SHARE:
            if not group:
                group.append(ticket)
                yield from changes
                yield from rest
            return
        if not claims.take(changes):
            return
        group.append(ticket)
        yield from changes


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
