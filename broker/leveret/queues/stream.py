"""Streams: a backlog that consuming does not shorten. A message's offset is its sequence number."""

from typing import Final, final

from mypy_extensions import i64

from leveret.queues.consumer import Consumer
from leveret.queues.queue import Queue, QueueHost
from leveret.queues.settings import QueueSettings, QueueSpec
from leveret.queues.stream_filter import StreamFilter
from leveret.queues.stream_offset import Start, parse_start
from leveret.scheduling import NEVER, Task
from leveret.storage.backlog import Backlog
from leveret.storage.journal import Watermark
from leveret.storage.message import Message
from leveret.storage.page import Page
from leveret.storage.pager import ReadAhead
from leveret.wire.errors import NotImplementedHere, PreconditionFailed
from leveret.wire.properties import Properties
from leveret.wire.tables import Table, integer_field

_OFFSET_HEADER: Final = "x-stream-offset"
_RETENTION_PAUSE_MS: Final = 100


@final
class Reader:
    """One consumer's place in a stream."""

    def __init__(
        self, stream: Stream, consumer: Consumer, start: Start, wanted: StreamFilter
    ) -> None:
        self.task = Task(self._pump)
        self._stream = stream
        self._consumer = consumer
        self._wanted = wanted
        self._offset: i64 = start.offset
        self._not_before: i64 = start.time
        self._search_end: i64 = stream.lane.next_sequence() if start.time else 0
        self._ahead = ReadAhead()

    def _pump(self) -> None:
        stream, consumer = self._stream, self._consumer
        if not consumer.active or not self._seek():
            return
        while self._is_synced(self._offset) and consumer.has_credit():
            if stream.scheduler.budget <= 0:
                stream.scheduler.later(self.task)
                return
            page = self._page_at(self._offset)
            if page is None:
                return
            slot = max(self._offset - page.first, page.cursor)
            if not self._is_synced(page.first + slot):
                return
            # Retention leaves empty slots at the front, and a repair may leave them anywhere.
            if slot < page.length and page.state(slot) and not self._deliver(page, slot):
                return
            self._offset = page.first + slot + 1
            stream.scheduler.spend(2)

    def _is_synced(self, offset: i64) -> bool:
        """If it is not, the reader runs when more is."""
        if offset < self._stream.synced.released:
            return True
        self._stream.at_tail[self.task] = None
        return False

    def _deliver(self, page: Page, slot: i64) -> bool:
        message = self._stream.backlog.pager.fetch(page, slot, self._ahead, self.task)
        if message is None:
            return False
        properties = Properties(message.properties)
        if self._wanted.passes(properties):
            numbered = properties.with_header(_OFFSET_HEADER, integer_field(page.first + slot))
            self._consumer.deliver(message.with_properties(numbered.raw), False, None, 0)
        if self._stream.has_one_reader():
            page.release_message(slot)  # far cheaper now than when the cache gets round to it
        return True

    def _seek(self) -> bool:
        """Bisects for the first message that arrived late enough. False while it needs a page."""
        while self._offset < self._search_end:
            middle = (self._offset + self._search_end) >> 1
            page = self._page_at(middle)
            if page is None:
                return False
            slot = middle - page.first
            if 0 <= slot < page.length and page.ready_at(slot) >= self._not_before:
                self._search_end = middle
            else:
                self._offset = middle + 1
        return True

    def _page_at(self, offset: i64) -> Page | None:
        lane = self._stream.lane
        page = lane.pages[lane.index_of(offset)]
        return page if self._stream.backlog.pager.load(page, self.task) else None


@final
class Stream(Queue):
    def __init__(
        self, spec: QueueSpec, settings: QueueSettings, backlog: Backlog, host: QueueHost
    ) -> None:
        super().__init__(spec, settings, backlog, host)
        self.lane = backlog.lane(0)
        self._readers: dict[Consumer, Reader] = {}
        self.at_tail: dict[Task, None] = {}
        self._retention = Task(self._retain)
        self.synced = Watermark(backlog.journal, self.lane.next_sequence(), self._on_synced)

    def configure(self, settings: QueueSettings) -> None:
        super().configure(settings)
        self.scheduler.soon(self._retention)

    def stores(self, properties: Properties) -> bool:
        return True

    def enqueue(self, message: Message, properties: Properties) -> bool:
        if not self.deleted:
            self.traffic.published += 1
            self.backlog.append(message, 0, True, NEVER, False)
            self.synced.advance(self.lane.next_sequence(), True)
        return True

    def has_one_reader(self) -> bool:
        return len(self._readers) == 1

    def _on_synced(self) -> None:
        for task in self.at_tail:
            self.scheduler.soon(task)
        self.at_tail.clear()
        self.scheduler.soon(self._retention)

    def _retain(self) -> None:
        settings, scheduler = self.settings, self.scheduler
        # The newest message always stays: after a restart, offsets continue from it.
        while self.tally.live > 1 and not self.deleted:
            oversize = self.tally.ready_bytes > settings.max_bytes
            if not oversize and settings.max_age == NEVER:
                return
            page = self.lane.pages[0]
            if not self.backlog.pager.load(page, self._retention):
                return
            too_old_at = page.ready_at(page.first_ready()) + settings.max_age
            if not oversize and too_old_at > scheduler.now:
                pause = 0 if scheduler.is_skipping else _RETENTION_PAUSE_MS
                scheduler.by(max(too_old_at, scheduler.now + pause), self._retention)
                return
            self.backlog.remove(page, page.first_ready())
            if not scheduler.spend(1):
                scheduler.later(self._retention)
                return

    def subscribe(self, consumer: Consumer, arguments: Table) -> None:
        if not consumer.prefetch:
            raise PreconditionFailed(
                f"consumer prefetch count is not set for stream {self.describe()}"
            )
        if consumer.no_ack:
            raise NotImplementedHere(
                f"automatic acknowledgement not supported by stream {self.describe()}"
            )
        start = parse_start(
            arguments, self.lane.next_sequence(), self.scheduler.now, self.describe()
        )
        wanted = StreamFilter(arguments, self.describe())
        super().subscribe(consumer, arguments)
        self._readers[consumer] = Reader(self, consumer, start, wanted)
        consumer.active = True
        self.wake(consumer)

    def unsubscribe(self, consumer: Consumer) -> None:
        task = self._readers.pop(consumer).task
        task.retire()
        self.at_tail.pop(task, None)
        super().unsubscribe(consumer)

    def wake(self, consumer: Consumer) -> None:
        if consumer.active:
            self.scheduler.soon(self._readers[consumer].task)

    def prepare_get(self, waiter: Task) -> bool:
        raise NotImplementedHere(f"basic.get not supported by stream {self.describe()}")

    def purge(self) -> i64:
        raise NotImplementedHere(f"queue.purge not supported by stream {self.describe()}")

    def close(self) -> None:
        self.scheduler.cancel_timer(self._retention)
        self._retention.retire()
        self.synced.retire()
        for reader in self._readers.values():
            reader.task.retire()
        self._readers = {}
        super().close()
