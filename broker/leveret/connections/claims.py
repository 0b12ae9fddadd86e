"""Bounds the memory of half-sent messages, over all connections together."""

from typing import final

from mypy_extensions import i64

from leveret.connections.alarms import Alarms
from leveret.scheduling import Scheduler, Task


@final
class Claim:
    """Room for one message, from its header to its last byte."""

    def __init__(self, size: i64, waiter: Task) -> None:
        self.size = size
        self.waiter = waiter
        self.granted = False

    def is_granted(self, waiter: Task) -> bool:
        return self.granted


@final
class Claims:
    """They share the alarms' allowance. One at a time may lie outside it, so any size gets in."""

    def __init__(self, scheduler: Scheduler, alarms: Alarms) -> None:
        self.waiting: dict[Claim, None] = {}
        self._scheduler = scheduler
        self._alarms = alarms
        self._total: i64 = 0
        self._outsider: Claim | None = None

    def make(self, size: i64, waiter: Task) -> Claim:
        """If it is not granted at once, the waiter runs when it is."""
        claim = Claim(size, waiter)
        if not self._grant(claim):
            self.waiting[claim] = None
        return claim

    def _grant(self, claim: Claim) -> bool:
        if self._total + claim.size <= self._alarms.allowance:
            self._total += claim.size
        elif self._outsider is None:
            self._outsider = claim
        else:
            return False
        claim.granted = True
        return True

    def release(self, claim: Claim) -> None:
        if not claim.granted:
            del self.waiting[claim]
        elif claim is self._outsider:
            self._outsider = None
        else:
            self._total -= claim.size
        while self.waiting and self._grant(first := next(iter(self.waiting))):
            del self.waiting[first]
            self._scheduler.later(first.waiter)
