"""Serves each connection's requests, one at a time. An idle connection has no task."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable

import httptools

from leveret.web.errors import HttpError
from leveret.web.heads import END_OF_HEAD, feed
from leveret.web.line import LARGEST_READ, LOOKAHEAD, Line
from leveret.web.requests import Request
from leveret.web.responses import Reply, Response

logger = logging.getLogger(__name__)

Handler = Callable[[Request], Awaitable[Response]]

_USUAL_HEAD = 4096
_LARGEST_HEAD = 32 * 1024
_USUAL_LINES = 40
_MOST_BULKY_HEADS = 256
_AS_ASCII = bytes(range(128)).ljust(256, b"x")
_IDLE_SECONDS = 75
_GOODBYE_SECONDS = 0.1


class WebServer:
    """`patience` is the seconds that a client has for the head of a request."""

    def __init__(
        self,
        patience: float,
        explain: Callable[[HttpError], Response],
        after_read: Callable[[], None],
    ) -> None:
        self.patience = patience
        self.explain = explain
        self.after_read = after_read
        self.scratch = memoryview(bytearray(LARGEST_READ))
        self.connections: set[Connection] = set()
        self.with_bulky_heads: set[Connection] = set()
        self.last_heard: Connection | None = None

    async def close(self) -> None:
        if tasks := [each.task for each in self.connections if each.task is not None]:
            await asyncio.wait(tasks, timeout=_GOODBYE_SECONDS)
        for connection in list(self.connections):
            connection.transport.abort()
        await asyncio.gather(*tasks, asyncio.sleep(0), return_exceptions=True)


class Connection(Line):
    """If the client leaves, its handler is cancelled."""

    def __init__(self, server: WebServer, handler: Handler) -> None:
        super().__init__(server.scratch)
        self._server = server
        self._handler = handler
        self._is_leaving = False
        self.task: asyncio.Task[None] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._server.connections.add(self)
        self.hang_up_in(self._server.patience)

    def eof_received(self) -> bool:
        """A probe may close its half at once and still want an answer. It gets a moment."""
        if self.task is None or self._is_leaving:
            return False
        self.loop.call_later(_GOODBYE_SECONDS, self.transport.close)
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._server.connections.discard(self)
        self._server.with_bulky_heads.discard(self)
        if self._server.last_heard is self:
            self._server.last_heard = None
        if self.task is not None:
            self.task.cancel()
            self.task = None

    def data_received(self, data: bytes | memoryview) -> None:
        super().data_received(data)
        if self.task is None:
            server = self._server
            self.has_company = server.last_heard not in (self, None)
            server.last_heard = self
            task = asyncio.Task(self._serve(), loop=self.loop, eager_start=not self.has_company)
            self.task = None if task.done() else task
            server.after_read()

    async def _serve(self) -> None:
        try:
            while await self._serve_one():
                self._server.with_bulky_heads.discard(self)
                if not self.unread:
                    self.task = None
                    return
                await asyncio.sleep(0)
            await self._take_leave()
        except Exception:
            logger.exception("Internal error on an HTTP connection")
            self.transport.abort()

    async def _serve_one(self) -> bool:
        """Whether another request may follow."""
        try:
            if END_OF_HEAD not in self.unread:
                await self._await_head()
            request = self._take_request()
        except HttpError as error:
            await Reply(self).send(self._server.explain(error))
            return False
        self.stay()
        response, reply = await self._handler(request), request.reply
        if reply.begun is None:
            await reply.send(response)
        elif reply.begun is response:
            await reply.end()
        else:
            self.transport.abort()  # so that the part which was sent cannot pass for the whole
            return False
        self.hang_up_in(_IDLE_SECONDS)
        if reply.keeps_alive and request.body.left:
            await request.body.skip()
        return reply.keeps_alive

    def _take_request(self) -> Request:
        head = self.take(self.unread.index(END_OF_HEAD) + len(END_OF_HEAD))
        if len(head) > _USUAL_HEAD or head.count(b"\n") > _USUAL_LINES:
            self._admit_bulky_head()
        return Request(head, self)

    async def _await_head(self) -> None:
        checker, seen = httptools.HttpRequestParser(None), 0  # tells an AMQP client at once
        while self.unread.find(END_OF_HEAD, max(seen - len(END_OF_HEAD), 0)) < 0:
            feed(checker, self.unread[seen:].translate(_AS_ASCII))
            seen = len(self.unread)
            if seen >= _LARGEST_HEAD:
                raise HttpError(431, f"a request's head may have at most {_LARGEST_HEAD} bytes")
            if seen >= _USUAL_HEAD:
                self._admit_bulky_head()
            await self.read_more(min(LOOKAHEAD, _LARGEST_HEAD - seen))

    def _admit_bulky_head(self) -> None:
        """Browsers send the cookies of every program on a host. A crowd may not do the like."""
        if self not in (bulky := self._server.with_bulky_heads):
            if len(bulky) >= _MOST_BULKY_HEADS:
                raise HttpError(431, "too many requests have large heads just now. Try again")
            bulky.add(self)

    async def _take_leave(self) -> None:
        """Closing at once could make the kernel drop the response, if the client sends more."""
        self._is_leaving = True
        self._server.with_bulky_heads.discard(self)
        self.hang_up_in(self._server.patience)
        if not self.transport.is_closing():
            with contextlib.suppress(OSError):  # the client has gone, as the next read will tell
                self.transport.write_eof()
        while True:
            self.unread = bytearray()
            await self.read_more(LOOKAHEAD)
