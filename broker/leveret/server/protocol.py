"""Joins an asyncio transport to a connection."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import cast

from leveret.connections.connection import Connection
from leveret.connections.environment import Endpoints, Environment, Tls

_TRANSPORT_BUFFER = 256 * 1024


class AmqpProtocol(asyncio.Protocol):
    __slots__ = ("_connection", "_connections", "_describe_tls", "_environment", "_scheduler")

    def __init__(
        self,
        environment: Environment,
        connections: dict[Connection, None],
        describe_tls: Callable[[asyncio.Transport], Tls | None] = lambda transport: None,
    ) -> None:
        self._describe_tls = describe_tls
        self._environment = environment
        self._scheduler = environment.scheduler
        self._connections = connections

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        stream = cast(asyncio.Transport, transport)
        stream.set_write_buffer_limits(_TRANSPORT_BUFFER)
        # A client that has already gone has no address.
        peer, own = (
            stream.get_extra_info(end) or ("0.0.0.0", 0) for end in ("peername", "sockname")
        )
        endpoints = Endpoints(peer[0], peer[1], own[0], own[1], self._describe_tls(stream))
        self._connection = Connection(self._environment, stream, endpoints, self._forget)
        self._connections[self._connection] = None

    def _forget(self, connection: Connection) -> None:
        del self._connections[connection]

    def data_received(self, data: bytes) -> None:
        self._connection.receive(data)

    def pause_writing(self) -> None:
        self._connection.output.set_congested(True)

    def resume_writing(self) -> None:
        self._scheduler.turn(partial(self._connection.output.set_congested, False))

    def connection_lost(self, exc: Exception | None) -> None:
        self._scheduler.turn(self._connection.on_socket_closed)
