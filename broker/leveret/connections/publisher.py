"""The incoming half of a channel: puts a message together from its frames, and sends it on."""

from functools import partial
from typing import Final, final

from mypy_extensions import i64

from leveret.body import Body
from leveret.connections.claims import Claim
from leveret.connections.client import Client
from leveret.connections.confirms import Confirms
from leveret.connections.gate import Gate
from leveret.connections.transaction import Publication, Transaction
from leveret.queues.queue import Queue
from leveret.queues.traffic import Traffic
from leveret.routing.bindings import Destinations
from leveret.scheduling import Task
from leveret.storage.message import Message
from leveret.vhost import publishing
from leveret.vhost.spread import Spread, is_wide
from leveret.vhost.vhost import REPLY_QUEUE
from leveret.wire import frames, messages
from leveret.wire.assembly import Assembly
from leveret.wire.errors import NotImplementedHere, PreconditionFailed
from leveret.wire.properties import REPLY_TO, Properties

_REPLY_QUEUE: Final = REPLY_QUEUE.encode()
_SMALL: Final = 8 * 1024  # a channel may keep properties of this size without a claim
_NO_PROPERTIES: Final = Properties(b"\0\0")


@final
class Publisher:
    def __init__(self, client: Client, channel: i64, traffic: Traffic, gate: Gate) -> None:
        self.expected: i64 = frames.METHOD  # the kind of frame that must come next
        self.confirms: Confirms | None = None
        self.transaction: Transaction | None = None
        self.reply_queue: Queue | None = None
        self.claim: Claim | None = None
        self.intake: i64 = 0  # bytes that have gone into half-sent messages and transactions
        self._client = client
        self._channel = channel
        self._traffic = traffic
        self._gate = gate
        self._max_size: i64 = client.limits.max_message_size
        self._route = publishing.Route(client.vhost, client.actor)
        self._address = b""
        self._mandatory = False
        self._properties = _NO_PROPERTIES
        self._held: i64 = 0
        self._is_leaving = False
        self._assembly = Assembly()

    def on_publish(self, data: bytes, start: i64, end: i64) -> None:
        self._address, flags = messages.read_publish(data, start, end)
        if flags & messages.IMMEDIATE:
            raise NotImplementedHere("immediate=true")
        self._mandatory = flags & messages.MANDATORY != 0
        self.expected = frames.HEADER

    def on_header(self, data: bytes, start: i64, end: i64) -> None:
        size = messages.read_body_size(data, start, end)
        if not 0 <= size <= self._max_size:
            raise PreconditionFailed(
                f"message size {int(size) % (1 << 64)} is larger than "
                f"configured max size {self._max_size}"
            )
        raw = data[start + messages.PROPERTIES_OFFSET : end]
        if raw != self._properties.raw:
            self._properties = Properties(raw)
        self._assembly.begin(size)
        self.expected = frames.BODY
        if not size:
            self._complete(b"")
        elif len(raw) > _SMALL:
            self._claim_room(len(raw))

    def on_body(self, data: bytes, start: i64, end: i64) -> None:
        body = self._assembly.add(data, start, end)
        if body is None:
            self.intake += end - start
            self._claim_room(end - start)
        else:
            self._complete(body)

    def _claim_room(self, size: i64) -> None:
        """For bytes that have just arrived. Until there is room, they count as held."""
        if self._is_leaving:
            return
        client = self._client
        claim = self.claim = self.claim or Claim(client, self._gate.task)
        if not client.claims.grow(claim, size):
            self._count_as_held(size)
            self._gate.wait(claim.is_granted, partial(self._count_as_held, 0))

    def stop_claiming(self) -> None:
        """For a channel whose last frames are all in memory already."""
        self._is_leaving = True
        self._release_claim()

    def _count_as_held(self, size: i64) -> None:
        self._client.note_held(size - self._held)
        self._held = size

    def _release_claim(self) -> None:
        claim, self.claim = self.claim, None
        if claim is not None:
            self._count_as_held(0)
            self._client.claims.release(claim)

    def _complete(self, body: Body) -> None:
        self.expected = frames.METHOD
        properties = self._properties
        if self.claim is not None:
            self._release_claim()
        if len(properties.raw) > _SMALL:
            self._properties = _NO_PROPERTIES
        if properties.has(REPLY_TO) and properties.text(REPLY_TO) == _REPLY_QUEUE:
            properties = self._with_reply_address(properties)
        message = self._route.make_message(self._address, properties, body)
        if self._route.find_queues(message, properties):
            self._pass_on(message, properties)
        else:
            self._gate.wait(self._keep_routing, partial(self._pass_on, message, properties))

    def _keep_routing(self, waiter: Task) -> bool:
        scheduler = self._client.scheduler
        if scheduler.budget > 0 and self._route.go_on():
            return True
        scheduler.later(waiter)
        return False

    def _pass_on(self, message: Message, properties: Properties) -> None:
        queues = self._route.queues
        self._client.has_published = True
        self._client.scheduler.spend(len(queues))
        if self.transaction is not None:
            self.intake += message.size()
            self.transaction.publish(Publication(queues, message, properties, self._mandatory))
            return
        if is_wide(queues, message):
            self._gate.work(partial(self._keep_spreading, self.spread(queues, message, properties)))
        else:
            self._confirm(message, self.send(queues, message, properties, self._mandatory))

    def _confirm(self, message: Message, accepted: bool) -> None:
        if self.confirms is not None:
            self.confirms.add(accepted, message.journaled_at != 0)

    def spread(self, queues: Destinations, message: Message, properties: Properties) -> Spread:
        """In place of `send`, for a message that is wide."""
        self._traffic.count_publish(len(queues), False)
        publishing.count_publish(self._client.vhost, queues, message, False)
        return Spread(queues, message, properties)

    def _keep_spreading(self, spread: Spread, waiter: Task) -> bool:
        if not spread.step():
            self._client.scheduler.later(waiter)
            return False
        self._confirm(spread.message, spread.accepted)
        return True

    def _with_reply_address(self, properties: Properties) -> Properties:
        if self.reply_queue is None or self.reply_queue.deleted:
            raise PreconditionFailed("fast reply consumer does not exist")
        return properties.replace(REPLY_TO, messages.short_string(self.reply_queue.name.encode()))

    def send(
        self, queues: Destinations, message: Message, properties: Properties, mandatory: bool
    ) -> bool:
        """False if a queue refused it."""
        returned = mandatory and not queues and not _is_reply(message)
        self._traffic.count_publish(len(queues), returned)
        if returned:
            output = self._client.output
            messages.write_return(output.buffer(), self._channel, message.address)
            output.send_content(self._channel, message)
        return publishing.enqueue(self._client.vhost, queues, message, properties, returned)

    def discard_unfinished(self) -> None:
        self.expected, self._properties = frames.METHOD, _NO_PROPERTIES
        self._assembly.discard()
        self._route.forget()
        self._release_claim()


def _is_reply(message: Message) -> bool:
    """One whose requester has gone is dropped, as its sender can do nothing about it."""
    exchange, key = messages.exchange_of(message.address), messages.routing_key_of(message.address)
    return not exchange and key.startswith(_REPLY_QUEUE + b".")
