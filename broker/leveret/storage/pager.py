"""Moves slots and bodies between memory and disk, so that memory does not follow the backlog."""

from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from leveret.body import joined
from leveret.scheduling import Scheduler, Task
from leveret.storage import records
from leveret.storage.errors import Damage, IndexDamage
from leveret.storage.journal import Journal
from leveret.storage.log import Log
from leveret.storage.message import Message
from leveret.storage.page import HELD, LIVE, PAGE_BITS, PAGE_SLOTS, STORED, WRITER, Memory, Page

_READ_AHEAD_BYTES: Final = 512 * 1024
_READ_GAP: Final = 4096  # skipping less than this is dearer than reading it
_BODIES_PER_STRETCH: Final = 8
_STRETCH_MS: Final = 1000
PAGE_WORK: Final = 128  # the budget that a pass over one page's slots takes

# A sequence number, and the location that its slot had when a read was started.
Wanted = list[tuple[i64, i64]]


@final
class Cache:
    """Bounds the bodies and pages in memory, for all stores together. The oldest leave first.

    A lane's last page, and any page with a held message, keeps its slots but not its bodies.
    A few long bodies would fill it, so it stretches for them. Once a second it shrinks back.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        max_bytes: i64 = 16 << 20,
        max_pages: i64 = 48,
        page_bits: i64 = PAGE_BITS,
        max_stretch: i64 = 0,
        max_pile: i64 = 256 << 20,
    ) -> None:
        self.page_bits = page_bits
        self.scheduler = scheduler
        self.memory = Memory()
        self.max_bytes = max_bytes
        self.max_pages = max_pages
        self.max_pile = max_pile  # what a backlog that nobody reads leaves in the system's cache
        self._max_stretch = max_stretch
        self._room = max_bytes  # with the stretch
        self._with_bodies: OrderedDict[Page, Pager] = OrderedDict()
        self._with_slots: OrderedDict[Page, Pager] = OrderedDict()
        self._unwanted: list[tuple[Page, Pager]] = []
        self._task = Task(self._shrink)
        self._relax_task = Task(self._relax)

    def stretch_for(self, size: i64) -> None:
        stretch = min(_BODIES_PER_STRETCH * size, self._max_stretch)
        self._room = max(self._room, self.max_bytes + stretch)
        self.scheduler.by_real_time(self.scheduler.real_now + _STRETCH_MS, self._relax_task)

    def _relax(self) -> None:
        self._room = self.max_bytes
        self.scheduler.soon(self._task)

    def bodies_added(self, page: Page, pager: Pager) -> None:
        if not page.listed_for_bodies:
            page.listed_for_bodies = True
            self._with_bodies[page] = pager
        if self.memory.used > self._room:
            self.scheduler.soon(self._task)

    def slots_unpinned(self, page: Page, pager: Pager) -> None:
        if not page.listed_for_slots and not page.is_tail:
            page.listed_for_slots = True
            self._with_slots[page] = pager
            if len(self._with_slots) > self.max_pages:
                self.scheduler.soon(self._task)

    def page_out_soon(self, page: Page, pager: Pager) -> None:
        self._unwanted.append((page, pager))
        self.scheduler.soon(self._task)

    def forget(self, page: Page) -> None:
        page.unload()
        if page.listed_for_bodies:
            del self._with_bodies[page]
        if page.listed_for_slots:
            del self._with_slots[page]
        page.listed_for_bodies = page.listed_for_slots = False

    def is_overfull(self) -> bool:
        too_many_pages = len(self._with_slots) > 2 * self.max_pages
        return too_many_pages or self.memory.used > self._room + self.max_bytes

    def _shrink(self) -> None:
        while self.scheduler.spend(PAGE_WORK):
            if self._unwanted:
                page, pager = self._unwanted.pop()
                pager.page_out(page)
            elif len(self._with_slots) > self.max_pages:
                page, pager = self._with_slots.popitem(last=False)
                page.listed_for_slots = False
                pager.page_out(page)
            elif self.memory.used > self._room and self._with_bodies:
                page, pager = self._with_bodies.popitem(last=False)
                page.listed_for_bodies = False
                pager.evict_bodies(page)
            else:
                return
        self.scheduler.later(self._task)


@final
@mypyc_attr(acyclic=True)
class ReadAhead:
    """How many bodies to read at once. It grows while a reader moves forward without gaps."""

    def __init__(self) -> None:
        self._count: i64 = 1
        self._expected: i64 = 0

    def count_from(self, sequence: i64) -> i64:
        sequential = 0 <= sequence - self._expected <= self._count
        self._count = min(4 * self._count, PAGE_SLOTS) if sequential else 1
        return self._count

    def stopped_at(self, sequence: i64) -> None:
        self._expected = sequence


@final
class Pager:
    """One store's way to the disk.

    A method that takes a waiter answers at once if the operating system has the bytes cached.
    Otherwise it starts a read, and the waiter runs when it is worth asking again.
    """

    def __init__(self, cache: Cache, journal: Journal, spill: Log, index: Log) -> None:
        self.cache = cache
        self.scheduler = cache.scheduler
        self.journal = journal
        self.spill = spill
        self.index = index
        self._io = journal.io
        self._reading: dict[Page, list[Task]] = {}

    def load(self, page: Page, waiter: Task) -> bool:
        """Makes the page's slots resident."""
        if page.resident:
            return True
        if self._is_reading(page, waiter) or not self.index.is_stored(page.saved_at, waiter):
            return False
        self.scheduler.spend(PAGE_WORK)
        data = self.index.read_cached(page.saved_at, page.saved_size)
        if data is None:
            job = self.index.reader(page.saved_at, page.saved_size)
            self._read(page, waiter, job, partial(self._slots_read, page, page.saved_at))
        else:
            self._slots_read(page, page.saved_at, data)
        return page.resident

    def _slots_read(self, page: Page, location: i64, data: bytes) -> None:
        if page.dropped or page.resident or page.saved_at != location:
            return
        record = records.read_message(data, 0, page.saved_size, location)
        if record is None:
            self._io.fail(IndexDamage(self.index.describe(location)))
        else:
            page.unpack(joined(record.body))
            self.cache.slots_unpinned(page, self)

    def fetch(self, page: Page, slot: i64, ahead: ReadAhead, waiter: Task) -> Message | None:
        """The message in a live slot of a resident page."""
        message = page.messages[slot]
        if message is not None:
            return message
        log = self.log_of(page, slot)
        if self._is_reading(page, waiter) or not log.is_stored(page.location(slot), waiter):
            return None
        missed: list[tuple[i64, i64, Wanted]] = []
        for start, end, wanted in self._plan_reads(page, slot, ahead):
            data = None if missed else log.read_cached(start, end - start)
            if data is None:
                missed.append((start, end, wanted))
            else:
                self._bodies_read(page, log, start, wanted, data)
        if missed:
            job = partial(_read_all, [log.reader(start, end - start) for start, end, _ in missed])
            self._read(page, waiter, job, partial(self._ranges_read, page, log, missed))
        return page.messages[slot]

    def log_of(self, page: Page, slot: i64) -> Log:
        return self.journal if page.state(slot) & STORED else self.spill

    def _plan_reads(self, page: Page, slot: i64, ahead: ReadAhead) -> list[tuple[i64, i64, Wanted]]:
        """The ranges of a log that hold the slot's message and those to be wanted after it."""
        log = self.log_of(page, slot)
        kind = page.state(slot) & (LIVE | STORED | HELD)
        stop = min(page.length, slot + ahead.count_from(page.first + slot))
        ranges: list[tuple[i64, i64, Wanted]] = []
        wanted: Wanted = []
        start = end = page.location(slot)
        reach = log.readable_end(start)
        total: i64 = 0
        while slot < stop and total < _READ_AHEAD_BYTES:
            if page.state(slot) & (LIVE | STORED | HELD) == kind and page.messages[slot] is None:
                location = page.location(slot)
                if location >= log.written:
                    break
                if wanted and not end <= location < min(end + _READ_GAP, reach):
                    ranges.append((start, end, wanted))
                    start, end, wanted = location, location, []
                    reach = log.readable_end(start)
                    total += _READ_GAP
                total += location + page.record_size(slot) - end
                end = location + page.record_size(slot)
                wanted.append((page.first + slot, location))
            slot += 1
        ranges.append((start, end, wanted))
        ahead.stopped_at(page.first + slot)
        self.scheduler.spend(total >> 10)
        return ranges

    def _ranges_read(
        self, page: Page, log: Log, ranges: list[tuple[i64, i64, Wanted]], data: list[bytes]
    ) -> None:
        for index, (start, _, wanted) in enumerate(ranges):
            self._bodies_read(page, log, start, wanted, data[index])

    def _bodies_read(self, page: Page, log: Log, start: i64, wanted: Wanted, data: bytes) -> None:
        if not page.resident:
            return
        for sequence, location in wanted:
            slot = sequence - page.first
            # While the read was under way, the message may have gone, or moved.
            if not (0 <= slot < page.length and page.state(slot)):
                continue
            if page.location(slot) != location or page.messages[slot] is not None:
                continue
            message = records.read_message(data, location - start, page.record_size(slot), location)
            if message is None:
                self._fail(log, location)
                break
            page.keep_message(slot, message)
        self.cache.bodies_added(page, self)

    def _fail(self, log: Log, location: i64) -> None:
        offset = location - log.segment_of(location)
        if log is self.journal:
            self._io.fail(Damage(log.describe(location), f"bad message at byte {offset}"))
        else:
            self._io.fail(IndexDamage(log.describe(location)))

    def _is_reading(self, page: Page, waiter: Task) -> bool:
        waiters = self._reading.get(page)
        if waiters is not None and waiter not in waiters:
            waiters.append(waiter)
        return waiters is not None or self._io.stopped

    def _read[T](
        self, page: Page, waiter: Task, job: Callable[[], T], done: Callable[[T], None]
    ) -> None:
        self._reading[page] = [waiter]
        self._io.run(job, partial(self._read_finished, page, done))

    def _read_finished[T](self, page: Page, done: Callable[[T], None], data: T) -> None:
        # Waiters are queued first, so that they run before the cache can shrink again.
        for waiter in self._reading.pop(page):
            self.scheduler.soon(waiter)
        done(data)

    def evict_bodies(self, page: Page) -> None:
        for slot in range(page.length if page.resident else i64(0)):
            message = page.messages[slot]
            if message is None:
                continue
            if not page.location(slot):
                state = page.state(slot)
                if message.spilled_at < self.spill.shareable_from:
                    message.spilled_at = self.spill.append_message(message)
                    state |= WRITER
                    self.scheduler.spend(1 + (message.size() >> 12))
                page.update(slot, message.spilled_at, page.ready_at(slot), state)
            page.release_message(slot)

    def save(self, page: Page) -> None:
        """Brings the page's copy in the index up to date."""
        if page.changed:
            record = Message(b"", b"", page.packed())
            page.saved_at = self.index.append_message(record)
            page.saved_size = records.MESSAGE_OVERHEAD + record.size()
            page.survivors = b""
        elif page.thinned:
            page.survivors = page.live_bitmap()
        page.changed = page.thinned = False

    def page_out(self, page: Page) -> None:
        """Unless it must stay, or has gone already."""
        if page.resident and not page.held and not page.is_tail:
            self.evict_bodies(page)
            page.trim()
            self.save(page)
            self.cache.forget(page)


def _read_all(readers: list[Callable[[], bytes]]) -> list[bytes]:
    return [read() for read in readers]
