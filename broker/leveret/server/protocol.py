"""Joins an asyncio transport to a connection."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Final, cast, final

from leveret.connections.connection import Connection
from leveret.connections.endpoints import Endpoints
from leveret.management.node import Node
from leveret.scheduling import Task
from leveret.server.bystanders import Bystanders
from leveret.server.tls import Certificates
from leveret.strangers import note_login

_TRANSPORT_BUFFER: Final = 256 * 1024
_CLOSING_WORK: Final = 64
_HEARTBEAT_SIZE: Final = 8


@final
class AmqpProtocol(asyncio.Protocol):
    def __init__(
        self,
        node: Node,
        bystanders: Bystanders,
        on_read: Callable[[], None],
        certificates: Certificates | None,
    ) -> None:
        self._node = node
        self._bystanders = bystanders
        self._on_read = on_read
        self._certificates = certificates
        self.on_made: Callable[[Connection, asyncio.Transport], None] | None = None
        self._on_ended: Callable[[], None] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        stream = cast(asyncio.Transport, transport)
        # A client that has already gone has no address.
        peer, own = (
            stream.get_extra_info(end) or ("0.0.0.0", 0) for end in ("peername", "sockname")
        )
        tls = self._certificates.describe(stream) if self._certificates else None
        self._begin(stream, Endpoints(peer[0], peer[1], own[0], own[1], tls))
        if tls is not None:
            self._connection.on_login = partial(note_login, stream)
        if self.on_made is not None:
            self.on_made(self._connection, stream)

    def adopt(
        self, transport: asyncio.Transport, endpoints: Endpoints, on_ended: Callable[[], None]
    ) -> Connection:
        """Takes a transport over from another protocol."""
        transport.set_protocol(self)
        self._on_ended = on_ended
        self._begin(transport, endpoints)
        return self._connection

    def _begin(self, transport: asyncio.Transport, endpoints: Endpoints) -> None:
        self._transport = transport
        transport.set_write_buffer_limits(_TRANSPORT_BUFFER)
        self._connection = Connection(self._node.environment, transport, endpoints, self._forget)
        self._node.connections[self._connection] = None

    def _forget(self, connection: Connection) -> None:
        del self._node.connections[connection]
        self._bystanders.forget(connection)
        if self._on_ended is not None:
            self._on_ended()

    def data_received(self, data: bytes) -> None:
        connection = self._connection
        client = connection.client
        changes = 0 if client is None else client.journal.changes
        connection.receive(data)
        if len(data) > _HEARTBEAT_SIZE:
            self._bystanders.hear(
                connection, client is not None and client.journal.changes != changes
            )
        self._on_read()

    def pause_writing(self) -> None:
        self._connection.output.set_congested(True)

    def resume_writing(self) -> None:
        self._node.scheduler.turn(partial(self._connection.output.set_congested, False))

    def eof_received(self) -> bool:
        """Closing a socket is dear, so when thousands of clients leave at once they take turns."""
        self._node.scheduler.turn(self._close_later)
        return True

    def _close_later(self) -> None:
        self._connection.output.stop_deliveries()
        self._node.scheduler.later(Task(self._close))

    def _close(self) -> None:
        self._node.scheduler.spend(_CLOSING_WORK)
        self._transport.close()

    def connection_lost(self, exc: Exception | None) -> None:
        self._node.scheduler.turn(self._connection.on_socket_closed)
