from typing import final

from mypy_extensions import i64

from leveret.queues.queue import QueueHost
from leveret.scheduling import Task
from leveret.storage.journal import Journal
from leveret.vhost.spread import Spread


@final
class Broadcast:
    """Sees a dead letter or a delayed message to more queues than one turn has time for.

    The message has already left its source. So if any of the queues stores it, the journal's
    batch stays open until all have it. The vhost forwards nothing else meanwhile, so order holds.
    """

    def __init__(self, host: QueueHost, journal: Journal) -> None:
        self._host = host
        self._journal = journal
        self._scheduler = journal.io.scheduler
        self._task = Task(self._advance)
        self._is_under_way = False
        self._spread: Spread | None = None
        self._may_repeat = False
        self._held_batch: i64 = -1
        self._waiting: dict[Task, None] = {}

    def begin(self, spread: Spread, stored: bool) -> None:
        self._spread, self._may_repeat = spread, self._journal.may_repeat
        self._held_batch = self._journal.hold_now() if stored else -1
        self._is_under_way = self._host.is_forwarding = True
        self._scheduler.later(self._task)

    def is_over(self, waiter: Task) -> bool:
        """If it is not, the waiter runs when it is."""
        if self._is_under_way:
            self._waiting[waiter] = None
        return not self._is_under_way

    def hurry(self) -> None:
        """Serves the rest of the queues now."""
        while self._spread is not None:
            self._step(self._spread)

    def _advance(self) -> None:
        if self._spread is not None:
            self._scheduler.later(self._task)
            self._step(self._spread)
        # If the next one could hold the same batch, a run of them would keep it from the disk.
        elif self._journal.is_stored(self._held_batch, self._task):
            self._is_under_way = self._host.is_forwarding = False
            waiting, self._waiting = list(self._waiting), {}
            # The first to wait is the one that began this, and must not also begin the next.
            for waiter in waiting[1:] + waiting[:1]:
                self._scheduler.later(waiter)

    def _step(self, spread: Spread) -> None:
        journal = self._journal
        was, journal.may_repeat = journal.may_repeat, self._may_repeat
        try:
            is_done = spread.step()
        finally:
            journal.may_repeat = was
        if is_done:
            self._spread = None
            if self._held_batch >= 0:
                journal.release()
