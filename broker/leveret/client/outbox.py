"""What a client sends. It collects until `flush`, so that many messages share one write."""

from collections.abc import Callable
from typing import Final, final

from librt.strings import BytesWriter, write_i16_be, write_i32_be
from mypy_extensions import i64, u8

from leveret.wire import frames, messages

CHANNEL: Final = 1  # each connection has this one channel
NO_PROPERTIES: Final = b"\0\0"
_UNCOPIED_FROM: Final = 32 * 1024


@final
class Outbox:
    def __init__(self, write: Callable[[bytes], object]) -> None:
        self.buffer = BytesWriter()
        self.frame_max: i64 = frames.MIN_FRAME_MAX
        self.congested = False  # the socket takes no more just now
        self._write = write

    def method(self, channel: i64, payload: bytes) -> None:
        frames.write_frame(self.buffer, frames.METHOD, channel, payload)

    def publish(self, address: bytes, properties: bytes, body: bytes, mandatory: bool) -> None:
        out = self.buffer
        frames.begin_frame(out, frames.METHOD, CHANNEL, 7 + len(address))
        write_i32_be(out, messages.PUBLISH)
        write_i16_be(out, 0)
        out.write(address)
        out.append(u8(mandatory))
        out.append(frames.FRAME_END)
        messages.write_content_header(out, CHANNEL, len(body), properties)
        step = self.frame_max - frames.OVERHEAD
        at: i64 = 0
        while at < len(body):
            frames.write_frame(out, frames.BODY, CHANNEL, body[at : at + step])
            at += step

    def ack(self, tag: i64, multiple: bool) -> None:
        messages.write_settlement(self.buffer, CHANNEL, messages.ACK, tag, 1 if multiple else 0)

    def add(self, encoded: bytes) -> None:
        """Adds frames, or part of one, that were built beforehand."""
        if len(encoded) < _UNCOPIED_FROM:
            self.buffer.write(encoded)
        else:
            self.flush()
            self._write(encoded)

    def flush(self) -> None:
        if len(self.buffer):
            data = self.buffer.getvalue()
            self.buffer.truncate(0)
            self._write(data)
