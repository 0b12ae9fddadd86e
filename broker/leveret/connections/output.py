"""Collects a connection's outgoing frames, and writes them once at the end of a turn."""

from typing import Final, final

from librt.strings import BytesWriter
from mypy_extensions import i64
from pamqp.base import Frame

from leveret.body import parts_of
from leveret.connections.environment import Environment, Transport
from leveret.connections.waiting_line import WaitingLine
from leveret.scheduling import Task
from leveret.storage.message import Message
from leveret.wire import frames
from leveret.wire.messages import write_content_header
from leveret.wire.methods import encode_method

_COPY_LIMIT: Final = 16 * 1024  # a larger body is referred to, not copied
_WRITE_WORK: Final = 12  # any more, and turns would end before writes have filled up


@final
class Output:
    """Deliveries pause once `max_output_size` bytes wait for the client to read them.

    Replies cannot pause. When as much again is waiting in those, the output is swamped,
    and the connection stops reading until `on_drained` runs.
    """

    def __init__(self, transport: Transport, environment: Environment, on_drained: Task) -> None:
        self.max_payload: i64 = frames.MIN_FRAME_MAX - frames.OVERHEAD
        self.bytes_sent: i64 = 0
        self.waiting_consumers = WaitingLine()
        self._transport = transport
        self._scheduler = environment.scheduler
        self._alarms = environment.alarms
        self._limit: i64 = environment.limits.max_output_size
        self._on_drained = on_drained
        self._buffer = BytesWriter()
        self._chunks: list[bytes | memoryview] = []
        self._unread: i64 = 0  # in the chunks, and given to the transport since it was last clear
        self._unread_deliveries: i64 = 0
        self._unread_reported: i64 = 0  # to the alarms
        self._waiting_to_reply: list[Task] = []
        self._congested = False
        self._delivering = True
        self._open = True
        self._flush_task = Task(self.flush)

    def buffer(self) -> BytesWriter:
        """Where to write frames."""
        if not self._flush_task.queued:
            self._scheduler.spend(_WRITE_WORK)
            self._scheduler.soon(self._flush_task)
        return self._buffer

    def send(self, channel: i64, method: Frame) -> None:
        self.send_encoded(channel, encode_method(method))

    def send_encoded(self, channel: i64, method: bytes) -> None:
        frames.write_frame(self.buffer(), frames.METHOD, channel, method)

    def send_content(self, channel: i64, message: Message) -> None:
        """Follows a method frame."""
        body, size = message.body, message.body_size
        self._scheduler.spend(message.sending_work())
        write_content_header(self._buffer, channel, size, message.properties)
        if not isinstance(body, bytes) or size > self.max_payload or size > _COPY_LIMIT:
            self._refer_to(channel, parts_of(body), size)
        elif size:
            frames.write_frame(self._buffer, frames.BODY, channel, body)

    def _refer_to(self, channel: i64, parts: list[memoryview], size: i64) -> None:
        """Fills each frame, wherever the parts happen to end."""
        buffer, following = self._buffer, iter(parts)
        part = next(following)
        for start in range(0, int(size), int(self.max_payload)):
            room: i64 = min(size - start, self.max_payload)
            frames.begin_frame(buffer, frames.BODY, channel, room)
            self._chunks.append(buffer.getvalue())
            self._unread += len(buffer) + room
            while room:
                part = part or next(following)
                piece, part = part[:room], part[room:]
                self._chunks.append(piece)
                room -= len(piece)
            buffer.truncate(0)
            buffer.append(frames.FRAME_END)

    def mark_delivery(self) -> None:
        """What has been written so far does not count towards swamping."""
        self._unread_deliveries = self._unread + len(self._buffer)

    def has_room(self) -> bool:
        has_room = self._delivering and self._unread + len(self._buffer) < self._limit
        return has_room and not self._is_choked()

    def _is_choked(self) -> bool:
        if self._alarms.choked:
            self._alarms.when_unchoked(self._flush_task)
        return self._alarms.choked

    def unread(self) -> int:
        return self._transport.get_write_buffer_size() if self._congested else 0

    def is_swamped(self) -> bool:
        return self._unread + len(self._buffer) - self._unread_deliveries > self._limit

    def takes_replies(self, waiter: Task) -> bool:
        """Whether more may be written. If not, the waiter runs once the client has read."""
        if self._delivering and (self.is_swamped() or self._is_choked()):
            self._waiting_to_reply.append(waiter)
            return False
        return True

    def _wake_repliers(self) -> None:
        for waiter in self._waiting_to_reply:
            self._scheduler.later(waiter)
        self._waiting_to_reply.clear()

    def is_delivering(self) -> bool:
        return self._delivering

    def stop_deliveries(self) -> None:
        self._delivering = False
        self._wake_repliers()

    def flush(self) -> None:
        try:
            if len(self._buffer):
                self._write()
        except Exception:
            self.abort()  # frames are missing from its stream
            raise
        if self._congested:
            self._report_unread()
        else:
            self._drained()

    def _report_unread(self) -> None:
        if self._unread != self._unread_reported:
            self._alarms.note_unread(self._unread - self._unread_reported)
            self._unread_reported = self._unread

    def _write(self) -> None:
        data, chunks = self._buffer.getvalue(), self._chunks
        if len(data) > 512:
            self._buffer = BytesWriter()  # an idle connection holds no large buffer
        else:
            self._buffer.truncate(0)
        self._unread += len(data)
        self.bytes_sent += len(data)
        if chunks:
            self._chunks = []
            self.bytes_sent += sum(map(len, chunks))
            if self._open:
                self._transport.writelines([*chunks, data])
        elif self._open:
            self._transport.write(data)

    def set_congested(self, congested: bool) -> None:
        """Follows the transport's own buffer."""
        self._congested = congested
        if not congested and not self._chunks:
            self._drained()

    def _drained(self) -> None:
        if self._unread > self._limit:
            self._scheduler.later(self._on_drained)
        self._unread = self._unread_deliveries = 0
        self._report_unread()
        self._wake_repliers()
        self.waiting_consumers.wake_all()

    def close(self) -> None:
        self.flush()
        if self._open:
            self._transport.close()
        self.detach()

    def abort(self) -> None:
        self._open = self._delivering = False
        self._transport.abort()

    def detach(self) -> None:
        """Anything written from now on goes nowhere."""
        self._open = self._delivering = False
        self.set_congested(False)

    def retire(self) -> None:
        self._flush_task.retire()
