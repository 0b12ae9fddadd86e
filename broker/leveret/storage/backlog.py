"""A queue's messages in order, wherever their bytes are."""

from typing import Final, final

from mypy_extensions import i64

from leveret.body import LONG
from leveret.scheduling import NEVER, Task
from leveret.storage.message import Message
from leveret.storage.page import (
    HELD,
    LIVE,
    REDELIVERED,
    STORED,
    WRITER,
    Page,
    Tally,
    sizes_of,
)
from leveret.storage.pager import Pager, ReadAhead

PRIORITY_BITS: Final = 8  # a lane's id is its backlog's id, then its priority
PRIORITY_MASK: Final = (1 << PRIORITY_BITS) - 1


@final
class Lane:
    """The messages of one priority, numbered in order of arrival. Only the tail may be empty."""

    def __init__(self, tail: Page, page_bits: i64) -> None:
        self.id = tail.lane
        self._last_slot: i64 = (1 << page_bits) - 1
        self.pages = [tail]
        self.tail = tail
        self.ready_from: i64 = 0  # no page before this index has a ready message
        tail.is_tail = True

    def next_sequence(self) -> i64:
        return self.tail.first + self.tail.length

    def is_piling_up(self) -> bool:
        """Whether it is long, with nobody at its head."""
        return len(self.pages) > 2 and self.pages[0].ready == self.pages[0].length

    def page_end(self, sequence: i64) -> i64:
        """The first sequence number that cannot share a page with this one."""
        return (sequence | self._last_slot) + 1

    def index_of(self, sequence: i64) -> i64:
        """The index of the page that holds the sequence number, or else of the next page."""
        low: i64 = 0
        high: i64 = len(self.pages)
        while low < high:
            middle = (low + high) >> 1
            if self.page_end(self.pages[middle].first) <= sequence:
                low = middle + 1
            else:
                high = middle
        return low

    def first_ready_page(self) -> Page | None:
        while not (page := self.pages[self.ready_from]).ready:
            if page is self.tail:
                return None
            self.ready_from += 1
        return page


@final
class Backlog:
    """Lanes, highest priority first. Every change to a stored slot goes to the journal."""

    def __init__(self, backlog_id: i64, pager: Pager) -> None:
        self.id = backlog_id
        self.pager = pager
        self.journal = pager.journal
        self.tally = Tally(pager.cache.memory)
        self.lanes: list[Lane] = []
        self.ahead = ReadAhead()

    def lane(self, priority: i64, start: i64 = 0) -> Lane:
        """The lane for a priority. A new one counts from `start`."""
        lane_id = self.id << PRIORITY_BITS | priority
        index: i64 = 0
        while index < len(self.lanes) and self.lanes[index].id > lane_id:
            index += 1
        if index == len(self.lanes) or self.lanes[index].id != lane_id:
            tail = Page(self.tally, lane_id, start)
            self.lanes.insert(index, Lane(tail, self.pager.cache.page_bits))
        return self.lanes[index]

    def pages(self) -> list[Page]:
        return [page for lane in self.lanes for page in lane.pages]

    def append(
        self, message: Message, priority: i64, stored: bool, expires_at: i64, held: bool
    ) -> Page:
        """Adds a message, which is then in the last slot of the page returned."""
        lane = self.lane(priority)
        sequence = lane.next_sequence()
        if sequence == lane.page_end(lane.tail.first):
            self._turn_page(lane, sequence)
        page = lane.tail
        state: i64 = LIVE | HELD if held else LIVE
        if self.journal.may_repeat:
            state |= REDELIVERED
        location: i64 = 0
        if stored:
            state |= STORED
            if message.journaled_at < self.journal.shareable_from:
                message.journaled_at = self.journal.append_message(message)
                state |= WRITER
            location = message.journaled_at
        now = self.pager.scheduler.now
        slot = page.put(sequence, location, sizes_of(message), now, expires_at, state)
        if stored:
            self.journal.place(page, slot)
        page.keep_message(slot, message)
        if message.body_size >= LONG:
            self.pager.cache.stretch_for(message.footprint())
        self.pager.cache.bodies_added(page, self.pager)
        return page

    def _turn_page(self, lane: Lane, sequence: i64) -> None:
        full = lane.tail
        self.add_page(lane, sequence)
        # It will not be wanted soon, and the journal has its bodies.
        if lane.is_piling_up() and not full.dropped and full.stored == full.ready == full.live:
            self.pager.cache.page_out_soon(full, self.pager)

    def leave_to_journal(self, priority: i64) -> None:
        """For a stored message just appended that nobody waits for. Freeing it later is slower."""
        lane = self.lane(priority)
        if not lane.is_piling_up():
            return
        lane.tail.release_message(lane.tail.length - 1)
        if lane.tail.length == 1 and self.tally.ready_bytes > self.pager.cache.max_pile:
            self._uncache(lane.pages[-3], lane.pages[-2])

    def _uncache(self, page: Page, following: Page) -> None:
        """Only if its messages lie close together, so that the disk reads them back quickly."""
        start, end = page.oldest_journaled, following.oldest_journaled
        if 0 < end - start < 2 * page.journal_bytes:
            self.journal.uncache(start, end)

    def add_page(self, lane: Lane, first: i64) -> Page:
        page = Page(self.tally, lane.id, first)
        index = lane.index_of(first)
        lane.pages.insert(index, page)
        lane.ready_from = min(lane.ready_from, index)
        earlier = page
        if index == len(lane.pages) - 1:
            earlier, lane.tail = lane.tail, page
            earlier.is_tail, page.is_tail = False, True
            if not earlier.live:
                self.discard(earlier)
        if earlier.resident:
            self.pager.cache.slots_unpinned(earlier, self.pager)
        return page

    def first_ready_page(self, lowest_priority: bool = False) -> Page | None:
        for lane in self.lanes[::-1] if lowest_priority else self.lanes:
            page = lane.first_ready_page()
            if page is not None:
                return page
        return None

    def ready_since(self) -> int | None:
        """The earliest time at which the head of a lane became ready."""
        times: list[int] = []
        for lane in self.lanes:
            page = lane.first_ready_page()
            if page is not None and page.resident:
                times.append(page.ready_at(page.first_ready()))
            elif page is not None and page.head_ready_at:
                times.append(page.head_ready_at)
        return min(times, default=None)

    def fetch(self, page: Page, slot: i64, waiter: Task) -> Message | None:
        return self.pager.fetch(page, slot, self.ahead, waiter)

    def is_redelivery(self, page: Page, slot: i64) -> bool:
        # Deliveries are not journaled, so after a crash any recovered message may have had one.
        return page.state(slot) & REDELIVERED != 0 or self.predates_crash(page, slot)

    def predates_crash(self, page: Page, slot: i64) -> bool:
        return page.state(slot) & STORED != 0 and page.location(slot) < self.journal.last_crash

    def change(self, page: Page, slot: i64, ready_at: i64, state: i64, durably: bool) -> None:
        """Gives a slot a new state. One that is not changed `durably` reverts in a restart."""
        had_ready = page.ready > 0
        page.update(slot, page.location(slot), ready_at, state)
        if durably and state & STORED:
            self.journal.place(page, slot)
        if page.ready and not had_ready:
            lane = self.lane(page.lane & PRIORITY_MASK)
            lane.ready_from = min(lane.ready_from, lane.index_of(page.first))
        if not page.held:
            self.pager.cache.slots_unpinned(page, self.pager)

    def remove(self, page: Page, slot: i64) -> None:
        if page.state(slot) & STORED:
            self.journal.remove(page.lane, page.first + slot, page.first + slot + 1)
        page.clear(slot)
        self.tidy(page)

    def tidy(self, page: Page) -> None:
        """Follows a removal."""
        if not page.live:
            self.discard(page)
        elif not page.held:
            self.pager.cache.slots_unpinned(page, self.pager)

    def discard(self, page: Page) -> None:
        """Forgets all that a page holds, without telling the journal."""
        if page.is_tail:
            for slot in range(page.length if page.live else i64(0)):
                page.clear(slot)
            page.restart_at(page.first + page.length)
            return
        lane = self.lane(page.lane & PRIORITY_MASK)
        index = lane.index_of(page.first)
        lane.pages.pop(index)
        if lane.ready_from > index:
            lane.ready_from -= 1
        self._drop(page)

    def _drop(self, page: Page) -> None:
        self.tally.add(page, -1)
        page.dropped = True
        page.deadline = page.oldest_journaled = page.oldest_spilled = NEVER
        self.pager.cache.forget(page)

    def purge(self) -> i64:
        """Removes all that is not held, and returns how many. It reads nothing from disk."""
        count = self.tally.live - self.tally.held
        for lane in self.lanes:
            pinned = [page for page in lane.pages if page.held or page.is_tail]
            for page in lane.pages:
                if not page.held and not page.is_tail:
                    if page.stored:
                        self.journal.remove(lane.id, page.first, page.first + page.length)
                    self._drop(page)
            lane.pages, lane.ready_from = pinned, 0
            for page in pinned:
                if page.live > page.held:
                    self._purge_around_held(page)
        return count

    def _purge_around_held(self, page: Page) -> None:
        had_stored, start = page.stored > 0, page.first
        for slot in [*page.keep_only_held(), page.length]:
            if had_stored and start < page.first + slot:
                self.journal.remove(page.lane, start, page.first + slot)
            start = page.first + slot + 1
        self.tidy(page)

    def release_memory(self) -> None:
        for page in self.pages():
            self._drop(page)
        self.lanes.clear()
