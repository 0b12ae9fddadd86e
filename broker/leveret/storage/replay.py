"""Applies journal records to a store's contents."""

from mypy_extensions import i64

from leveret.scheduling import NEXT_TURN, UNTIL_WOKEN, Steps, Task
from leveret.storage import records
from leveret.storage.backlog import PRIORITY_BITS, PRIORITY_MASK
from leveret.storage.contents import Contents
from leveret.storage.errors import Damage
from leveret.storage.page import LIVE
from leveret.storage.records import word


def replay(contents: Contents, data: bytes, at: int, end: int, segment: int, task: Task) -> Steps:
    """For a Job: applies the records in `data[at:end]`, where `data` starts at `segment`."""
    while (at := _apply_some(contents, data, at, end, segment, task)) < end:
        yield UNTIL_WOKEN if contents.scheduler.budget > 0 else NEXT_TURN
    if contents.index.is_congested():
        yield from contents.index.flush(task)


def _apply_some(contents: Contents, data: bytes, at: i64, end: i64, base: i64, task: Task) -> i64:
    """Returns how far it got before a page was not in memory, or the turn was over."""
    while at < end and contents.scheduler.spend(1):
        kind, size = data[at], records.checked_size(data, at, end)
        if not size or (kind == records.PLACE and not word(data, at, 6) & LIVE):
            raise Damage(contents.journal.segments.describe(base), f"bad record at byte {at}")
        if kind == records.PLACE and not _place(contents, data, at, task):
            break
        if kind == records.REMOVE and not _remove(contents, data, at, task):
            break
        if kind == records.DROP:
            contents.forget_backlog(word(data, at, 0))
        elif kind == records.DEFINE:
            key, value = records.read_definition(data, at)
            contents.definitions.apply(key, value, base + at)
        at += size
    return at


def _place(contents: Contents, data: bytes, at: i64, task: Task) -> bool:
    lane_id, sequence = word(data, at, 0), word(data, at, 1)
    backlog = contents.backlog(lane_id >> PRIORITY_BITS)
    lane = backlog.lane(lane_id & PRIORITY_MASK, sequence)
    page = lane.tail
    if lane.page_end(page.first) != lane.page_end(sequence):
        index = lane.index_of(sequence)
        page = lane.pages[min(index, len(lane.pages) - 1)]
        if lane.page_end(page.first) != lane.page_end(sequence):
            page = backlog.add_page(lane, sequence)
    if not contents.pager.load(page, task):
        return False
    location, sizes, ready_at = word(data, at, 2), word(data, at, 3), word(data, at, 4)
    page.put(sequence, location, sizes, ready_at, word(data, at, 5), word(data, at, 6))
    return True


def _remove(contents: Contents, data: bytes, at: i64, task: Task) -> bool:
    lane_id, start = word(data, at, 0), word(data, at, 1)
    end = start + word(data, at, 2)
    backlog = contents.backlogs.get(lane_id >> PRIORITY_BITS)
    if backlog is None:
        return True
    lane = backlog.lane(lane_id & PRIORITY_MASK, start)
    for page in lane.pages[lane.index_of(start) : lane.index_of(end - 1) + 1]:
        low, high = max(start - page.first, 0), min(end - page.first, page.length)
        if high - low == page.length:
            backlog.discard(page)
        elif low < high:
            if not contents.pager.load(page, task):
                return False
            for slot in range(low, high):
                page.clear(slot)
            backlog.tidy(page)
    return True
