from collections.abc import Callable
from typing import final

from mypy_extensions import i64

from leveret.queues.queue import Queue, QueueHost
from leveret.queues.settings import QueueSettings, QueueSpec
from leveret.queues.sweep import Sweep
from leveret.scheduling import Task
from leveret.storage.backlog import Backlog
from leveret.storage.message import Message
from leveret.storage.page import Page
from leveret.wire.properties import Properties


@final
class DelayLine(Queue):
    """The hidden queue in which a delayed exchange's messages wait. It has no consumers."""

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
        self.sweep = Sweep(backlog, self._on_due)
        self.sweep.by(0)

    def enqueue(self, message: Message, properties: Properties) -> bool:
        if not self.deleted:
            delay_of = self._delay_of
            due = self.scheduler.now + delay_of(properties)
            self.backlog.append(message, 0, self.journaled and properties.persistent, due, False)
            self.sweep.by(due)
        return True

    def _on_due(self, page: Page, slot: i64, waiter: Task) -> bool:
        if not self.host.keeps_up(waiter):
            return False
        message = self.backlog.fetch(page, slot, waiter)
        if message is not None:
            self.backlog.remove(page, slot)
            release = self._release
            release(self.name, message)
        return message is not None

    def close(self) -> None:
        self.sweep.stop()
        super().close()
