"""Stands between a public port and the web server, which would hold megabytes for anyone."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import cast

from aiohttp import StreamReader, web

READ_SIZE = 8 * 1024
_LARGEST_HEAD = 32 * 1024
_END_OF_HEAD = b"\r\n\r\n"
_TOO_LARGE = (
    b"HTTP/1.1 431 Request Header Fields Too Large\r\n"
    b"Connection: close\r\nContent-Length: 0\r\n\r\n"
)


class Porter(asyncio.BufferedProtocol):
    """Reads in small pieces, caps what waits for a handler, and times the first request."""

    def __init__(self, server: asyncio.Protocol, scratch: memoryview, patience: float) -> None:
        self._server = server
        self._scratch = scratch
        self._patience = patience
        self._body: StreamReader | None = None  # of the latest request
        self._waiting = 0  # bytes that came behind it
        self._tail = self._undecided = b""
        self._has_whole_head = False
        self.is_serving = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._timer = asyncio.get_running_loop().call_later(self._patience, self._transport.abort)
        self._server.connection_made(transport)

    def begin_request(self, body: StreamReader) -> None:
        self._timer.cancel()
        self._body, self._waiting, self._tail = body, 0, b""
        self.is_serving, self._has_whole_head = True, False
        if self._undecided:
            data, self._undecided = self._undecided, b""
            self._transport.resume_reading()
            self._pass_on(data)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._scratch

    def buffer_updated(self, nbytes: int) -> None:
        data = bytes(self._scratch[:nbytes])
        if self._has_whole_head and not self.is_serving:
            # Only its handler, which is about to start, can tell whether this is its body.
            self._undecided += data
            self._transport.pause_reading()
        else:
            self._pass_on(data)

    def _pass_on(self, data: bytes) -> None:
        if self._body is None or self._body.is_eof():
            self._waiting += len(data)
            self._has_whole_head = self._has_whole_head or _END_OF_HEAD in self._tail + data
            self._tail = (self._tail + data[-3:])[-3:]
        if self._waiting <= _LARGEST_HEAD:
            self._server.data_received(data)
        elif not self._transport.is_closing():
            if not self.is_serving:
                self._transport.write(_TOO_LARGE)
            self._transport.abort()

    def eof_received(self) -> bool | None:
        return self._server.eof_received()

    def pause_writing(self) -> None:
        self._server.pause_writing()

    def resume_writing(self) -> None:
        self._server.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self._server.connection_lost(exc)


@web.middleware
async def tell_porter(
    request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
) -> web.StreamResponse:
    porter = request.transport.get_protocol() if request.transport else None
    if not isinstance(porter, Porter):
        return await handler(request)
    porter.begin_request(request.content)
    try:
        return await handler(request)
    finally:
        porter.is_serving = False
