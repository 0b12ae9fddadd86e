"""An endless sequence of bytes, written in batches and dropped from the front in segments."""

from bisect import bisect_right
from collections.abc import Callable
from functools import partial
from typing import Final

from librt.strings import BytesWriter
from librt.time import time
from mypy_extensions import i64

from leveret.body import parts_of
from leveret.buckets import Buckets
from leveret.scheduling import UNTIL_WOKEN, Steps, Task, ignore
from leveret.storage import batches, records
from leveret.storage.io import Io
from leveret.storage.message import Message
from leveret.storage.ports import Brief, Chunk, Segments

_COPY_LIMIT: Final = 64 * 1024  # a larger body is written from where it lies
_BRIEF_BATCH: Final = 8 * 1024
_INLINE_READ_LIMIT: Final = 2 * 1024 * 1024
SYNC_BUCKETS: Final = (100, 250, 1000, 2500, 10**4, 25_000, 10**5, 250_000, 10**6, 2_500_000, 10**7)


class Log:
    """Appends go to the open batch while at most one other is being written.

    A batch is sealed only between tasks, so whatever one operation appends is stored whole or not
    at all. Whatever arrives during one sync shares the next.
    """

    def __init__(self, io: Io, segments: Segments, log_id: bytes, segment_size: i64) -> None:
        self.io = io
        self.segments = segments
        self.log_id = log_id
        self.segment_size = segment_size
        self.starts: list[int] = [0]  # of the segments; the last is the one being written
        self.written: i64 = 0  # everything before this position is stored
        self.batch_start: i64 = 0
        self.floor: i64 = 0
        self.last_crash: i64 = 0
        self.shareable_from: i64 = 1  # records before this are on their way out
        self.pins: i64 = 0  # while there are any, no segment is dropped
        self.after_segment: Task | None = None
        self.sync_microseconds = Buckets(SYNC_BUCKETS)
        self.out = BytesWriter()
        self._chunks: list[Chunk] = []
        self._chunks_size: i64 = 0
        self._flags: i64 = 0
        self._wanted = False
        self.holds: i64 = 0
        self._held_batch: i64 = -1
        self._waiting_for_open: list[Task] = []
        self._waiting_for_sealed: list[Task] = []
        self._seal_task = Task(self._seal)

    def resume(self, starts: list[int], position: i64) -> None:
        self.starts = starts
        self.written = self.batch_start = position
        self.shareable_from = position + 1
        self.floor = starts[0]

    def end(self) -> i64:
        """The position of the next record."""
        return self.batch_start + batches.HEADER_SIZE + self._chunks_size + len(self.out)

    def size(self) -> int:
        """Of what is stored, whether or not it is still of use."""
        return int(self.written) - self.starts[0]

    def is_congested(self) -> bool:
        """Whether writers should wait, because the disk is not keeping up."""
        return self._chunks_size + len(self.out) > self.segment_size >> 2

    def append_message(self, message: Message) -> i64:
        self.make_room()
        location = self.end()
        records.write_message_head(self.out, message, location)
        body = message.body
        if isinstance(body, bytes) and len(body) <= _COPY_LIMIT:
            self.out.write(body)
        else:
            self._cut_chunk()
            self._chunks += parts_of(body)
            self._chunks_size += message.body_size
        self.commit()
        return location

    def make_room(self) -> None:
        """Keeps `out` short, since it is copied in one go."""
        if len(self.out) > self.segment_size >> 4:
            self._cut_chunk()

    def _cut_chunk(self) -> None:
        self._chunks.append(self.out.getvalue())
        self._chunks_size += len(self.out)
        self.out.truncate(0)

    def commit(self) -> None:
        """Has the open batch written as soon as the one before it is."""
        if not self._wanted:
            self._wanted = True
            self.io.scheduler.soon(self._seal_task)

    def is_stored(self, position: i64, waiter: Task) -> bool:
        """Whether the byte at `position` is. If not, the waiter runs when it is."""
        if position < self.written:
            return True
        if position < self.batch_start:
            self._waiting_for_sealed.append(waiter)
        else:
            self._waiting_for_open.append(waiter)
            self.commit()
        return False

    def flush(self, task: Task, flags: i64 = 0) -> Steps:
        """For a Job: writes the open batch, even an empty one."""
        position: int = self.batch_start
        self._flags |= flags
        while not self.is_stored(position, task):
            yield UNTIL_WOKEN

    def hold(self, waiter: Task) -> bool:
        """Keeps the batch open until `release`, for a change that takes several turns.

        A batch is held at most once. If this one has been, the waiter runs when it may try again.
        """
        if self._held_batch == self.batch_start:
            return self.is_stored(self.batch_start, waiter)
        self.hold_now()
        return True

    def hold_now(self) -> i64:
        """For a change that cannot wait. Returns the batch: hold no more until it is stored."""
        self.holds += 1
        self._held_batch = self.batch_start
        return self._held_batch

    def release(self) -> None:
        self.holds -= 1
        self.io.scheduler.soon(self._seal_task)

    def before_seal(self) -> None:
        """A subclass's last chance to add to the batch."""

    def _seal(self) -> None:
        if not self._wanted or self.holds or self.written < self.batch_start:
            return
        self.before_seal()
        position, segment, flags = self.batch_start, self.starts[-1], self._flags
        self.batch_start = self.end()
        if self.batch_start - segment >= self.segment_size:
            flags |= batches.LAST_IN_SEGMENT
            self.starts.append(self.batch_start)
        self._cut_chunk()
        chunks = self._chunks
        self._chunks, self._chunks_size, self._flags, self._wanted = [], 0, 0, False
        self._waiting_for_sealed, self._waiting_for_open = self._waiting_for_open, []
        # Opening a file may wait for a descriptor, and lengthening one for the whole file system.
        is_small = self.batch_start - position <= _BRIEF_BATCH and not flags
        brief = is_small and self.segments.is_quick_to(segment, self.batch_start - segment)
        job = (Brief if brief else partial)(
            self._write, segment, position, self.floor, flags, chunks
        )
        self.io.run(job, self._written)

    def _write(self, segment: int, at: int, floor: int, flags: int, chunks: list[Chunk]) -> None:
        header = batches.header_for(self.log_id, at, floor, self.last_crash, flags, chunks)
        last = bool(flags & batches.LAST_IN_SEGMENT)
        started = time()  # a native call, unlike the steady clock
        self.segments.append(segment, at - segment, [header, *chunks], last)
        chunks.clear()
        self.sync_microseconds.count(max(int((time() - started) * 1e6), 0))

    def _written(self, _: object) -> None:
        scheduler = self.io.scheduler
        # With the first batch of a segment stored, the segments before it may be dropped.
        if self.written == self.starts[-1] and self.after_segment is not None:
            scheduler.soon(self.after_segment)
        self.written = self.batch_start
        if self._wanted:
            scheduler.soon(self._seal_task)
        for task in self._waiting_for_sealed:
            scheduler.soon(task)
        self._waiting_for_sealed = []

    def segment_of(self, position: i64) -> i64:
        return self.starts[max(bisect_right(self.starts, position) - 1, 0)]

    def readable_end(self, position: i64) -> i64:
        """How far a single read from `position` can reach."""
        following = bisect_right(self.starts, position)
        if following == len(self.starts):
            return self.written
        return min(self.written, self.starts[following])

    def read_cached(self, position: i64, size: i64) -> bytes | None:
        segment = self.segment_of(position)
        if size > _INLINE_READ_LIMIT or position < segment:
            return None
        return self.segments.read_cached(segment, position - segment, size)

    def uncache(self, start: i64, end: i64) -> None:
        """Tells the system that it need not keep these bytes in memory."""
        start, end = max(start, self.starts[0]), min(end, self.written)
        while start < end:
            segment, stop = self.segment_of(start), min(end, self.readable_end(start))
            job = partial(self.segments.uncache, segment, start - segment, stop - start)
            self.io.run(job, ignore)
            start = stop

    def reader(self, position: i64, size: i64) -> Callable[[], bytes]:
        """A blocking read, for a worker."""
        segment = self.segment_of(position)
        if position < segment:
            return bytes
        return partial(self.segments.read, segment, position - segment, size)

    def describe(self, position: i64) -> str:
        return self.segments.describe(self.segment_of(position))

    def drop_before(self, boundary: int, task: Task) -> Steps:
        """For a Job: drops old segments, once all that made them obsolete is stored."""
        self.floor = boundary
        yield from self.flush(task)
        while self.starts[0] < boundary and not self.pins:
            # Or it would be the loop, in closing a reader, that waits for the space to be freed.
            self.segments.close_readers()
            yield from self.io.wait_for(partial(self.segments.drop, self.starts.pop(0)), task, [])
