"""Lets a channel's method finish later, while the frames behind it wait in order."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Final, final

from mypy_extensions import i64

from leveret.connections.client import Client
from leveret.connections.unacked import Batches, Unacked
from leveret.scheduling import Task

_FRAME_OVERHEAD: Final = 96  # the memory that a held frame takes beyond its bytes

# Returns whether the wait is over. If it is not, it sees to it that the task runs when it may be.
Condition = Callable[[Task], bool]
Action = Callable[[], None]


@final
class Gate:
    """Waits end in the order in which they began. Unfinished work comes before them all."""

    def __init__(self, client: Client, on_wake: Action) -> None:
        self.closed = False
        self.task = Task(on_wake)
        self._client = client
        self._held: deque[tuple[int, bytes]] | None = None
        self._waits: list[tuple[Condition, Action | None]] = []
        self._work: list[Condition] = []

    def wait(self, until: Condition, then: Action | None) -> None:
        if self._waits or self._work or not until(self.task):
            self._waits.append((until, then))
            self.closed = True
        elif then is not None:
            then()

    def after(self, position: int, then: Action) -> None:
        """Waits until the journal has stored a position."""
        self.wait(partial(self._client.journal.is_stored, position), then)

    def after_work(self, then: Action) -> None:
        self.wait(_at_once, then)

    def after_sync(self, then: Action) -> None:
        """Waits until the journal has stored all that has happened by the end of earlier waits."""
        self.after_work(partial(self._after_last_change, then))

    def _after_last_change(self, then: Action) -> None:
        self.after(self._client.journal.last_change, then)

    def work(self, is_done: Condition) -> None:
        """Does a job in slices. Unlike a wait, it is finished even if the channel fails."""
        was_closed, self.closed = self.closed, True
        self._work.append(is_done)
        if len(self._work) == 1 and self._finish_work():
            self.closed = was_closed

    def _finish_work(self) -> bool:
        while self._work:
            is_done = self._work[0]
            if not is_done(self.task):
                return False
            del self._work[:1]  # it is empty if the work has found the store failing
        return True

    def settle(self, batches: Batches, outcome: i64) -> None:
        """Settles them in order, over several turns if there are many."""
        batches.reverse()
        if self._work or not self._settle_some(batches, outcome, self.task):
            self._work.append(partial(self._settle_some, batches, outcome))
            self.closed = True

    def settle_rest(self, unacked: Unacked, outcome: i64) -> None:
        """Likewise for whatever is unacked once the work before it is done."""
        self.work(partial(self._settle_rest, unacked, [], outcome))

    def _settle_rest(self, unacked: Unacked, batches: Batches, outcome: i64, waiter: Task) -> bool:
        if unacked.count:
            batches += unacked.take_through(0)[::-1]
        return self._settle_some(batches, outcome, waiter)

    def _settle_some(self, last_first: Batches, outcome: i64, waiter: Task) -> bool:
        scheduler = self._client.scheduler
        while last_first:
            batch = last_first.pop()
            for index, delivery in enumerate(batch):
                if delivery.is_hole:
                    continue
                if not scheduler.spend(1):
                    last_first.append(batch[index:])
                    scheduler.later(waiter)
                    return False
                delivery.recipient.settle(delivery.page, delivery.slot, outcome)
        return True

    def hold(self, kind: i64, payload: bytes) -> None:
        if self._held is None:
            self._held = deque()
        self._held.append((kind, payload))
        self._client.note_held(len(payload) + _FRAME_OVERHEAD)

    def next_frame(self) -> tuple[int, bytes] | None:
        """Finishes the waits that are over. Then, unless one remains, returns a held frame."""
        while self._finish_work():
            if not self._waits:
                return self._take_frame()
            until, then = self._waits[0]
            if not until(self.task):
                break
            self._waits.pop(0)
            if then is not None:
                then()
        return None

    def _take_frame(self) -> tuple[int, bytes] | None:
        if not self._held:
            self._held, self.closed = None, False
            return None
        frame = self._held.popleft()
        self._client.note_held(-len(frame[1]) - _FRAME_OVERHEAD)
        return frame

    def take_all(self) -> list[tuple[int, bytes]]:
        """The gate stays as it is."""
        was_closed = self.closed
        frames = list(iter(self._take_frame, None))
        self.closed = was_closed
        return frames

    def forget_waits(self) -> None:
        self._waits = []
        self._client.alarms.forget(self.task)

    def retire(self) -> None:
        self.forget_waits()
        self._work = []
        self.task.retire()


def _at_once(waiter: Task) -> bool:
    return True
