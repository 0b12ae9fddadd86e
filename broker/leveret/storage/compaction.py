"""Keeps each log's size in proportion to what is live in it.

Segments leave a log oldest first, so a removal always outlives the records that it cancels. What
is still live in the oldest segment is appended again, once garbage outweighs live data; each byte
copied therefore frees about one.
"""

from typing import Final, NamedTuple, final

from mypy_extensions import i64

from leveret.scheduling import NEVER, NEXT_TURN, UNTIL_WOKEN, Steps, Task
from leveret.storage.batches import HEADER_SIZE
from leveret.storage.checkpoint import take_checkpoint
from leveret.storage.contents import Contents
from leveret.storage.log import Log
from leveret.storage.page import REDELIVERED, STORED, WRITER, Page
from leveret.storage.pager import PAGE_WORK, ReadAhead

_SHARED_FROM: Final = 128  # a smaller record costs more to keep track of than to write twice
# The headers of the batches in which a page is copied. Taken for garbage, they could keep
# compaction going for ever.
_PAGE_OVERHEAD: Final = 4 * HEADER_SIZE


class Space(NamedTuple):
    """The disk, as last seen."""

    free: int = NEVER
    is_short: bool = False


class Compactor:
    def __init__(self, contents: Contents, log: Log) -> None:
        self.contents = contents
        self.log = log
        self.progressed = False
        self._oldest = self._live = 0

    def oldest_in(self, page: Page) -> i64:
        """A lower bound for the positions in this log that the page refers to."""
        raise NotImplementedError

    def bytes_in(self, page: Page) -> i64:
        raise NotImplementedError

    def move(self, page: Page, boundary: i64, task: Task) -> bool:
        """Moves what a resident page has before the boundary. False if it must be called again."""
        raise NotImplementedError

    def use_outside_pages(self) -> tuple[int, int]:
        """The oldest position in use, and the bytes in use."""
        return NEVER, 0

    def _survey(self) -> Steps:
        """The store changes meanwhile, so its findings only guide the choice of a boundary."""
        self._oldest, self._live = self.use_outside_pages()
        for page in self.contents.pages():
            if self.oldest_in(page) != NEVER:
                self._oldest = min(self._oldest, self.oldest_in(page))
                self._live += self.bytes_in(page) + _PAGE_OVERHEAD
            if not self.contents.scheduler.spend(1):
                yield NEXT_TURN

    def finish(self, boundary: int, task: Task) -> Steps:
        yield from self.log.drop_before(boundary, task)

    def step(self, space: Space, task: Task) -> Steps:
        """For a Job: drops the segments that are unused, or else one, if that is worthwhile."""
        if self._may_drop_any():
            yield from self._survey()
        boundary = self._choose_boundary(space) if self._may_drop_any() else 0
        self.progressed = boundary > self.log.starts[0]
        if not self.progressed:
            return
        self.log.shareable_from = max(self.log.shareable_from, boundary)
        scheduler = self.contents.scheduler
        for page in self.contents.pages():
            while self.oldest_in(page) < boundary:
                if self.contents.pager.load(page, task) and self.move(page, boundary, task):
                    break
                yield UNTIL_WOKEN if scheduler.budget > 0 else NEXT_TURN
            if self.log.is_congested():
                yield from self.log.flush(task)
            if not scheduler.spend(1):
                yield NEXT_TURN
        yield from self.finish(boundary, task)

    def _newest_segment(self) -> int:
        """The one being sealed is left alone: its successor may not exist yet."""
        return self.log.segment_of(self.log.written - 1)

    def _may_drop_any(self) -> bool:
        return self._newest_segment() != self.log.starts[0] and not self.log.pins

    def _choose_boundary(self, space: Space) -> int:
        log, live = self.log, self._live
        unused_to: int = min(log.segment_of(self._oldest), self._newest_segment())
        if unused_to > log.starts[0]:
            return unused_to
        garbage = log.size() - live - len(log.starts) * _PAGE_OVERHEAD
        tolerated = (live // 4 if space.is_short else live) + log.segment_size
        # A copy that failed for lack of room would stop the vhost, and with it the consumers.
        fits = min(live, log.starts[1] - log.starts[0]) < space.free
        return log.starts[1] if garbage > tolerated and fits else unused_to


class MessageCompactor(Compactor):
    """Moves message records, and keeps those that several slots share stored once."""

    def __init__(self, contents: Contents, log: Log) -> None:
        super().__init__(contents, log)
        self._moved: dict[int, int] = {}
        self._ahead = ReadAhead()

    def move(self, page: Page, boundary: i64, task: Task) -> bool:
        pager, journal = self.contents.pager, self.contents.journal
        pager.scheduler.spend(PAGE_WORK)
        for slot in range(page.length):
            state, old = page.state(slot) & ~WRITER, page.location(slot)
            if not state or not 0 < old < boundary or pager.log_of(page, slot) is not self.log:
                continue
            new = self._moved.get(old)
            if new is None:
                message = pager.fetch(page, slot, self._ahead, task)
                if message is None:
                    return False
                new = self.log.append_message(message)
                state |= WRITER
                if page.record_size(slot) >= _SHARED_FROM:
                    self._moved[old] = new
            if state & STORED and old < journal.last_crash:
                state |= REDELIVERED  # which its old location implied
            page.update(slot, new, page.ready_at(slot), state)
            if state & STORED:
                journal.place(page, slot)
            if not pager.scheduler.spend(2 + (page.record_size(slot) >> 10)):
                return False
        page.refresh_bounds()
        return True

    def finish(self, boundary: int, task: Task) -> Steps:
        self._moved = {}
        yield from self.log.drop_before(boundary, task)


@final
class SpillCompactor(MessageCompactor):
    def oldest_in(self, page: Page) -> i64:
        return page.oldest_spilled

    def bytes_in(self, page: Page) -> i64:
        return page.spill_bytes


@final
class JournalCompactor(MessageCompactor):
    def oldest_in(self, page: Page) -> i64:
        return page.oldest_journaled

    def bytes_in(self, page: Page) -> i64:
        return page.journal_bytes

    def use_outside_pages(self) -> tuple[int, int]:
        oldest, definitions = NEVER, self.contents.definitions
        if definitions.total_bytes > self.log.segment_size >> 6:  # fewer are simply carried along
            oldest = next(iter(definitions.entries.values())).location
        return oldest, definitions.total_bytes

    def finish(self, boundary: int, task: Task) -> Steps:
        definitions = self.contents.definitions
        for key in definitions.keys_before(boundary):
            definition = definitions.entries.get(key)
            if definition is not None:
                definitions.set(key, definition.value)
            if not self.contents.scheduler.spend(2):
                yield NEXT_TURN
        yield from MessageCompactor.finish(self, boundary, task)


@final
class IndexCompactor(Compactor):
    def oldest_in(self, page: Page) -> i64:
        return page.saved_at if page.saved_at and not page.dropped else NEVER

    def bytes_in(self, page: Page) -> i64:
        return page.saved_size

    def move(self, page: Page, boundary: i64, task: Task) -> bool:
        page.changed = True
        self.contents.pager.save(page)
        return True

    def finish(self, boundary: int, task: Task) -> Steps:
        yield from take_checkpoint(self.contents, task)  # the last one may refer to these pages
        yield from self.log.drop_before(boundary, task)
