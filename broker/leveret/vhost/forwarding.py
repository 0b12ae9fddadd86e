"""Messages that the broker itself sends on: dead letters, and delayed messages that are due."""

import logging
from typing import Final, cast, final

from mypy_extensions import i64

from leveret.queues.exits import REASONS
from leveret.queues.queue import Queue, QueueHost
from leveret.routing.bindings import Destinations
from leveret.routing.exchange import Exchange
from leveret.routing.router import DELAY_HEADER, Journey, Router, requested_delay
from leveret.storage.journal import Journal
from leveret.storage.message import Message
from leveret.vhost import notes
from leveret.vhost.broadcast import Broadcast
from leveret.vhost.deaths import History
from leveret.vhost.spread import Spread, is_wide
from leveret.wire.messages import exchange_of, make_address, routing_key_of
from leveret.wire.properties import EXPIRATION, Properties
from leveret.wire.tables import integer_field

logger: Final = logging.getLogger(__name__)

_WORK: Final = 8  # the budget that rewriting a message takes
_NO_TAKER: Final = "no queue takes them"
_CYCLE: Final = "they would only go round in a cycle"


@final
class Forwarder:
    def __init__(
        self,
        host: QueueHost,
        exchanges: dict[str, Exchange],
        queues: dict[str, Queue],
        router: Router,
        journal: Journal,
    ) -> None:
        self.broadcast = Broadcast(host, journal)
        self.dead_letters = 0
        self.lost_dead_letters = 0
        self.lost_delayed = 0
        self._postponed = 0
        self._host = host
        self._exchanges = exchanges
        self._queues = queues
        self._router = router

    def dead_letter(self, queue: Queue, message: Message, fate: i64, must_arrive: bool) -> bool:
        queue.scheduler.spend(_WORK + (len(message.properties) >> 4))  # its history may be long
        letter, properties, history = _dead_letter_of(queue, message, fate)
        routed = self._route(queue.settings.dead_letter_exchange or "", letter, properties)
        names = history.unattended_queues(self._limit_is_default)
        visited = {self._queues.get(name) for name in names}
        targets = [target for target in routed if target not in visited]
        cause = _CYCLE if routed and not targets else _NO_TAKER
        if must_arrive and not (targets and all(target.has_room(letter) for target in targets)):
            self._postponed += 1
            _report(self._postponed, "Keeping", f"dead letters of {queue.describe()}", cause)
            return False
        self.dead_letters += 1
        if not self._enqueue(targets, letter, properties, must_arrive):
            self.lost_dead_letters += 1
            _report(
                self.lost_dead_letters, "Dropping", f"dead letters of {queue.describe()}", cause
            )
        return True

    def _limit_is_default(self, name: str) -> bool:
        queue = self._queues.get(name)
        return queue is not None and queue.settings.limit_is_default

    def release_delayed(self, exchange: str, message: Message) -> None:
        # A negative delay shows that the wait is over, so no exchange delays the message again.
        properties = Properties(message.properties)
        properties = properties.with_header(
            DELAY_HEADER, integer_field(-requested_delay(properties))
        )
        message = message.with_properties(properties.raw)
        targets = self._route(exchange, message, properties)
        if not self._enqueue(targets, message, properties, False):
            self.lost_delayed += 1
            source = self._host.describe("exchange", exchange)
            _report(self.lost_delayed, "Dropping", f"delayed messages of {source}", _NO_TAKER)

    def _route(self, name: str, message: Message, properties: Properties) -> list[Queue]:
        exchange = self._exchanges.get(name)
        if exchange is None:
            return []
        router, keys = self._router, notes.routing_keys(message, properties)
        routed = router.route_at_once(exchange, keys[0], properties) if len(keys) == 1 else None
        if routed is None:
            routed = Journey(router, exchange, keys, properties, message).finish()
        queues = cast(list[Queue], routed)
        return [queue for queue in queues if not queue.deleted]  # its bindings may outlast it

    def _enqueue(
        self, targets: list[Queue], message: Message, properties: Properties, must_arrive: bool
    ) -> bool:
        """Whether any queue takes it."""
        queues = cast(Destinations, targets)
        # By a later turn, a queue that refuses messages might have lost the room that it has now.
        if is_wide(queues, message) and not (
            must_arrive and any(target.settings.refuses for target in targets)
        ):
            stored = any(target.stores(properties) for target in targets)
            self.broadcast.begin(Spread(queues, message, properties), stored)
            return any(target.has_room(message) for target in targets)
        taken = False
        self._host.is_forwarding = True
        try:
            for target in targets:
                target.scheduler.spend(1)
                taken = target.enqueue(message, properties) or taken
        finally:
            self._host.is_forwarding = False
        return taken


def _report(count: int, action: str, what: str, cause: str) -> None:
    if not count & (count - 1):  # ever more rarely
        logger.warning("%s %r: %s (%d so far in this vhost)", action, what, cause, count)


def _dead_letter_of(
    queue: Queue, message: Message, fate: i64
) -> tuple[Message, Properties, History]:
    properties = Properties(message.properties)
    headers = properties.headers()
    history = History(headers, notes.was_dead_lettered(message))
    history.record(
        headers,
        queue.name.encode(),
        REASONS[fate],
        exchange_of(message.address),
        notes.visible_keys(message, properties),
        queue.scheduler.now // 1000,
        properties.text(EXPIRATION),
    )
    settings = queue.settings
    if settings.dead_letter_key is None:
        key, blind_keys = routing_key_of(message.address), notes.blind_keys(message)
    else:
        key, blind_keys = settings.dead_letter_key.encode(), None
        headers.pop("CC", None)
    if properties.has(EXPIRATION):
        properties = properties.replace(EXPIRATION, b"")
    properties = properties.with_headers(headers)
    address = make_address((settings.dead_letter_exchange or "").encode(), key)
    letter = Message(address, properties.raw, message.body, notes.write(blind_keys, True))
    return letter, properties, history
