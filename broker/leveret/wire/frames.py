"""Cuts a byte stream into frames."""

from typing import Final, final

from librt.strings import BytesWriter, write_i16_be, write_i32_be
from mypy_extensions import i16, i32, i64, mypyc_attr, u8

from leveret.wire.errors import FrameError
from leveret.wire.numbers import long_at, short_at

PROTOCOL_HEADER: Final = b"AMQP\x00\x00\x09\x01"
OLDER_HEADER: Final = b"AMQP\x01\x01\x00\x09"  # 0-9, which Perl's clients send and RabbitMQ takes

METHOD: Final = 1
HEADER: Final = 2
BODY: Final = 3
HEARTBEAT: Final = 8
FRAME_END: Final = 0xCE

PREFIX_SIZE: Final = 7  # type, channel and payload size
OVERHEAD: Final = 8
MIN_FRAME_MAX: Final = 4096
_CRUMB: Final = 1024  # smaller pieces are joined as they come, since each costs an object
_WORTH_SPLITTING: Final = 16 * 1024
HEARTBEAT_FRAME: Final = b"\x08\x00\x00\x00\x00\x00\x00\xce"


def begin_frame(out: BytesWriter, kind: i64, channel: i64, size: i64) -> None:
    out.append(u8(kind))
    write_i16_be(out, i16(channel if channel < 0x8000 else channel - 0x10000))
    write_i32_be(out, i32(size))


def write_frame(out: BytesWriter, kind: i64, channel: i64, payload: bytes) -> None:
    begin_frame(out, kind, channel, len(payload))
    out.write(payload)
    out.append(FRAME_END)


def _check_end(data: bytes, at: i64) -> None:
    if data[at] != FRAME_END:
        raise FrameError(f"invalid frame end marker {data[at]}")


@mypyc_attr(allow_interpreted_subclasses=True)
class FrameSink:
    def on_frame(self, kind: i64, channel: i64, data: bytes, start: i64, end: i64) -> bool:
        """Handles the payload `data[start:end]`. False asks for no more frames just now."""
        raise NotImplementedError


@final
class FrameReader:
    """Hands each complete frame to a sink, in place, and keeps the start of an incomplete one.

    A large body frame is not put together first, which would copy it twice. The sink gets what has
    come as one body frame, and the rest as another.
    """

    def __init__(self, max_payload: i64) -> None:
        self.max_payload = max_payload
        self._pieces: list[bytes] = []
        self._missing: i64 = 0  # bytes that the pieces need before they are worth a look
        self._rest_of_body: i64 = 0
        self._body_channel: i64 = 0

    def feed(self, data: bytes, sink: FrameSink) -> bytes:
        """Returns the bytes that the sink did not want yet; feed those again before any others."""
        at: i64 = 0
        if self._rest_of_body and data:
            rest, self._rest_of_body = self._rest_of_body, 0
            if rest >= len(data):
                prefix = BytesWriter()
                begin_frame(prefix, BODY, self._body_channel, rest)
                data = prefix.getvalue() + data
            else:
                _check_end(data, rest)
                at = rest + 1
                if not sink.on_frame(BODY, self._body_channel, data, 0, rest):
                    return data[at:]
        while self._missing:
            piece = data[at : at + self._missing]
            if len(self._pieces[-1]) + len(piece) < _CRUMB:
                self._pieces[-1] += piece
            else:
                self._pieces.append(piece)
            self._missing -= len(piece)
            at += len(piece)
            if self._missing:
                return b""
            joined = b"".join(self._pieces)
            self._pieces.clear()
            if self._split(joined, 0, sink) >= 0:
                return data[at:]
        stopped_at = self._split(data, at, sink)
        return b"" if stopped_at < 0 else data[stopped_at:]

    def _split(self, data: bytes, at: i64, sink: FrameSink) -> i64:
        """Returns where the sink stopped it, or -1 if it took everything."""
        length: i64 = len(data)
        while length - at >= PREFIX_SIZE:
            size = long_at(data, at + 3)
            if size > self.max_payload:
                raise FrameError(f"frame too large: {size} bytes, the limit is {self.max_payload}")
            end = at + PREFIX_SIZE + size
            if end >= length:
                if data[at] == BODY and length - at > _WORTH_SPLITTING and end > length:
                    self._rest_of_body, self._body_channel = end - length, short_at(data, at + 1)
                    sink.on_frame(BODY, self._body_channel, data, at + PREFIX_SIZE, length)
                    return -1
                self._keep(data[at:], end + 1 - length)
                return -1
            _check_end(data, end)
            if not sink.on_frame(data[at], short_at(data, at + 1), data, at + PREFIX_SIZE, end):
                return end + 1
            at = end + 1
        if at < length:
            self._keep(data[at:], at + PREFIX_SIZE - length)
        return -1

    def kept_for(self, channel: i64) -> i64:
        """The bytes of the incomplete frame, if that is part of a body on the channel."""
        start = self._pieces[0] if self._pieces else b""
        if len(start) < PREFIX_SIZE or start[0] != BODY or short_at(start, 1) != channel:
            return 0
        return sum([len(piece) for piece in self._pieces])

    def _keep(self, start_of_frame: bytes, missing: i64) -> None:
        self._pieces.append(start_of_frame)
        self._missing = missing
