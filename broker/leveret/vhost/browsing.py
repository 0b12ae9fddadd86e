"""Looks at a queue's messages where they are, and removes or moves chosen ones."""

from collections.abc import Callable, Iterator
from typing import Final, NamedTuple, final

from mypy_extensions import i64

from leveret.queues.delay_line import DelayLine
from leveret.queues.queue import Queue
from leveret.scheduling import NEVER, NEXT_TURN, UNTIL_WOKEN, Steps, Task
from leveret.storage.backlog import PRIORITY_MASK, Lane
from leveret.storage.message import Message
from leveret.storage.page import HELD, WAITING, Page
from leveret.storage.pager import ReadAhead

READY: Final = "ready"
UNACKED: Final = "unacked"
RETRYING: Final = "waiting to be retried"
DELAYED: Final = "delayed"
DYING: Final = "waiting to be dead-lettered"

_WORK: Final = 8  # the budget that looking at a message takes


class Position(NamedTuple):
    """A message's place in its queue. It may name another message after a restart."""

    priority: int
    sequence: int


START: Final = Position(PRIORITY_MASK, 0)


class Entry(NamedTuple):
    """Times are milliseconds since the epoch."""

    position: Position
    message: Message
    status: str
    redelivered: bool
    delivery_count: int
    ready_since: int | None
    due: int | None
    expires_at: int | None


@final
class Walk:
    """Visits a queue's messages in order, up to the last that was there when it began.

    `visit` returns whether to go on. If the walk `writes`, it keeps to the pace of the disk, and
    `visit` may call `remove` for the message that it was given.
    """

    def __init__(self, queue: Queue, visit: Callable[[Entry], bool], writes: bool = False) -> None:
        self.resume_at: Position | None = None  # if `visit` stopped it
        self._queue = queue
        self._visit = visit
        self._writes = writes
        self._ahead = ReadAhead()
        self._sequence: i64 = 0
        self._page: Page | None = None

    def onward_from(self, start: Position, task: Task) -> Steps:
        for lane, end in [(lane, int(lane.next_sequence())) for lane in self._queue.backlog.lanes]:
            priority: int = lane.id & PRIORITY_MASK
            if priority <= start.priority and self.resume_at is None:
                first = start.sequence if priority == start.priority else 0
                yield from self._cover(lane, first, end, task)

    def over(self, positions: list[Position], task: Task) -> Steps:
        """Skips any that hold no message."""
        lanes = {int(lane.id & PRIORITY_MASK): lane for lane in self._queue.backlog.lanes}
        for priority, sequence in positions:
            if priority in lanes and 0 <= sequence < NEVER and self.resume_at is None:
                yield from self._cover(lanes[priority], sequence, sequence + 1, task)

    def _cover(self, lane: Lane, start: int, end: int, task: Task) -> Iterator[bool]:
        self._sequence = min(start, end)
        while not self._advance(lane, end, task):
            yield UNTIL_WOKEN if self._queue.scheduler.budget > 0 else NEXT_TURN

    def _advance(self, lane: Lane, end: i64, task: Task) -> bool:
        """False if it has to wait, for the disk or for another turn."""
        queue, pager = self._queue, self._queue.backlog.pager
        while self._sequence < min(end, lane.next_sequence()) and not queue.deleted:
            page = self._page = lane.pages[lane.index_of(self._sequence)]
            slot = max(self._sequence - page.first, 0)
            if page.first + slot >= end:
                break
            if slot >= page.length:
                self._sequence = lane.page_end(page.first)
                continue
            if self._writes and not queue.host.keeps_up(task):
                return False
            if not pager.load(page, task) or not queue.scheduler.spend(1):
                return False
            self._sequence = page.first + slot
            if page.state(slot):
                message = pager.fetch(page, slot, self._ahead, task)
                if message is None:
                    return False
                queue.scheduler.spend(_WORK + (message.size() >> 9))
                visit = self._visit
                if not visit(_entry(queue, page, slot, message)):
                    self.resume_at = Position(lane.id & PRIORITY_MASK, self._sequence + 1)
                    break
            self._sequence += 1
        return True

    def remove(self) -> None:
        assert self._page is not None
        self._queue.backlog.remove(self._page, self._sequence - self._page.first)

    def hold(self) -> None:
        """Keeps the message from being delivered or dropped before `remove`, later in this turn."""
        assert self._page is not None
        self._page.hold(self._sequence - self._page.first)


def _entry(queue: Queue, page: Page, slot: i64, message: Message) -> Entry:
    state = page.state(slot)
    time: int = page.ready_at(slot)
    expiry: int | None = None if page.expires_at(slot) == NEVER else int(page.expires_at(slot))
    due: int | None = None
    if isinstance(queue, DelayLine):
        status, due, expiry = DELAYED, expiry, None
    elif state & HELD:
        status = UNACKED
    elif state & WAITING:
        status, due = DYING if page.fate(slot) else RETRYING, time
    else:
        status = READY
    return Entry(
        Position(page.lane & PRIORITY_MASK, page.first + slot),
        message,
        status,
        queue.backlog.is_redelivery(page, slot),
        page.attempts(slot),
        None if state & WAITING else time,
        due,
        expiry,
    )
