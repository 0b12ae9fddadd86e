"""The outgoing half of a channel: its consumers, its prefetch limits, and what they were sent."""

from collections.abc import Callable
from itertools import islice
from typing import Final, final

from mypy_extensions import i64
from pamqp import commands

from leveret.access.grants import READ
from leveret.connections.client import Client
from leveret.connections.unacked import Delivery, Recipient, Unacked
from leveret.connections.waiting_line import WaitingLine
from leveret.queues.consumer import ACKED
from leveret.queues.queue import Queue
from leveret.queues.traffic import Traffic
from leveret.scheduling import NEVER, TURN_BUDGET, Task, ignore
from leveret.storage.message import Message
from leveret.storage.page import Page
from leveret.vhost.vhost import REPLY_QUEUE
from leveret.wire.errors import PreconditionFailed
from leveret.wire.messages import write_deliver, write_get_ok
from leveret.wire.tables import Table

_CANCEL_WORK: Final = 32
_CANCELS_PER_TURN: Final = TURN_BUDGET // _CANCEL_WORK


class Taker(Recipient):
    def __init__(self, deliveries: Deliveries, queue: Queue, no_ack: bool) -> None:
        super().__init__(no_ack)
        self.deliveries = deliveries
        self.queue = queue
        seconds = deliveries.client.limits.consumer_timeout
        self.timeout: i64 = queue.settings.consumer_timeout or round(seconds * 1000) or NEVER

    def settle(self, page: Page | None, slot: i64, outcome: i64) -> None:
        if outcome == ACKED:
            self.queue.traffic.acked += 1
            self.deliveries.traffic.acked += 1
            self.deliveries.totals.acked += 1
        if page is not None:
            self.queue.settle(page, slot, outcome)

    def count_delivery(self, by_get: bool, redelivered: bool) -> None:
        self.queue.traffic.count_delivery(by_get, self.no_ack, redelivered)
        self.deliveries.traffic.count_delivery(by_get, self.no_ack, redelivered)
        self.deliveries.totals.count_delivery(by_get, self.no_ack, redelivered)


@final
class Getter(Taker):
    def deliver(self, message: Message, redelivered: bool, page: Page | None, slot: i64) -> None:
        deliveries = self.deliveries
        tag, remaining = deliveries.track(self, page, slot), self.queue.tally.ready
        self.count_delivery(True, redelivered)
        buffer = deliveries.output.buffer()
        write_get_ok(buffer, deliveries.channel, tag, redelivered, message.address, remaining)
        deliveries.output.send_content(deliveries.channel, message)


@final
class Subscription(Taker):
    def __init__(
        self, deliveries: Deliveries, queue: Queue, no_ack: bool, tag: str, arguments: Table
    ) -> None:
        super().__init__(deliveries, queue, no_ack)
        self.tag = tag
        self.arguments = arguments
        self.waker = Task(self._wake)
        self._encoded_tag = tag.encode()

    def has_credit(self) -> bool:
        deliveries = self.deliveries
        if not deliveries.open:
            return False
        if not self.no_ack:
            if 0 < self.prefetch <= self.unacked and not deliveries.channel_wide:
                return False
            if 0 < deliveries.limit <= deliveries.counted:
                deliveries.waiting.join(self.waker)
                return False
        if deliveries.output.has_room():
            return True
        deliveries.output.waiting_consumers.join(self.waker)
        return False

    def _wake(self) -> None:
        self.queue.wake(self)

    def deliver(self, message: Message, redelivered: bool, page: Page | None, slot: i64) -> None:
        deliveries = self.deliveries
        output, channel = deliveries.output, deliveries.channel
        tag = deliveries.track(self, page, slot)
        self.count_delivery(False, redelivered)
        if not self.no_ack:
            self.unacked += 1
            deliveries.counted += 1
        try:
            write_deliver(
                output.buffer(), channel, self._encoded_tag, tag, redelivered, message.address
            )
            output.send_content(channel, message)
        except Exception as error:  # this may be a publisher's turn, and is not its fault
            output.abort()
            fail = deliveries.client.fail
            fail(error, 0)
        output.mark_delivery()

    def settle(self, page: Page | None, slot: i64, outcome: i64) -> None:
        deliveries = self.deliveries
        self.unacked -= 1
        deliveries.counted -= 1
        super().settle(page, slot, outcome)
        if deliveries.limit:
            deliveries.offer_room(1)
        if self.after is None:
            self.queue.wake(self)

    def on_queue_deleted(self) -> None:
        deliveries = self.deliveries
        deliveries.forget(self)
        if deliveries.client.hears_of_cancels:
            deliveries.output.send(deliveries.channel, commands.Basic.Cancel(self.tag, True))


@final
class Deliveries:
    def __init__(self, client: Client, channel: i64, on_overdue: Callable[[Exception], None]):
        self.client = client
        self.output = client.output
        self.channel = channel
        self.open = True
        self.traffic = Traffic()  # the whole channel's
        self.totals = client.vhost.traffic
        self.subscriptions: dict[str, Subscription] = {}
        self.unacked = Unacked()
        self.channel_wide = client.has_channel_wide_qos
        self.prefetch: i64 = 0  # for consumers that start from now on
        self.limit: i64 = 0  # for all its consumers together
        self.counted: i64 = 0  # towards that limit
        self.waiting = WaitingLine()
        self._last_tag: i64 = 0
        self._on_overdue = on_overdue
        self._timer = Task(self._check_overdue)

    def set_qos(self, count: i64, channel_wide: bool) -> None:
        if self.client.has_channel_wide_qos:
            # Asking again before any consumer starts means one limit for each, as nameko does. Its
            # requests and replies share a channel, and would deadlock under one limit.
            is_for_each = not channel_wide and count == self.prefetch and not self.subscriptions
            self.channel_wide = not is_for_each
        self.limit = count if channel_wide or self.channel_wide else 0
        if not channel_wide or self.channel_wide:
            self.prefetch = count
        if self.limit:
            self.offer_room(self.limit)
        else:
            self.waiting.wake_all()

    def offer_room(self, most: i64) -> None:
        """To consumers that wait for the channel's limit. What they leave is offered again."""
        if self.counted < self.limit and self.waiting.members:
            self.waiting.wake(min(most, self.limit - self.counted))
            self.client.scheduler.soon(Task(self._offer_again))

    def _offer_again(self) -> None:
        self.offer_room(self.limit)

    def track(self, taker: Taker, page: Page | None, slot: i64) -> i64:
        """Returns the tag for a delivery."""
        self._last_tag += 1
        if not taker.no_ack:
            scheduler = self.client.scheduler
            due = scheduler.real_now + taker.timeout
            self.unacked.add(Delivery(self._last_tag, taker, page, slot, due))
            scheduler.by_real_time(due, self._timer)
        return self._last_tag

    def _check_overdue(self) -> None:
        scheduler = self.client.scheduler
        delivery = self.unacked.most_overdue()
        if delivery is None:
            return
        taker = delivery.recipient
        if delivery.due > scheduler.real_now:
            scheduler.by_real_time(delivery.due, self._timer)
        elif isinstance(taker, Taker):
            on_overdue = self._on_overdue
            on_overdue(
                PreconditionFailed(
                    f"delivery acknowledgement on channel {self.channel} timed out. "
                    f"Timeout value used: {taker.timeout} ms. Set x-consumer-timeout on "
                    f"{taker.queue.describe()} to allow longer"
                )
            )

    def put_back(self, deliveries: list[Delivery]) -> None:
        scheduler = self.client.scheduler
        self.unacked.put_back(deliveries)
        scheduler.spend(len(deliveries))
        if self.open:
            scheduler.by_real_time(scheduler.real_now + 1, self._timer)

    def cancel(self, tag: str) -> None:
        subscription = self.subscriptions.get(tag)
        if subscription is not None:
            self.forget(subscription)
            subscription.queue.unsubscribe(subscription)

    def cancel_forbidden(self) -> None:
        """Cancels each consumer whose queue the user may no longer read."""
        for subscription in list(self.subscriptions.values()):
            queue = subscription.queue
            if not queue.name.startswith(REPLY_QUEUE) and not self.client.actor.may(
                READ, queue.name
            ):
                subscription.on_queue_deleted()
                queue.unsubscribe(subscription)

    def forget(self, subscription: Subscription) -> None:
        del self.subscriptions[subscription.tag]
        self.waiting.leave(subscription.waker)
        self.output.waiting_consumers.leave(subscription.waker)
        subscription.waker.retire()

    def close(self) -> None:
        """Ends deliveries. What is unacked remains to be settled, and consumers to be cancelled."""
        self.open = False
        self.client.scheduler.cancel_timer(self._timer)
        self._timer.retire()
        self._on_overdue = ignore

    def cancel_some(self, waiter: Task) -> bool:
        """Whether no consumer is left. If one is, the waiter runs in a later turn."""
        scheduler = self.client.scheduler
        for tag in list(islice(self.subscriptions, _CANCELS_PER_TURN)):
            scheduler.spend(_CANCEL_WORK)
            self.cancel(tag)
        if self.subscriptions:
            scheduler.later(waiter)
        return not self.subscriptions
