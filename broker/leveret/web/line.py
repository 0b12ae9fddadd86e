"""A client's socket. It is read no further than asked, so the rest waits in the kernel."""

import asyncio
import math
from typing import cast

LOOKAHEAD = 2048  # read unasked: the start of a request, or the news that the client has gone
LARGEST_READ = 256 * 1024
_SECONDS_TO_TAKE = 120  # what has been written: a stalled backup holds up compaction


class Line(asyncio.BufferedProtocol):
    """Lines can share `scratch`, of LARGEST_READ bytes.

    One task at a time may wait on a line, and must be cancelled when the connection is lost.
    """

    def __init__(self, scratch: memoryview) -> None:
        self.loop = asyncio.get_running_loop()
        self.unread = bytearray()
        # With company, all read, then all work, then all write. A system call pushes the
        # interpreter out of the processor's caches, so work between two of them is slow.
        self.has_company = False
        self._scratch = scratch
        self._appetite = LOOKAHEAD
        self._is_congested = False
        self._waiter: asyncio.Future[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._deadline = self._timer_due = math.inf

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.transport.set_write_buffer_limits(0)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._timer is not None:
            self._timer.cancel()

    def hang_up_in(self, seconds: float) -> None:
        """Unless this is called again meanwhile. Putting it off is cheap."""
        self._deadline = self.loop.time() + seconds
        if self._deadline < self._timer_due:
            self._set_timer()

    def stay(self) -> None:
        self._deadline = math.inf

    def _set_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer_due = self._deadline
        if self._deadline < math.inf:
            self._timer = self.loop.call_at(self._deadline, self._check_deadline)

    def _check_deadline(self) -> None:
        if self._deadline <= self._timer_due:
            self.transport.abort()
        else:
            self._set_timer()

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._scratch[: max(self._appetite - len(self.unread), 1)]

    def buffer_updated(self, nbytes: int) -> None:
        self.data_received(self._scratch[:nbytes])

    def data_received(self, data: bytes | memoryview) -> None:
        """TLS calls this itself, since it has to take a record whole."""
        self.unread += data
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
        """Returns once the kernel has it."""
        if self.has_company:
            await asyncio.sleep(0)
        if not self.transport.is_closing():
            self.transport.write(data)
        if self._is_congested or self.transport.is_closing():
            self.hang_up_in(_SECONDS_TO_TAKE)
            while self._is_congested or self.transport.is_closing():
                await self._wait()
            self.stay()

    def pause_writing(self) -> None:
        self._is_congested = True

    def resume_writing(self) -> None:
        self._is_congested = False
        self._wake()

    def _wait(self) -> asyncio.Future[None]:
        self._waiter = self.loop.create_future()
        return self._waiter

    def _wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)
