from collections.abc import Callable
from typing import Final, final

from mypy_extensions import i64

from leveret.queues.queue import Queue, QueueHost
from leveret.queues.settings import QueueSettings, QueueSpec
from leveret.queues.sweep import Sweep
from leveret.scheduling import Task
from leveret.storage.backlog import PRIORITY_MASK, Backlog
from leveret.storage.message import Message
from leveret.storage.page import Page
from leveret.wire.properties import Properties

_STRIDE_MS: Final = 1000
_WHEEL_LANES: Final = 64
_SHORT_LANE: Final = _WHEEL_LANES  # the highest, so its older messages are swept first
_SHORT_PAGES: Final = 16


@final
class DelayLine(Queue):
    """The hidden queue in which a delayed exchange's messages wait. It has no consumers.

    A long line with delays in no order would have something due on every page, all the time. So
    once it is long, its lanes become a wheel: messages due in the same second share their pages.
    """

    def __init__(
        self,
        spec: QueueSpec,
        backlog: Backlog,
        host: QueueHost,
        delay_of: Callable[[Properties], i64],
        release: Callable[[str, Message], None],
    ) -> None:
        super().__init__(spec, QueueSettings(spec.type, {}), backlog, host)
        self._delay_of = delay_of
        self._release = release
        self.sweep = Sweep(backlog, self._on_due, _STRIDE_MS)
        self.sweep.by(0)

    def describe(self) -> str:
        return self.host.describe("exchange", self.name)

    def enqueue(self, message: Message, properties: Properties) -> bool:
        if not self.deleted:
            delay_of = self._delay_of
            due = self.scheduler.now + delay_of(properties)
            self.backlog.append(message, self._lane_for(due), self.stores(properties), due, False)
            self.sweep.by(due)
        return True

    def _lane_for(self, due: i64) -> i64:
        lanes = self.backlog.lanes
        short = not lanes or (
            lanes[-1].id & PRIORITY_MASK == _SHORT_LANE and len(lanes[-1].pages) < _SHORT_PAGES
        )
        return _SHORT_LANE if short else due // _STRIDE_MS % _WHEEL_LANES

    def _on_due(self, page: Page, slot: i64, waiter: Task) -> bool:
        if self.sweep.puts_off(self.host.lacks_disk()):
            return True
        if not self.host.keeps_up(waiter):
            return False
        message = self.backlog.fetch(page, slot, waiter)
        if message is not None:
            journal, release = self.backlog.journal, self._release
            journal.may_repeat = self.backlog.is_redelivery(page, slot)
            try:
                self.backlog.remove(page, slot)
                release(self.name, message)
            finally:
                journal.may_repeat = False
        return message is not None

    def close(self) -> None:
        self.sweep.stop()
        super().close()
