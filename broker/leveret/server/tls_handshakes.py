"""Rations TLS handshakes, which anyone can begin and which are dear in time and memory."""

import asyncio
import socket
import time
from collections.abc import Callable
from ssl import SSLContext

from leveret.server.tls_layer import LARGEST_READ, TlsLayer
from leveret.strangers import Strangers

_HELLOS_PER_ROUND = 8  # answering one takes a millisecond
_MOST_BYTES_EACH = 256 * 1024  # OpenSSL makes room for the size that a message announces
_LEAST_SECONDS = 0.1
_SECONDS_IN_A_CRUSH = 1


class TlsHandshakes:
    """Those under way fit in `memory`. The time that a client waits for its turn is not counted."""

    def __init__(self, seconds: float, memory: int) -> None:
        self._loop = asyncio.get_running_loop()
        self._seconds = seconds
        self._room = asyncio.Semaphore(memory // _MOST_BYTES_EACH)
        self._turns = asyncio.Semaphore(_HELLOS_PER_ROUND)
        self._scratch = memoryview(bytearray(LARGEST_READ))
        self._strangers = Strangers(memory)

    async def shake(
        self,
        client: socket.socket,
        context: SSLContext,
        make_protocol: Callable[[], asyncio.BaseProtocol],
    ) -> None:
        """Hands the client to its protocol, or closes it."""
        deadline = self._loop.time() + self._seconds
        if not await self._speaks_in_time(client):
            client.close()
            return
        seconds_left = max(deadline - self._loop.time(), _LEAST_SECONDS)
        waiting_since = time.monotonic()
        async with self._room:
            async with self._turns:
                await asyncio.sleep(0)
                await self._strangers.make_room(waiting_since)
            layer = TlsLayer(context, make_protocol, self._scratch, self._strangers)
            await self._loop.connect_accepted_socket(lambda: layer, client)
            try:
                await self._await_end(layer, seconds_left)
            finally:
                if not layer.handshake_over.done():
                    layer.abort()

    async def _await_end(self, layer: TlsLayer, seconds: float) -> None:
        """One that stalls makes way soon, or a few hundred could keep everyone else out."""
        while seconds > 0:
            await asyncio.wait([layer.handshake_over], timeout=min(seconds, _SECONDS_IN_A_CRUSH))
            if layer.handshake_over.done() or self._room.locked():
                return
            seconds -= _SECONDS_IN_A_CRUSH

    async def _speaks_in_time(self, client: socket.socket) -> bool:
        has_spoken = asyncio.Event()
        self._loop.add_reader(client.fileno(), has_spoken.set)
        try:
            return await asyncio.wait_for(has_spoken.wait(), self._seconds)
        except TimeoutError:
            return False
        finally:
            self._loop.remove_reader(client.fileno())
