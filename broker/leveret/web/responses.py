"""Responses, and how they are written."""

import asyncio
import time
from email.utils import formatdate
from functools import lru_cache
from http import HTTPStatus

from leveret.web.bodies import Body
from leveret.web.heads import Head
from leveret.web.line import Line

_PIECE = 256 * 1024
_WITHOUT_BODY = (204, 304)
_USUAL_HEADERS = {
    "Server": "Leveret",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Response:
    """The body is in parts, since it may run to hundreds of megabytes. Sending uses them up."""

    __slots__ = ("headers", "parts", "status")

    def __init__(
        self,
        parts: list[bytes] | None = None,
        headers: dict[str, str] | None = None,
        status: int = 200,
    ) -> None:
        self.parts = parts or []
        self.headers = dict(headers or ())
        self.status = status


class Reply:
    """Writes one response: a whole one, or one that is begun and then written piece by piece."""

    def __init__(self, line: Line, head: Head | None = None, body: Body | None = None) -> None:
        """They are the request's, unless it could not be parsed."""
        self._line = line
        self._request_body = body
        self._is_modern = head is not None and head.is_modern
        self._has_body = head is None or head.method != "HEAD"
        self._is_chunked = False
        self.keeps_alive = head is not None and head.keeps_alive
        self.begun: Response | None = None

    async def send(self, response: Response) -> None:
        parts, size = response.parts, sum(map(len, response.parts))
        if size <= _PIECE:
            length = "" if response.status in _WITHOUT_BODY else f"Content-Length: {size}\r\n"
            body = parts if self._has_body else ()
            await self._line.write(b"".join([self._head_of(response, length), *body]))
            return
        response.headers["Content-Length"] = str(size)
        await self.begin(response)
        parts.reverse()
        while parts:
            part = memoryview(parts.pop())
            for at in range(0, len(part), _PIECE):
                await self.write(part[at : at + _PIECE])
                await asyncio.sleep(0)

    async def begin(self, response: Response) -> None:
        """Sends its head, unless that has been done. The handler must go on to return it."""
        if self.begun is None:
            self.begun = response
            self._has_body = self._has_body and response.status not in _WITHOUT_BODY
            if self._has_body and "Content-Length" not in response.headers:
                self._is_chunked = self._is_modern
                self.keeps_alive &= self._is_chunked  # or else only closing can end it
            framing = "Transfer-Encoding: chunked\r\n" if self._is_chunked else ""
            await self._line.write(self._head_of(response, framing))

    async def write(self, piece: bytes | memoryview) -> None:
        if piece and self._has_body:
            if self._is_chunked:
                piece = b"".join((b"%x\r\n" % len(piece), piece, b"\r\n"))
            await self._line.write(piece)

    async def end(self) -> None:
        if self._is_chunked:
            await self._line.write(b"0\r\n\r\n")

    def _head_of(self, response: Response, framing: str) -> bytes:
        if self._request_body is not None and not self._request_body.can_be_skipped():
            self.keeps_alive = False
        if not (self.keeps_alive and self._is_modern):
            framing += f"Connection: {'keep-alive' if self.keeps_alive else 'close'}\r\n"
        opening = _opening(response.status, int(time.time()), *response.headers.items())
        return f"{opening}{framing}\r\n".encode()


@lru_cache(maxsize=16)
def _opening(status: int, second: int, *headers: tuple[str, str]) -> str:
    fields = {"Date": formatdate(second, usegmt=True), **_USUAL_HEADERS, **dict(headers)}
    lines = [f"HTTP/1.1 {status} {HTTPStatus(status).phrase}"]
    lines += [f"{name}: {value}" for name, value in fields.items()]
    if any("\r" in line or "\n" in line for line in lines):
        raise ValueError("a response's header has a line break in it")
    return "\r\n".join([*lines, ""])
