"""A summary of a store that spares start-up most of the journal. It is only ever a cache.

It is taken in slices while the store keeps changing. That is sound because replay starts from
where the journal stood before the first slice, and applying a record twice changes nothing.
"""

import struct
import zlib
from array import array
from collections.abc import Iterator
from functools import partial
from typing import Final, NamedTuple

from librt.strings import BytesWriter, write_i64_le
from mypy_extensions import i64

from leveret.scheduling import NEXT_TURN, UNTIL_WOKEN, Steps, Task
from leveret.storage import records
from leveret.storage.backlog import PRIORITY_BITS, PRIORITY_MASK
from leveret.storage.batches import HEADER_SIZE
from leveret.storage.contents import Contents, Layout
from leveret.storage.definitions import Definition
from leveret.storage.page import Page
from leveret.storage.pager import PAGE_WORK
from leveret.storage.ports import Folder
from leveret.storage.segments import write_whole

FILE_NAME: Final = "checkpoint"

_VERSION: Final = 1
_HEAD: Final = struct.Struct("=HH8sQQQQ")  # in native order, as the index's pages are
_PAGE: Final = 0  # a kind of record that only checkpoints have
_PAGE_WORDS: Final = 13


class Checkpoint(NamedTuple):
    replay_from: int
    covers: int  # the journal was synced this far
    index_end: int
    page_bits: int
    segments: list[int]  # of the journal
    entries: bytes


def take_checkpoint(contents: Contents, task: Task) -> Steps:
    journal, scheduler = contents.journal, contents.scheduler
    replay_from: int = journal.batch_start
    out = BytesWriter()
    for key in list(contents.definitions.entries):
        definition = contents.definitions.entries.get(key)
        if definition is not None:
            records.write_definition(out, key, definition.value)
            write_i64_le(out, definition.location)
        if not scheduler.spend(1):
            yield NEXT_TURN
    for page in contents.pages():
        if page.stored and not page.dropped:
            scheduler.spend(PAGE_WORK if page.resident else 1)
            contents.pager.save(page)
            _write_page(out, page)
        if not scheduler.spend(1):
            yield NEXT_TURN
        if contents.index.is_congested():
            yield from contents.index.flush(task)
    if contents.index.end() > contents.index.written + HEADER_SIZE:
        yield from contents.index.flush(task)
    yield from journal.flush(task)
    starts = array("q", [start for start in journal.starts if start < journal.written])
    positions = replay_from, int(journal.written), int(contents.index.written)
    page_bits: int = contents.pager.cache.page_bits
    head = _HEAD.pack(_VERSION, page_bits, journal.log_id, *positions, len(starts))
    job = partial(_write_file, contents.folder, head + starts.tobytes(), out.getvalue())
    out = BytesWriter()  # frees the buffer
    yield from contents.io.wait_for(job, task, [])
    contents.checkpointed = replay_from


def _write_file(folder: Folder, head: bytes, entries: bytes) -> None:
    crc = zlib.crc32(entries, zlib.crc32(head))
    write_whole(folder, FILE_NAME, [head, entries, crc.to_bytes(4, "little")])


def _write_page(out: BytesWriter, page: Page) -> None:
    out.append(_PAGE)
    for number in (
        page.lane,
        page.first,
        page.length,
        page.saved_at,
        page.saved_size,
        page.stored,
        page.ready,
        page.ready_bytes,
        page.journal_bytes,
        page.oldest_journaled,
        page.deadline,
        i64(page.held > 0 or page.stored < page.live),
        i64(len(page.survivors)),
    ):
        write_i64_le(out, number)
    out.write(page.survivors)


def read_checkpoint(layout: Layout) -> Checkpoint | None:
    """Blocks. None if it is missing, damaged, or not this journal's."""
    data = layout.folder.read(FILE_NAME, 0, layout.folder.sizes().get(FILE_NAME, 0))
    if (
        len(data) < _HEAD.size + 4
        or zlib.crc32(memoryview(data)[:-4]).to_bytes(4, "little") != data[-4:]
    ):
        return None
    version, page_bits, owner, replay_from, covers, index_end, count = _HEAD.unpack_from(data)
    if version != _VERSION or owner != layout.log_id:
        return None
    entries_at = _HEAD.size + 8 * count
    entries = data[entries_at:-4]
    if entries_at > len(data) - 4 or not _are_whole(entries):
        return None
    segments = array("q", data[_HEAD.size : entries_at]).tolist()
    return Checkpoint(replay_from, covers, index_end, page_bits, segments, entries)


def _are_whole(data: bytes) -> bool:
    at: i64 = 0
    end: i64 = len(data)
    while at < end and data[at] == records.DEFINE:
        size = records.checked_size(data, at, end)
        if not size:
            return False
        at += size + 8
    while at + 8 * _PAGE_WORDS < end and data[at] == _PAGE:
        survivors = records.word(data, at, 12)
        if not 0 <= survivors <= end:
            return False
        at += 1 + 8 * _PAGE_WORDS + survivors
    return at == end


def definitions_in(checkpoint: Checkpoint) -> Iterator[tuple[bytes, Definition]]:
    """They come first among its entries."""
    data, at = checkpoint.entries, 0
    while at < len(data) and data[at] != _PAGE:
        key, value = records.read_definition(data, at)
        at += records.definition_size(key, value) + 8
        yield key, Definition(value, int.from_bytes(data[at - 8 : at], "little"))


def restore_checkpoint(contents: Contents, checkpoint: Checkpoint, task: Task) -> Steps:
    data = checkpoint.entries
    to_load: list[Page] = []
    at = 0
    for key, definition in definitions_in(checkpoint):
        contents.definitions.apply(key, definition.value, definition.location)
        at += records.definition_size(key, definition.value) + 8
    while at < len(data):
        page = _read_page(contents, data, at)
        if records.word(data, at, 11):  # it had held or transient messages
            to_load.append(page)
        at += 1 + 8 * _PAGE_WORDS + len(page.survivors)
    to_load += [lane.tail for backlog in contents.backlogs.values() for lane in backlog.lanes]
    for page in to_load:
        while not contents.pager.load(page, task):
            yield UNTIL_WOKEN
        page.keep_only_stored()
        if not contents.scheduler.spend(PAGE_WORK):
            yield NEXT_TURN
    contents.checkpointed = checkpoint.replay_from


def _read_page(contents: Contents, data: bytes, at: i64) -> Page:
    lane_id, first = records.word(data, at, 0), records.word(data, at, 1)
    backlog = contents.backlog(lane_id >> PRIORITY_BITS)
    lane = backlog.lane(lane_id & PRIORITY_MASK, first)
    page = backlog.add_page(lane, first) if lane.tail.live else lane.tail
    page.unload()
    page.changed = False
    page.length = records.word(data, at, 2)
    page.saved_at = records.word(data, at, 3)
    page.saved_size = records.word(data, at, 4)
    page.live = page.stored = records.word(data, at, 5)
    page.ready = records.word(data, at, 6)
    page.ready_bytes = records.word(data, at, 7)
    page.journal_bytes = records.word(data, at, 8)
    page.oldest_journaled = records.word(data, at, 9)
    page.deadline = records.word(data, at, 10)
    survivors_at = at + 1 + 8 * _PAGE_WORDS
    page.survivors = data[survivors_at : survivors_at + records.word(data, at, 12)]
    backlog.tally.add(page, 1)
    return page
