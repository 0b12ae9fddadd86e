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
    def __init__(self, head: Head, line: Line) -> None:
        self._line = line
        self._content: bytes | None = None
        self.left = 0  # of one whose length is known
        self._is_chunked = "transfer-encoding" in head.headers
        self._wants_invitation = False
        if self._is_chunked or "content-length" in head.headers:
            self.left = _length_of(head)
            expects = head.headers.get("expect", "").lower() == "100-continue"
            self._wants_invitation = expects and head.is_modern
        # If so, there is no telling where the next request begins.
        self._end_is_in_doubt = self._is_chunked or self._wants_invitation

    async def read(self, largest: int, seconds: float) -> bytes:
        """It can be read again."""
        if self._content is None:
            _check_size(self.left, largest)
            if self._end_is_in_doubt or len(self._line.unread) < self.left:
                self._content = await self._wait_for_it(largest, seconds)
            else:
                self._content, self.left = bytes(self._line.take(self.left)), 0
        return self._content

    async def _wait_for_it(self, largest: int, seconds: float) -> bytes:
        if self._wants_invitation:
            await self._line.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        self._end_is_in_doubt = True
        try:
            async with asyncio.timeout(seconds):
                return await (
                    self._read_chunks(largest) if self._is_chunked else self._read_whole()
                )
        except TimeoutError:
            raise HttpError(408, "the body did not arrive in time") from None

    async def _read_whole(self) -> bytes:
        content = BytesIO(bytes(self.left))  # growing it would copy all that has come, in one go
        while self.left:
            content.write(await self._next_piece(LARGEST_READ))
        self._end_is_in_doubt = False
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
            except HttpError:
                # Or else it has run into the next request, which its client will have to repeat.
                if not chunks.have_ended:
                    raise
            else:
                self._end_is_in_doubt = not chunks.have_ended
            _check_size(chunks.content.tell(), largest)
        return chunks.content.getvalue()

    def can_be_skipped(self) -> bool:
        """Whether what is left of it can, so that the connection serves another request."""
        return not self._end_is_in_doubt and self.left <= _WORTH_SKIPPING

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
