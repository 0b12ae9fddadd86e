"""One pika channel, with the short-hand that lets a case read as a specification."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

import pika
from pika.amqp_object import Method
from pika.exceptions import ChannelClosedByBroker

from conformance.support.target import Target


class Kind(NamedTuple):
    durable: bool
    arguments: dict


KINDS = {
    "transient": Kind(False, {}),
    "durable": Kind(True, {}),
    "quorum": Kind(True, {"x-queue-type": "quorum"}),
    "stream": Kind(True, {"x-queue-type": "stream"}),
}


class Message(NamedTuple):
    method: Method
    properties: pika.BasicProperties
    body: str

    @property
    def tag(self) -> int:
        return self.method.delivery_tag

    @property
    def redelivered(self) -> bool:
        return self.method.redelivered

    @property
    def headers(self) -> dict:
        return self.properties.headers or {}


def bodies(messages: Iterable[Message]) -> list[str]:
    return [message.body for message in messages]


class Consumer:
    def __init__(self, client: Client, queue: str, **options) -> None:
        self.client = client
        self.received: list[Message] = []
        self._taken = 0
        self.tag = client.channel.basic_consume(queue, self._on_message, **options)

    def take(self, count: int) -> list[Message]:
        """Waits for the next `count` deliveries."""
        start, self._taken = self._taken, self._taken + count
        self.client.wait_until(lambda: len(self.received) >= self._taken, f"{count} deliveries")
        return self.received[start : self._taken]

    def next(self) -> Message:
        return self.take(1)[0]

    def cancel(self) -> None:
        self.client.channel.basic_cancel(self.tag)

    def _on_message(self, _channel, method, properties, body) -> None:
        self.received.append(Message(method, properties, body.decode()))


class Client:
    """Publishes wait for their confirm, so a message is in its queues when `publish` returns.

    Queues are of the given kind, and messages are persistent if that kind is durable.
    """

    def __init__(
        self,
        target: Target,
        connection: pika.BlockingConnection,
        name: Callable[[], str],
        kind: Kind,
        confirms: bool = True,
    ) -> None:
        self.target = target
        self.connection = connection
        self.channel = connection.channel()
        self._name = name
        self._kind = kind
        if confirms:
            self.channel.confirm_delivery()

    def another_channel(self, confirms: bool = True) -> Client:
        return Client(self.target, self.connection, self._name, self._kind, confirms)

    def queue(self, arguments: dict | None = None, holding=(), name="", **flags: bool) -> str:
        queue = name or self._name()
        arguments = self._kind.arguments | (arguments or {})
        self.channel.queue_declare(queue, durable=self._kind.durable, arguments=arguments, **flags)
        self.fill(queue, holding)
        return queue

    def exchange(self, exchange_type: str = "direct", arguments=None, **flags: bool) -> str:
        exchange = self._name()
        self.channel.exchange_declare(
            exchange, exchange_type, durable=self._kind.durable, arguments=arguments, **flags
        )
        return exchange

    def bound_queue(self, exchange: str, key: str = "", criteria: dict | None = None) -> str:
        queue = self.queue()
        self.channel.queue_bind(queue, exchange, key, criteria)
        return queue

    def queue_with_dead_letters(self, arguments: dict | None = None, holding=()) -> tuple[str, str]:
        """A queue, and the queue that receives its dead letters."""
        dead = self.queue()
        return self.queue(dead_letters_to(dead) | (arguments or {}), holding), dead

    def publish(self, key: str, body: str = "", exchange="", mandatory=False, **properties):
        properties.setdefault("delivery_mode", 2 if self._kind.durable else None)
        self.channel.basic_publish(
            exchange, key, body.encode(), pika.BasicProperties(**properties), mandatory
        )

    def fill(self, key: str, contents: Iterable[str], **options) -> None:
        for body in contents:
            self.publish(key, body, **options)

    def consume(self, queue: str, prefetch: int | None = None, **options) -> Consumer:
        if prefetch is not None:
            self.channel.basic_qos(prefetch_count=prefetch)
        return Consumer(self, queue, **options)

    def poll(self, queue: str, auto_ack: bool = False) -> Message | None:
        method, properties, body = self.channel.basic_get(queue, auto_ack)
        return Message(method, properties, body.decode()) if method else None

    def get(self, queue: str, auto_ack: bool = False) -> Message:
        """Waits for the queue to hold a message, and takes it."""
        return self.wait_until(lambda: self.poll(queue, auto_ack), "a message")

    def take(self, queue: str, count: int) -> list[Message]:
        """Waits for `count` messages, takes them for good, and checks that none is left."""
        messages = [self.get(queue, auto_ack=True) for _ in range(count)]
        assert self.drain(queue) == []
        return messages

    def drain(self, queue: str) -> list[str]:
        """Takes whatever is ready now."""
        return bodies(iter(lambda: self.poll(queue, auto_ack=True), None))

    def discard_next(self, queue: str) -> None:
        self.channel.basic_reject(self.get(queue).tag, requeue=False)

    def requeue_next(self, queue: str) -> Message:
        message = self.get(queue)
        self.channel.basic_reject(message.tag, requeue=True)
        return message

    def count(self, queue: str) -> int:
        return self.channel.queue_declare(queue, passive=True).method.message_count

    def await_count(self, queue: str, count: int) -> None:
        self.wait_until(lambda: self.count(queue) == count, f"{count} ready messages")

    def has_queue(self, queue: str) -> bool:
        return self._finds(lambda channel: channel.queue_declare(queue, passive=True))

    def has_exchange(self, exchange: str) -> bool:
        return self._finds(lambda channel: channel.exchange_declare(exchange, passive=True))

    def wait_until(self, condition: Callable, what: str):
        return self.target.wait_until(condition, what, self.connection.process_data_events)

    def let_pass(self, milliseconds: int) -> None:
        """Returns once the broker's own clock has advanced so far, by expiring a message."""
        clock = Client(self.target, self.connection, self._name, KINDS["transient"])
        _, expired = clock.queue_with_dead_letters(
            {"x-message-ttl": milliseconds}, holding=["tick"]
        )
        clock.get(expired, auto_ack=True)

    def _finds(self, passive_declare: Callable) -> bool:
        channel = self.connection.channel()
        try:
            passive_declare(channel)
        except ChannelClosedByBroker as refusal:
            with suppress(ChannelClosedByBroker):  # pika would raise it again in the next wait
                self.connection.process_data_events()
            return refusal.reply_code != 404
        channel.close()
        return True


def dead_letters_to(queue: str) -> dict:
    return {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue}
