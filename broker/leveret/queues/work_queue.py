"""Classic and quorum queues, which are one engine."""

from typing import Final, final

from mypy_extensions import i64

from leveret.groups import Groups
from leveret.queues.consumer import ACKED, DISCARDED, Consumer
from leveret.queues.exits import EXPIRED, OVERFLOWED, REJECTED, Exits
from leveret.queues.queue import Queue, QueueHost
from leveret.queues.rotation import Rotation
from leveret.queues.settings import QueueSettings, QueueSpec
from leveret.scheduling import NEVER, Task
from leveret.storage.backlog import Backlog
from leveret.storage.message import Message
from leveret.storage.page import Page
from leveret.wire.errors import AccessRefused, PreconditionFailed
from leveret.wire.properties import EXPIRATION, Properties
from leveret.wire.tables import Table, integer_field

_COUNT_HEADER: Final = "x-delivery-count"


@final
class WorkQueue(Queue):
    def __init__(
        self, spec: QueueSpec, settings: QueueSettings, backlog: Backlog, host: QueueHost
    ) -> None:
        super().__init__(spec, settings, backlog, host)
        self._rotation = Rotation()
        self._sole: Consumer | None = None  # the single active consumer
        self._by_priority: Groups[int, Consumer] | None = None  # once any has had one
        self._pump_task = Task(self._pump)
        self.exits = Exits(self, self._request_pump)

    def configure(self, settings: QueueSettings) -> None:
        was_single = self.settings.single_active
        super().configure(settings)
        if settings.single_active != was_single:
            self._sole = None
            for consumer in self.consumers:
                self._rotation.remove(consumer)
                self._admit(consumer)
        if self.tally.live:
            self.exits.sweep.by(0)
            self._request_pump()

    def has_room(self, message: Message) -> bool:
        settings, tally = self.settings, self.tally
        if not settings.refuses:
            return True
        length = tally.live - tally.held if settings.at_least_once else tally.ready
        size = tally.ready_bytes + message.body_size
        return length < settings.max_length and size <= settings.max_bytes

    def enqueue(self, message: Message, properties: Properties) -> bool:
        settings = self.settings
        if self.deleted:
            return True
        if settings.refuses and self._pump_task.queued:
            self._pump()  # consumers may make room
        if settings.refuses and not self.has_room(message):
            if settings.dead_letters_refused and settings.dead_letter_exchange is not None:
                page = self._append(message, properties, True)
                self.exits.retire(page, page.length - 1, OVERFLOWED)
            return False
        self.traffic.published += 1
        consumer = None if self.tally.ready else self._rotation.next(True)
        if consumer is not None and consumer.no_ack:
            consumer.deliver(message, self.backlog.journal.may_repeat, None, 0)
            return True
        page = self._append(message, properties, consumer is not None)
        if consumer is not None:
            consumer.deliver(message, self.backlog.journal.may_repeat, page, page.length - 1)
            return True
        if page.deadline != NEVER:
            self.exits.sweep.by(page.deadline_of(page.length - 1))
        if settings.drops_head:
            self._pump()  # consumers get their chance before anything is dropped
        return True

    def _append(self, message: Message, properties: Properties, held: bool) -> Page:
        settings = self.settings
        ttl = settings.message_ttl
        if properties.has(EXPIRATION):
            ttl = min(ttl, properties.expiration())
        expires_at = min(self.scheduler.now + ttl, NEVER)
        stored = self.stores(properties)
        lane = settings.lane_for(properties.priority)
        page = self.backlog.append(message, lane, stored, expires_at, held)
        if stored and not held and not self.consumers:
            self.backlog.leave_to_journal(lane)
        return page

    def _drop_overflow(self, waiter: Task) -> bool:
        """Whether the queue is within its limits. If not, the waiter runs later."""
        settings, tally = self.settings, self.tally
        while tally.ready > settings.max_length or tally.ready_bytes > settings.max_bytes:
            page = self.backlog.first_ready_page(True)
            if page is None or not self.backlog.pager.load(page, waiter):
                return False
            self.exits.retire(page, page.first_ready(), OVERFLOWED)
            if not self.scheduler.spend(1):
                self.scheduler.later(waiter)
                return False
        return True

    def _request_pump(self) -> None:
        self.scheduler.soon(self._pump_task)

    def _pump(self) -> None:
        self._deliver_ready()
        if self.settings.drops_head and not self.deleted:
            self._drop_overflow(self._pump_task)

    def _deliver_ready(self) -> None:
        while self.tally.ready and self._rotation.next(False) is not None:
            if self.scheduler.budget <= 0:
                self.scheduler.later(self._pump_task)
                return
            page = self._head(self._pump_task)
            consumer = None if page is None else self._rotation.next(True)
            if page is None or consumer is None:
                return
            self._deliver(page, consumer)

    def _head(self, waiter: Task) -> Page | None:
        """The page with the next message to deliver, once that is in memory."""
        backlog = self.backlog
        while (page := backlog.first_ready_page()) is not None and backlog.pager.load(page, waiter):
            slot = page.first_ready()
            if page.expires_at(slot) > self.scheduler.now:
                return None if backlog.fetch(page, slot, waiter) is None else page
            self.exits.retire(page, slot, EXPIRED)
            if not self.scheduler.spend(2):
                self.scheduler.later(waiter)
                break
        return None

    def _deliver(self, page: Page, consumer: Consumer) -> None:
        slot = page.first_ready()
        message = page.messages[slot]
        assert message is not None
        redelivered = self.backlog.is_redelivery(page, slot)
        if page.attempts(slot):
            count = integer_field(page.attempts(slot))
            counted = Properties(message.properties).with_header(_COUNT_HEADER, count)
            message = message.with_properties(counted.raw)
        self.scheduler.spend(1)
        if consumer.no_ack:
            self.backlog.remove(page, slot)
            consumer.deliver(message, redelivered, None, 0)
        else:
            page.hold(slot)
            consumer.deliver(message, redelivered, page, slot)

    def settle(self, page: Page, slot: i64, outcome: i64) -> None:
        if page.dropped or self.deleted:
            return
        if outcome == ACKED:
            self.backlog.remove(page, slot)
        elif outcome == DISCARDED:
            self.exits.retire(page, slot, REJECTED)
        else:
            self.exits.requeue(page, slot, outcome)

    def subscribe(self, consumer: Consumer, arguments: Table) -> None:
        if "x-stream-offset" in arguments:
            raise PreconditionFailed(
                f"invalid arg 'x-stream-offset' for {self.describe()} "
                f"of queue type {self.spec.type}"
            )
        if consumer.exclusive and self.settings.single_active:
            raise AccessRefused(f"{self.describe()} in exclusive use")
        super().subscribe(consumer, arguments)
        if self._by_priority is not None:
            self._by_priority.add(consumer.priority, consumer)
        elif consumer.priority:
            self._by_priority = Groups()
            for each in self.consumers:
                self._by_priority.add(each.priority, each)
        self._admit(consumer)

    def _admit(self, consumer: Consumer) -> None:
        consumer.active = not self.settings.single_active
        if consumer.active:
            self.wake(consumer)
        else:
            self._choose_sole_consumer()

    def unsubscribe(self, consumer: Consumer) -> None:
        self._rotation.remove(consumer)
        if self._by_priority is not None:
            self._by_priority.discard(consumer.priority, consumer)
        super().unsubscribe(consumer)
        if consumer is self._sole:
            self._sole = None
        if self.settings.single_active:
            self._choose_sole_consumer()

    def _choose_sole_consumer(self) -> None:
        """The earliest. On a quorum queue a higher priority takes over, once nothing is unacked."""
        best = next(iter(self.consumers), None)
        if best is not None and self.settings.is_quorum and self._by_priority is not None:
            best = next(iter(self._by_priority.of(max(self._by_priority.names()))))
        sole = self._sole
        if sole is not None and sole is not best:
            sole.active = False
            self._rotation.remove(sole)
            if sole.unacked:
                return
        self._sole = best
        if best is not None:
            best.active = True
            self.wake(best)

    def wake(self, consumer: Consumer) -> None:
        if consumer.active:
            self._rotation.add(consumer)
            if self.tally.ready:
                self.scheduler.soon(self._pump_task)
        elif consumer is self._sole and not consumer.unacked:
            self._choose_sole_consumer()

    def message_count(self) -> i64:
        self._catch_up()
        return self.tally.ready

    def _catch_up(self) -> None:
        """Does what was left for the end of the turn, which a client may be about to look at."""
        if self.exits.sweep.is_behind():
            self.exits.sweep.run()
        if self._pump_task.queued:
            self._pump()

    def prepare_get(self, waiter: Task) -> bool:
        self.touch()
        self._catch_up()
        if self.settings.drops_head and not self._drop_overflow(waiter):
            return False
        return self._head(waiter) is not None or not self.tally.ready

    def get(self, consumer: Consumer) -> bool:
        page = self.backlog.first_ready_page()
        if page is not None:
            self._deliver(page, consumer)
        return page is not None

    def has_sent_dead_letters(self, due_by: i64, waiter: Task) -> bool:
        if self.settings.dead_letter_exchange is None or self.deleted:
            return True
        return self.exits.sweep.is_past(due_by, waiter)

    def purge(self) -> i64:
        self._catch_up()
        return self.backlog.purge()

    def close(self) -> None:
        for consumer in self.consumers:
            self._rotation.remove(consumer)
        self._sole = self._by_priority = None
        self._pump_task.retire()
        self.exits.close()
        super().close()
