"""Copies what can be saved of a damaged journal into a new one.

Every record keeps its position, since records refer to messages by position. What cannot be
believed becomes a void batch, and a last batch deals with the consequences.
"""

import struct
import time
from collections import Counter, defaultdict
from typing import NamedTuple

from librt.strings import BytesWriter

from leveret.scheduling import NEVER
from leveret.storage import batches, records
from leveret.storage.backlog import PRIORITY_BITS
from leveret.storage.batches import HEADER_SIZE, VOID
from leveret.storage.checking import Findings, Progress
from leveret.storage.checkpoint import definitions_in, read_checkpoint
from leveret.storage.contents import Layout
from leveret.storage.page import LIVE, STORED, WRITER, sizes_of
from leveret.storage.records import word
from leveret.storage.salvage import Stretch, intact_messages, stretches
from leveret.storage.scan import MISSING

_PLACE = struct.Struct("<B7q")
_REMOVE = struct.Struct("<B3q")
_UNUSED_BACKLOGS_FROM = 1 << 32


class Report(NamedTuple):
    lost: Counter[int]  # queued messages that are known to be gone, by backlog
    homeless: int  # intact messages that no record assigns to a queue
    unreadable_bytes: int  # of records that are gone, whatever they said
    ends_early: bool  # so that there may have been any number of later records
    definitions: dict[bytes, bytes]


def repair_journal(old: Layout, findings: Findings, new: Layout, progress: Progress) -> Report:
    """`new` must have no segments."""
    first = min(findings.sizes, default=0)
    writer, ledger = _Writer(new, first), _Ledger(old, first)
    for stretch in stretches(old, findings, progress):
        ledger.follow(stretch)
        if stretch.trusted:
            writer.add(stretch.records, stretch.flags & VOID)
        else:
            writer.add_void(stretch)
    writer.add(ledger.consequences(writer.position), 0)
    writer.add(b"", 0)  # vouches for the batch before it
    writer.finish()
    missing_front = sum(gap.end - gap.start for gap in findings.gaps if gap.start < first)
    unreadable = missing_front + sum(map(len, ledger.voids)) - ledger.salvaged_bytes
    ends_early = any(
        gap.end == findings.end and gap.problem == MISSING for gap in findings.gaps[-1:]
    )
    lost = ledger.lost_by_backlog()
    return Report(lost, len(ledger.homeless), unreadable, ends_early, ledger.definitions)


class _Writer:
    """Writes a segment at a time, to spare a sync for each batch."""

    def __init__(self, layout: Layout, first: int) -> None:
        self.position = self._first = self._segment = first
        self._layout = layout
        self._batches: list[bytes] = []

    def add(self, content: bytes, flags: int) -> None:
        end = self.position + HEADER_SIZE + len(content)
        last = end - self._segment >= self._layout.segment_size
        flags |= batches.LAST_IN_SEGMENT if last else 0
        self._batches.append(
            batches.pack_batch(self._layout.log_id, self.position, self._first, flags, content)
        )
        self.position = end
        if last:
            self._write(last=True)

    def add_void(self, stretch: Stretch) -> None:
        """What is left of its bytes stays, as it may hold messages. Zeros replace the rest."""
        content, end = stretch.records, stretch.position + stretch.size
        while self.position < end:
            left = end - self.position - HEADER_SIZE
            length = max(len(content), self._layout.segment_size)
            self.add(content.ljust(left if left < length + HEADER_SIZE else length, b"\0"), VOID)
            content = b""

    def _write(self, *, last: bool) -> None:
        self._layout.journal.append(self._segment, 0, [b"".join(self._batches)], last=last)
        self._segment, self._batches = self.position, []

    def finish(self) -> None:
        self._write(last=False)
        self._layout.journal.close()


class _Ledger:
    """Follows the records, and remembers only what the damage touches."""

    def __init__(self, old: Layout, first: int) -> None:
        self.voids: list[range] = []
        self.homeless: dict[int, int] = {}  # the sizes of a message, by its location
        self.salvaged_bytes = 0
        self.definitions: dict[bytes, bytes] = {}
        self._first = first
        self._salvaged: set[int] = set()
        self._spoiled: set[int] = set()
        self._lost: defaultdict[int, set[int]] = defaultdict(set)  # sequence numbers, by lane
        saved = read_checkpoint(old)
        # The checkpoint has a second copy of each, in case the journal's does not turn up.
        self._unseen = dict(definitions_in(saved)) if saved is not None else {}

    def follow(self, stretch: Stretch) -> None:
        base = stretch.position + HEADER_SIZE
        if not stretch.trusted:
            self.voids.append(range(stretch.position, stretch.position + stretch.size))
            for location, message in intact_messages(stretch):
                self._salvaged.add(location)
                self.homeless[location] = sizes_of(message)
                self.salvaged_bytes += records.MESSAGE_OVERHEAD + message.size()
        elif not stretch.flags & VOID:
            self._spoiled.update(stretch.spoiled)
            at = 0
            while at < len(stretch.records):
                self._apply(stretch.records, at, base + at)
                at += records.record_size(stretch.records, at)

    def _apply(self, data: bytes, at: int, position: int) -> None:
        kind = data[at]
        if kind == records.PLACE:
            self._place(word(data, at, 0), word(data, at, 1), word(data, at, 2))
        elif kind == records.REMOVE and (lost := self._lost.get(word(data, at, 0))):
            gone = range(word(data, at, 1), word(data, at, 1) + word(data, at, 2))
            lost.difference_update(
                gone if len(gone) < len(lost) else [s for s in lost if s in gone]
            )
        elif kind == records.DROP:
            for lane in [lane for lane in self._lost if lane >> PRIORITY_BITS == word(data, at, 0)]:
                del self._lost[lane]
        elif kind == records.DEFINE:
            key, value = records.read_definition(data, at)
            self.definitions.pop(key, None)
            if value:
                self.definitions[key] = value
            if key in self._unseen and position >= self._unseen[key].location:
                del self._unseen[key]

    def _place(self, lane: int, sequence: int, location: int) -> None:
        self.homeless.pop(location, None)
        if location in self._spoiled or (
            self._is_void(location) and location not in self._salvaged
        ):
            self._lost[lane].add(sequence)
        elif lane in self._lost:
            self._lost[lane].discard(sequence)

    def _is_void(self, location: int) -> bool:
        return location < self._first or any(location in void for void in self.voids)

    def lost_by_backlog(self) -> Counter[int]:
        return Counter(lane >> PRIORITY_BITS for lane, lost in self._lost.items() for _ in lost)

    def consequences(self, position: int) -> bytes:
        """Records that remove what is lost, and that give what was found a place."""
        out = BytesWriter()
        for lane, lost in self._lost.items():
            for sequence in sorted(lost):
                out.write(_REMOVE.pack(records.REMOVE, lane, sequence, 1))
        lane, now = (_UNUSED_BACKLOGS_FROM + position) << PRIORITY_BITS, int(time.time() * 1000)
        for sequence, (location, sizes) in enumerate(self.homeless.items()):
            slot = location, sizes, now, NEVER, LIVE | STORED | WRITER
            out.write(_PLACE.pack(records.PLACE, lane, sequence, *slot))
        for key, definition in self._unseen.items():
            records.write_definition(out, key, definition.value)
            self.definitions[key] = definition.value
        return out.getvalue()
