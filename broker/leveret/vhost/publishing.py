"""From a published message to its queues."""

from typing import Final, final

from mypy_extensions import i64

from leveret.body import Body
from leveret.routing.bindings import NOWHERE, Destinations
from leveret.routing.exchange import Exchange
from leveret.routing.router import Journey
from leveret.storage.message import Message
from leveret.vhost import notes
from leveret.vhost.spread import hand_to
from leveret.vhost.vhost import VirtualHost
from leveret.wire import tables
from leveret.wire.errors import AccessRefused, PreconditionFailed
from leveret.wire.messages import exchange_of, routing_key_of, short_string
from leveret.wire.properties import EXPIRATION, USER_ID, Properties

_CHECKED_PROPERTIES: Final = EXPIRATION | USER_ID


class Sender:
    """Whoever publishes. Each check raises if the answer is no."""

    def check_exchange(self, name: str) -> None:
        raise NotImplementedError

    def checks_keys_of(self, exchange: Exchange) -> bool:
        raise NotImplementedError

    def check_key(self, exchange: Exchange, key: bytes) -> None:
        raise NotImplementedError

    def check_user_id(self, user_id: bytes) -> None:
        raise NotImplementedError


@final
class Route:
    """Routes one sender's messages, and remembers the last answer while it must still hold.

    Raise the vhost's `version` when the sender's rights change.
    """

    def __init__(self, vhost: VirtualHost, sender: Sender) -> None:
        self._vhost = vhost
        self._sender = sender
        self._version: i64 = 0
        self._exchange: Exchange = vhost.exchanges[""]
        self._exchange_prefix = b"\0"
        self._checks_keys = False
        self._address = b""
        self.queues = NOWHERE
        self._journey: Journey | None = None

    def make_message(self, address: bytes, properties: Properties, body: Body) -> Message:
        if properties.flags & _CHECKED_PROPERTIES:
            properties.expiration()
            if properties.has(USER_ID):
                self._sender.check_user_id(properties.text(USER_ID))
        if properties.has_extra_keys:
            return _with_blind_keys_hidden(address, properties, body)
        return Message(address, properties.raw, body)

    def find_queues(self, message: Message, properties: Properties) -> bool:
        """Sets `queues`. If that takes more turns, this and then `go_on` return False."""
        current = self._version == self._vhost.version
        if current and message.address == self._address and not properties.has_extra_keys:
            return self._counted()
        if not current or not message.address.startswith(self._exchange_prefix):
            self._aim_at(exchange_of(message.address))
        return self._route(message, properties)

    def _counted(self) -> bool:
        self._exchange.published_in += 1
        self._exchange.published_out += len(self.queues)
        return True

    def _aim_at(self, encoded_name: bytes) -> None:
        vhost, name = self._vhost, encoded_name.decode("utf-8", "surrogateescape")
        self._sender.check_exchange(name)
        exchange = vhost.exchange(name)
        if exchange.internal:
            raise AccessRefused(f"cannot publish to internal {vhost.describe('exchange', name)}")
        self._exchange, self._exchange_prefix = exchange, short_string(encoded_name)
        self._checks_keys = self._sender.checks_keys_of(exchange)
        self._version, self._address = vhost.version, b""

    def _route(self, message: Message, properties: Properties) -> bool:
        router, exchange = self._vhost.router, self._exchange
        if self._checks_keys:
            for key in notes.routing_keys(message, properties):
                self._sender.check_key(exchange, key)
        self._address = b"" if properties.has_extra_keys else message.address
        if self._address:
            found = router.route_at_once(exchange, routing_key_of(message.address), properties)
            if found is not None:
                return self._found(found, exchange.matcher.reads_properties())
        keys = notes.routing_keys(message, properties)
        self._journey = Journey(router, exchange, keys, properties, message)
        return self.go_on()

    def go_on(self) -> bool:
        journey = self._journey
        assert journey is not None
        found = journey.advance()
        return found is not None and self._found(found, journey.is_one_off)

    def _found(self, queues: Destinations, is_one_off: bool) -> bool:
        self.queues, self._journey = queues, None
        if is_one_off:
            self._address = b""
        return self._counted()

    def forget(self) -> None:
        """Also gives up a search that has not ended."""
        if self._journey is not None:
            self._journey.abandon()
        self._address, self.queues, self._journey = b"", NOWHERE, None


def _with_blind_keys_hidden(address: bytes, properties: Properties, body: Body) -> Message:
    headers = properties.headers()
    for name in ("CC", "BCC"):
        if name in headers and headers[name][0] != tables.ARRAY:
            raise PreconditionFailed(
                f"invalid message: unacceptable type in header '{name}': "
                f"expected array, got {tables.type_name(headers[name])}"
            )
        if name in headers and not notes.are_keys(headers[name]):
            raise PreconditionFailed(
                f"invalid message: a routing key in header '{name}' is longer than "
                f"{notes.LONGEST_KEY} bytes"
            )
    blind = headers.pop("BCC", None)
    if blind is None:
        return Message(address, properties.raw, body)
    return Message(address, properties.with_headers(headers).raw, body, notes.write(blind, False))


def enqueue(
    vhost: VirtualHost,
    queues: Destinations,
    message: Message,
    properties: Properties,
    returned: bool,
) -> bool:
    """False if any of the queues refuses the message. The others keep it."""
    count_publish(vhost, queues, message, returned)
    return hand_to(queues, message, properties)


def count_publish(
    vhost: VirtualHost, queues: Destinations, message: Message, returned: bool
) -> None:
    vhost.traffic.count_publish(len(queues), returned)
    vhost.body_sizes.count(message.body_size)
