"""Takes connections from listening sockets, as long as there are descriptors to spare."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from ssl import SSLContext
from typing import NamedTuple

from leveret.server.descriptors import Descriptors
from leveret.server.tls_handshakes import TlsHandshakes

_ACCEPTS_PER_ROUND = 32  # so that a storm of new clients does not hold up those already here
_PAUSE_SECONDS = 0.1


class Service(NamedTuple):
    make_protocol: Callable[[], asyncio.BaseProtocol]
    tls: SSLContext | None = None
    prepare: Callable[[], Awaitable[object]] | None = None  # awaited before each `make_protocol`
    may_use_reserve: bool = False  # of descriptors


class Acceptor:
    def __init__(self, descriptors: Descriptors, handshakes: TlsHandshakes) -> None:
        self._loop = asyncio.get_running_loop()
        self._descriptors = descriptors
        self._handshakes = handshakes
        self._services: dict[socket.socket, Service] = {}
        self._arriving: dict[asyncio.Task[None], Service] = {}

    def serve(self, listener: socket.socket, service: Service) -> None:
        listener.setblocking(False)
        self._services[listener] = service
        self._listen(listener)

    def _listen(self, listener: socket.socket) -> None:
        if listener in self._services:
            self._loop.add_reader(listener.fileno(), self._accept, listener)

    def _accept(self, listener: socket.socket) -> None:
        service = self._services[listener]
        for _ in range(_ACCEPTS_PER_ROUND):
            try:
                client = listener.accept()[0]
            except BlockingIOError, ConnectionError:
                return
            except OSError:  # it stays readable, and its clients wait in its backlog
                self._descriptors.note_shortage()
                self._loop.remove_reader(listener.fileno())
                self._loop.call_later(_PAUSE_SECONDS, self._listen, listener)
                return
            if service.may_use_reserve or self._descriptors.can_spare(client.fileno()):
                welcome = self._welcome(client, service)
                task = asyncio.Task(welcome, loop=self._loop, eager_start=True)
                self._arriving[task] = service
                task.add_done_callback(self._arriving.pop)
            else:
                client.close()
                self._descriptors.note_shortage()

    async def _welcome(self, client: socket.socket, service: Service) -> None:
        try:
            if service.prepare is not None:
                await service.prepare()
            if service.tls is None:
                await self._loop.connect_accepted_socket(service.make_protocol, client)
            else:
                await self._handshakes.shake(client, service.tls, service.make_protocol)
        except BaseException as error:
            client.close()
            if not isinstance(error, ConnectionError):
                raise

    async def close(self) -> None:
        """The listeners stay open."""
        while self._services:
            self._loop.remove_reader(self._services.popitem()[0].fileno())
        for task, service in self._arriving.items():
            # The others end soon. uvloop would close their sockets without telling their protocols.
            if service.tls is not None:
                task.cancel()
        await asyncio.gather(*self._arriving, return_exceptions=True)
