"""The body of a request. It is read only if its handler asks, which is after the login."""

import asyncio
from io import BytesIO

import httptools

from leveret.web.errors import HttpError
from leveret.web.heads import Head, feed
from leveret.web.line import LARGEST_READ, LOOKAHEAD, Line

_WORTH_SKIPPING = 1 << 20  # rather than close the connection
_CHUNKS_READ = 16 * 1024  # as each may be of one byte
_HEAD_OF_CHUNKS = b"PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n"


class Body:
    __slots__ = ("_content", "_is_chunked", "_line", "_wants_invitation", "left")

    def __init__(self, head: Head, line: Line) -> None:
        self._line = line
        self._content: bytes | None = None
        self.left = 0
        self._is_chunked = self._wants_invitation = False
        if "content-length" in head.headers or "transfer-encoding" in head.headers:
            self.left, self._is_chunked = _length_of(head), "transfer-encoding" in head.headers
            self._wants_invitation = head.headers.get("expect", "").lower() == "100-continue"

    async def read(self, largest: int, seconds: float) -> bytes:
        """It can be read again."""
        if self._content is None:
            _check_size(self.left, largest)
            if self._wants_invitation:
                self._wants_invitation = False
                await self._line.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            reading = self._read_chunks(largest) if self._is_chunked else self._read_whole()
            try:
                self._content = await asyncio.wait_for(reading, seconds)
            except TimeoutError:
                self.left = _WORTH_SKIPPING + 1
                raise HttpError(408, "the body did not arrive in time") from None
        return self._content

    async def _read_whole(self) -> bytes:
        content = BytesIO()
        while self.left:
            content.write(await self._next_piece(LARGEST_READ))
        return content.getvalue()

    async def _next_piece(self, most: int) -> bytearray:
        if not self._line.unread:
            await self._line.read_more(min(self.left, most))
        piece = self._line.take(self.left)
        self.left -= len(piece)
        return piece

    async def _read_chunks(self, largest: int) -> bytes:
        chunks = _Chunks()
        parser = httptools.HttpRequestParser(chunks)
        feed(parser, _HEAD_OF_CHUNKS)
        while not chunks.have_ended:
            if not self._line.unread:
                await self._line.read_more(min(largest, _CHUNKS_READ))
            try:
                feed(parser, self._line.take(_CHUNKS_READ))
                self._is_chunked = not chunks.have_ended
            except HttpError:
                if not chunks.have_ended:  # or else it has only run into the next request
                    raise
            _check_size(chunks.content.tell(), largest)
        return chunks.content.getvalue()

    def can_be_skipped(self) -> bool:
        """Whether what is left of it can, so that the connection serves another request."""
        is_in_doubt = self._is_chunked or (self._wants_invitation and self.left > 0)
        return not is_in_doubt and self.left <= _WORTH_SKIPPING

    async def skip(self) -> None:
        while self.left:
            await self._next_piece(LOOKAHEAD)


class _Chunks:
    """What the parser calls."""

    def __init__(self) -> None:
        self.content = BytesIO()
        self.on_body = self.content.write
        self.have_ended = False

    def on_message_complete(self) -> None:
        self.have_ended = True


def _length_of(head: Head) -> int:
    """The parser has checked the digits, and that the two headers do not come together."""
    if head.headers.get("transfer-encoding", "chunked").lower() != "chunked":
        raise HttpError(400, "the only transfer encoding that is understood is 'chunked'")
    return int(head.headers.get("content-length", "").lstrip("0") or 0)


def _check_size(size: int, largest: int) -> None:
    if size > largest:
        raise HttpError(413, f"the body may have at most {largest} bytes")
