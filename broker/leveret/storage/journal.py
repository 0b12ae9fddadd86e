"""The log that is a vhost's only truth. Its records state outcomes, so replay decides nothing."""

from collections.abc import Callable
from typing import Final, final

from librt.strings import BytesWriter, write_i64_le
from mypy_extensions import i64, u8

from leveret.scheduling import Task, ignore
from leveret.storage import records
from leveret.storage.io import Io
from leveret.storage.log import Log
from leveret.storage.page import HELD, Page
from leveret.storage.ports import Segments

# Removals start no sync of their own for this long. It is half of the 200 ms that the docs
# promise, to leave time for the sync.
_LAZY_MS: Final = 100


@final
class Journal(Log):
    def __init__(self, io: Io, segments: Segments, log_id: bytes, segment_size: i64) -> None:
        super().__init__(io, segments, log_id, segment_size)
        self.last_change: i64 = -1  # the batch that holds the newest record
        self.changes: i64 = 0
        # True during a move that a crash may have undone, after its copies had been delivered.
        self.may_repeat = False
        self._lazy_commit = Task(self.commit)
        self._run_lane: i64 = 0
        self._run_start: i64 = 0
        self._run_end: i64 = 0

    def place(self, page: Page, slot: i64) -> None:
        """Records a slot as it now is."""
        out = self._begin(records.PLACE)
        write_i64_le(out, page.lane)
        write_i64_le(out, page.first + slot)
        write_i64_le(out, page.location(slot))
        write_i64_le(out, page.sizes(slot))
        write_i64_le(out, page.ready_at(slot))
        write_i64_le(out, page.expires_at(slot))
        write_i64_le(out, page.state(slot) & ~HELD)

    def remove(self, lane: i64, start: i64, end: i64) -> None:
        """Records that a range of sequence numbers is gone. Neighbouring ranges share a record."""
        if lane != self._run_lane or start != self._run_end or self._run_start == self._run_end:
            self._end_run()
            self._run_lane, self._run_start = lane, start
        self._run_end = end
        self._changed()

    def _end_run(self) -> None:
        if self._run_start < self._run_end:
            out = self._begin(records.REMOVE)
            write_i64_le(out, self._run_lane)
            write_i64_le(out, self._run_start)
            write_i64_le(out, self._run_end - self._run_start)
            self._run_start = self._run_end

    def drop(self, backlog: i64) -> None:
        write_i64_le(self._begin(records.DROP), backlog)

    def define(self, key: bytes, value: bytes) -> None:
        self._changed()
        records.write_definition(self.out, key, value)

    def _begin(self, kind: i64) -> BytesWriter:
        self._changed()
        self.out.append(u8(kind))
        return self.out

    def _changed(self) -> None:
        self.make_room()
        self.changes += 1
        if self.last_change != self.batch_start:
            self.last_change = self.batch_start
            self._start_lazy_timer()

    def _start_lazy_timer(self) -> None:
        self.io.scheduler.by_real_time(self.io.scheduler.real_now + _LAZY_MS, self._lazy_commit)

    def before_seal(self) -> None:
        self._end_run()
        self.io.scheduler.cancel_timer(self._lazy_commit)
        if self.last_change == self.batch_start:
            # If nothing else follows, an empty batch will. It vouches for this one, so that
            # damage here is not mistaken for a torn write.
            self._start_lazy_timer()


@final
class Watermark:
    """A count that is released in order, as the journal stores what each step of it stands for."""

    def __init__(self, journal: Journal, start: i64, on_release: Callable[[], None]) -> None:
        self.released = start
        self._journal = journal
        self._on_release = on_release
        self._task = Task(self.release)
        self._earlier: list[tuple[i64, i64]] = []  # (batch, count)
        self._batch: i64 = -1
        self._count = start

    def advance(self, count: i64, needs_sync: bool) -> None:
        journal = self._journal
        if needs_sync and self._batch != journal.batch_start:
            if self._count > self.released:
                self._earlier.append((self._batch, self._count))
            self._batch = journal.batch_start
            journal.is_stored(self._batch, self._task)
        elif self._batch < journal.written:
            journal.io.scheduler.soon(self._task)
        self._count = count

    def release(self) -> None:
        written = self._journal.written
        while self._earlier and self._earlier[0][0] < written:
            self.released = self._earlier.pop(0)[1]
        if self._batch < written:
            self.released = self._count
        self._on_release()

    def retire(self) -> None:
        self._task.retire()
        self._on_release = ignore
