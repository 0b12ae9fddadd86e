"""basic.get for a caller that has no channel."""

from typing import NamedTuple, final

from mypy_extensions import i64

from leveret.queues.consumer import ACKED, Consumer
from leveret.queues.queue import Queue
from leveret.queues.traffic import Traffic
from leveret.scheduling import NEXT_TURN, UNTIL_WOKEN, Steps, Task
from leveret.storage.message import Message
from leveret.storage.page import Page


class Fetched(NamedTuple):
    message: Message
    redelivered: bool
    remaining: int


@final
class Fetch(Consumer):
    """Takes up to `count` messages, stopping early past `max_bytes`, then settles them all."""

    def __init__(self, queue: Queue, count: int, max_bytes: int, outcome: int, totals: Traffic):
        super().__init__(False)
        self.fetched: list[Fetched] = []
        self._queue = queue
        self._count = count
        self._room = max_bytes
        self._outcome = outcome
        self._totals = totals
        self._held: list[tuple[Page, int]] = []

    def steps(self, task: Task) -> Steps:
        queue = self._queue
        while len(self.fetched) < self._count and self._room > 0:
            while not queue.prepare_get(task):
                yield UNTIL_WOKEN
            if queue.deleted or not queue.get(self):
                break
            if not queue.scheduler.spend(2):
                yield NEXT_TURN
        for page, slot in self._held:
            queue.settle(page, slot, self._outcome)
            if not queue.scheduler.spend(1):
                yield NEXT_TURN

    def deliver(self, message: Message, redelivered: bool, page: Page | None, slot: i64) -> None:
        assert page is not None
        self.fetched.append(Fetched(message, redelivered, self._queue.tally.ready))
        self._held.append((page, slot))
        self._room -= message.size()
        for traffic in (self._queue.traffic, self._totals):
            traffic.count_delivery(True, self._outcome == ACKED, redelivered)
