"""From a published message to its queues."""

from typing import Final, cast, final

from mypy_extensions import i64

from leveret.queues.queue import Queue
from leveret.routing.bindings import NOWHERE, Destinations
from leveret.routing.exchange import Exchange
from leveret.storage.message import Message
from leveret.vhost import notes
from leveret.vhost.vhost import VirtualHost
from leveret.wire import tables
from leveret.wire.errors import AccessRefused, PreconditionFailed
from leveret.wire.messages import exchange_of, routing_key_of, short_string
from leveret.wire.properties import EXPIRATION, USER_ID, Properties

CHECKED_PROPERTIES: Final = EXPIRATION | USER_ID


def check_properties(properties: Properties, user: str, may_impersonate: bool) -> None:
    properties.expiration()
    if properties.has(USER_ID) and not may_impersonate:
        claimed = properties.text(USER_ID)
        if claimed != user.encode():
            raise PreconditionFailed(
                f"user_id property set to '{claimed.decode(errors='replace')}' "
                f"but authenticated user was '{user}'"
            )


def make_message(address: bytes, properties: Properties, body: bytes) -> Message:
    """Moves a BCC header to where consumers cannot see it."""
    if not properties.has_extra_keys:
        return Message(address, properties.raw, body)
    headers = properties.headers()
    for name in ("CC", "BCC"):
        if name in headers and headers[name][0] != tables.ARRAY:
            raise PreconditionFailed(
                f"invalid message: unacceptable type in header '{name}': "
                f"expected array, got {tables.type_name(headers[name])}"
            )
    blind = headers.pop("BCC", None)
    if blind is None:
        return Message(address, properties.raw, body)
    return Message(address, properties.with_headers(headers).raw, body, notes.write(blind, False))


@final
class Route:
    """Routes one publisher's messages, and remembers the last answer while it must still hold."""

    def __init__(self, vhost: VirtualHost) -> None:
        self.exchange: Exchange = vhost.exchanges[""]
        self._vhost = vhost
        self._version: i64 = 0
        self._exchange_prefix = b"\0"
        self._address = b""
        self._queues = NOWHERE

    def queues_for(self, message: Message, properties: Properties) -> Destinations:
        vhost, address = self._vhost, message.address
        current = self._version == vhost.version
        if current and address == self._address and not properties.has_extra_keys:
            return self._queues
        if not current or not address.startswith(self._exchange_prefix):
            self._aim_at(exchange_of(address))
        if properties.has_extra_keys:
            keys = notes.routing_keys(message, properties)
            return vhost.router.route_keys(self.exchange, keys, properties)
        self._queues = vhost.router.route(self.exchange, routing_key_of(address), properties)
        self._address = b"" if vhost.router.read_properties else address
        return self._queues

    def _aim_at(self, name: bytes) -> None:
        vhost = self._vhost
        exchange = vhost.exchange(name.decode("utf-8", "surrogateescape"))
        if exchange.internal:
            raise AccessRefused(
                f"cannot publish to internal {vhost.describe('exchange', exchange.name)}"
            )
        self.exchange, self._version, self._address = exchange, vhost.version, b""
        self._exchange_prefix = short_string(name)


def enqueue(queues: Destinations, message: Message, properties: Properties) -> bool:
    """False if any of them refuses the message. The others keep it."""
    accepted = True
    for queue in queues:
        if not cast(Queue, queue).enqueue(message, properties):
            accepted = False
    return accepted
