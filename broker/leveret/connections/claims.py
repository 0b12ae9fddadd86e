"""Bounds the memory of half-sent messages, over all connections together."""

from typing import final

from mypy_extensions import i64

from leveret.connections.alarms import Alarms
from leveret.scheduling import Scheduler, Task


@final
class Claim:
    """Room for one message. It grows as the bytes arrive, so announcing a size takes none."""

    def __init__(self, connection: object, waiter: Task) -> None:
        self.connection = connection
        self.waiter = waiter
        self.inside: i64 = 0  # the allowance
        self.outside: i64 = 0
        self.wanted: i64 = 0
        self.waits: i64 = 0

    def is_granted(self, waiter: Task) -> bool:
        return not self.wanted


@final
class Claims:
    """They share the alarms' allowance.

    One connection at a time may go beyond it, by up to `overflow`, so that any message gets in.
    """

    def __init__(self, scheduler: Scheduler, alarms: Alarms, overflow: i64) -> None:
        self.waiting: dict[Claim, None] = {}
        self._scheduler = scheduler
        self._alarms = alarms
        self._overflow = overflow
        self._inside: i64 = 0
        self._outside: i64 = 0
        self._outsider: object = None

    def grow(self, claim: Claim, size: i64) -> bool:
        """Whether that is granted at once. If not, the claim's waiter runs when it is."""
        claim.wanted = size
        if self._grant(claim):
            return True
        claim.waits += 1
        self.waiting[claim] = None
        return False

    def _grant(self, claim: Claim) -> bool:
        size = claim.wanted
        if self._inside + size <= self._alarms.allowance:
            self._inside += size
            claim.inside += size
        elif self.may_overflow(claim.connection) and self._outside + size <= self._overflow:
            self._outsider = claim.connection
            self._outside += size
            claim.outside += size
        else:
            return False
        claim.wanted = 0
        return True

    def may_overflow(self, connection: object) -> bool:
        return self._outsider is None or self._outsider is connection

    def release(self, claim: Claim) -> None:
        self.waiting.pop(claim, None)
        claim.wanted = 0
        self._inside -= claim.inside
        self._outside -= claim.outside
        if not self._outside:
            self._outsider = None
        # The outsider's other claims may be anywhere in the line, and it may be stuck behind them.
        if claim.outside:
            for other in list(self.waiting):
                self._offer_to(other)
        while self.waiting and self._offer_to(next(iter(self.waiting))):
            pass

    def _offer_to(self, claim: Claim) -> bool:
        if not self._grant(claim):
            return False
        del self.waiting[claim]
        self._scheduler.later(claim.waiter)
        return True
