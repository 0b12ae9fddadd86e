"""What a client receives. Per-message frames go to a listener, with no `await` between them."""

from collections.abc import Callable
from typing import Final, final

from librt.strings import read_i64_be
from mypy_extensions import i64, mypyc_attr

from leveret.body import Body
from leveret.wire import frames, messages
from leveret.wire.assembly import Assembly
from leveret.wire.errors import FrameError

_COMMIT_OK: Final = 90 << 16 | 21
_LARGEST_FRAME: Final = 128 << 20  # a content header cannot be split, so it may exceed frame_max


@final
class Arrival:
    """The message being received. It is reused for the next, and copies only what is asked for."""

    def __init__(self) -> None:
        self.tag: i64 = 0
        self.body: Body = b""
        self.address_in = b""
        self.address_start: i64 = 0
        self.address_end: i64 = 0
        self.properties_in = b""
        self.properties_start: i64 = 0
        self.properties_end: i64 = 0

    def address(self) -> bytes:
        return self.address_in[self.address_start : self.address_end]

    def properties(self) -> bytes:
        return self.properties_in[self.properties_start : self.properties_end]


@mypyc_attr(allow_interpreted_subclasses=True)
class Listener:
    def before_batch(self) -> None:
        """A batch is whatever one read from the socket brought."""

    def on_delivery(self, message: Arrival) -> None:
        pass

    def on_return(self, message: Arrival) -> None:
        pass

    def on_confirm(self, tag: i64, multiple: bool, accepted: bool) -> None:
        pass

    def on_commit(self) -> None:
        pass

    def after_batch(self) -> None:
        """Also called when a congested socket can be written to again."""


@final
class Inbox(frames.FrameSink):
    def __init__(self, on_method: Callable[[bytes], None]) -> None:
        self.listener = Listener()
        self._on_other_method = on_method
        self._reader = frames.FrameReader(_LARGEST_FRAME)
        self._message = Arrival()
        self._returned = False
        self._assembly = Assembly()

    def feed(self, data: bytes) -> None:
        self.listener.before_batch()
        self._reader.feed(data, self)
        self.listener.after_batch()

    def on_frame(self, kind: i64, channel: i64, data: bytes, start: i64, end: i64) -> bool:
        if kind == frames.METHOD:
            self._on_method(data, start, end)
        elif kind == frames.HEADER:
            self._on_header(data, start, end)
        elif kind == frames.BODY:
            self._on_body(data, start, end)
        elif kind != frames.HEARTBEAT:
            raise FrameError(f"unknown frame type {kind}")
        return True

    def _on_method(self, data: bytes, start: i64, end: i64) -> None:
        index = messages.method_index(data, start, end)
        if index == messages.DELIVER:
            self._begin(data, start + 5 + data[start + 4], end)
        elif index == messages.ACK or index == messages.NACK:
            tag, flags = messages.read_settlement(data, start, end)
            self.listener.on_confirm(tag, flags & 1 != 0, index == messages.ACK)
        elif index == messages.GET_OK:
            self._begin(data, start + 4, end - 4)
            self._on_other_method(data[start:end])
        elif index == messages.RETURN:
            self._returned = True
            self._note_address(data, start + 7 + data[start + 6], end)
        elif index == _COMMIT_OK:
            self.listener.on_commit()
        else:
            self._on_other_method(data[start:end])

    def _begin(self, data: bytes, tag_at: i64, address_end: i64) -> None:
        self._returned = False
        self._message.tag = read_i64_be(data, tag_at)
        self._note_address(data, tag_at + 9, address_end)

    def _note_address(self, data: bytes, start: i64, end: i64) -> None:
        message = self._message
        message.address_in = data
        message.address_start = start
        message.address_end = end

    def _on_header(self, data: bytes, start: i64, end: i64) -> None:
        size = messages.read_body_size(data, start, end)
        self._assembly.begin(size)
        message = self._message
        message.properties_in = data
        message.properties_start = start + messages.PROPERTIES_OFFSET
        message.properties_end = end
        if not size:
            self._complete(b"")

    def _on_body(self, data: bytes, start: i64, end: i64) -> None:
        if start == end:
            return
        body = self._assembly.add(data, start, end)
        if body is not None:
            self._complete(body)

    def _complete(self, body: Body) -> None:
        self._message.body = body
        if self._returned:
            self.listener.on_return(self._message)
        else:
            self.listener.on_delivery(self._message)
