"""A client's socket. It is read no further than asked, so the rest waits in the kernel."""

import asyncio
from typing import cast

LOOKAHEAD = 2048  # read unasked: the start of a request, or the news that the client has gone
LARGEST_READ = 256 * 1024


class Line(asyncio.BufferedProtocol):
    """Lines can share `scratch`, of LARGEST_READ bytes.

    One task at a time may wait on a line, and must be cancelled when the connection is lost.
    """

    __slots__ = (
        "_appetite",
        "_is_congested",
        "_scratch",
        "_timer",
        "_waiter",
        "transport",
        "unread",
    )

    def __init__(self, scratch: memoryview) -> None:
        self.unread = bytearray()
        self._scratch = scratch
        self._appetite = LOOKAHEAD
        self._is_congested = False
        self._waiter: asyncio.Future[None] | None = None
        self._timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.transport.set_write_buffer_limits(LOOKAHEAD)

    def connection_lost(self, exc: Exception | None) -> None:
        self.give(None)

    def give(self, seconds: float | None) -> None:
        """Hangs up after that long, unless this is called again."""
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        if seconds is not None:
            self._timer = asyncio.get_running_loop().call_later(seconds, self.transport.abort)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._scratch[: max(self._appetite - len(self.unread), 1)]

    def buffer_updated(self, nbytes: int) -> None:
        self.unread += self._scratch[:nbytes]
        if len(self.unread) >= self._appetite:
            self.transport.pause_reading()
        self._wake()

    def take(self, most: int) -> bytearray:
        taken, self.unread = self.unread[:most], self.unread[most:]
        if len(self.unread) < LOOKAHEAD:
            self.transport.resume_reading()
        return taken

    async def read_more(self, most: int) -> None:
        """Adds at least a byte to `unread`."""
        had = len(self.unread)
        self._appetite = had + min(most, LARGEST_READ)
        self.transport.resume_reading()
        try:
            while len(self.unread) == had:
                await self._wait()
        finally:
            self._appetite = LOOKAHEAD

    async def write(self, data: bytes | memoryview) -> None:
        """Returns once the kernel has nearly all of it."""
        if not self.transport.is_closing():
            self.transport.write(data)
        while self._is_congested or self.transport.is_closing():
            await self._wait()

    def pause_writing(self) -> None:
        self._is_congested = True

    def resume_writing(self) -> None:
        self._is_congested = False
        self._wake()

    def _wait(self) -> asyncio.Future[None]:
        self._waiter = asyncio.get_running_loop().create_future()
        return self._waiter

    def _wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)
