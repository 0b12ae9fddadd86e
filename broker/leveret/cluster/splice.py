"""Passes bytes between two transports, each no faster than the other takes them."""

import asyncio
from collections.abc import Callable

_SECONDS_TO_LINGER = 30  # for which one end may take what the other sent before it closed


class _End(asyncio.Protocol):
    def __init__(self, other: asyncio.Transport, on_lost: Callable[[], None]) -> None:
        self._other = other
        self._on_lost = on_lost

    def data_received(self, data: bytes) -> None:
        if not self._other.is_closing():
            self._other.write(data)

    def pause_writing(self) -> None:
        if not self._other.is_closing():
            self._other.pause_reading()

    def resume_writing(self) -> None:
        if not self._other.is_closing():
            self._other.resume_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self._other.close()
        self._on_lost()


class Splice:
    """`on_ended` is called when both ends have closed."""

    def __init__(
        self,
        client: asyncio.Transport,
        owner: asyncio.Transport,
        on_ended: Callable[[], None],
    ) -> None:
        self._transports = client, owner
        self._lingering: asyncio.TimerHandle | None = None
        self._on_ended = on_ended
        client.set_protocol(_End(owner, self._on_lost))
        owner.set_protocol(_End(client, self._on_lost))
        client.resume_reading()

    def _on_lost(self) -> None:
        if self._lingering is None:
            self._lingering = asyncio.get_running_loop().call_later(_SECONDS_TO_LINGER, self.abort)
        else:
            self._lingering.cancel()
            self._on_ended()

    def close(self) -> None:
        """Passes on what the owner has sent so far."""
        self._transports[1].abort()

    def abort(self) -> None:
        for transport in self._transports:
            transport.abort()
