"""The index of a backlog: a slot for each message, packed into pages that can leave memory."""

from typing import Final, final

from librt.vecs import extend, vec
from mypy_extensions import i64, mypyc_attr

from leveret.scheduling import NEVER
from leveret.storage.message import Message
from leveret.storage.records import MESSAGE_OVERHEAD, PLACE_SIZE

PAGE_BITS: Final = 11  # the usual size of a page, and the largest
PAGE_SLOTS: Final = 1 << PAGE_BITS

# The words of a slot.
_LOCATION: Final = 0  # in the journal if STORED, else in the spill; 0 while only in memory
_SIZES: Final = 1  # of the record, in the upper half; of the body, in the lower
_READY_AT: Final = 2  # when it arrived, or when its wait ends
_EXPIRES_AT: Final = 3
_STATE: Final = 4
_WORDS: Final = 5

# The state word. It is zero in an empty slot.
LIVE: Final = 1
STORED: Final = 2
WRITER: Final = 4  # of the slots that share a record, the one that its bytes are counted against
REDELIVERED: Final = 8
WAITING: Final = 16
HELD: Final = 32  # delivered and not yet settled
FATE_SHIFT: Final = 8  # one byte: why a waiting message is to leave its queue, if it is
FATE_MASK: Final = 0xFF << FATE_SHIFT
ATTEMPTS_SHIFT: Final = 16

_READINESS: Final = LIVE | WAITING | HELD
_OBJECT_OVERHEAD: Final = 240  # memory that a message takes beyond its bytes
_IDLE_SLOTS: Final = 32


@final
class Memory:
    """The bytes of all messages that pages keep in memory, each counted once."""

    def __init__(self) -> None:
        self.used: i64 = 0


@final
@mypyc_attr(acyclic=True)
class Depths:
    """The totals of several backlogs."""

    def __init__(self) -> None:
        self.held: i64 = 0
        self.ready: i64 = 0


@final
@mypyc_attr(acyclic=True)
class Tally:
    """The totals of a backlog's pages."""

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.shared = Depths()
        self.live: i64 = 0
        self.held: i64 = 0
        self.ready: i64 = 0
        self.ready_bytes: i64 = 0

    def count_towards(self, depths: Depths) -> None:
        self.shared = depths
        depths.held += self.held
        depths.ready += self.ready

    def add(self, page: Page, sign: i64) -> None:
        self.live += sign * page.live
        self.held += sign * page.held
        self.ready += sign * page.ready
        self.ready_bytes += sign * page.ready_bytes
        self.shared.held += sign * page.held
        self.shared.ready += sign * page.ready


@final
class Page:
    """The slots for sequence numbers from `first` on, never crossing a multiple of the page size.

    The counts and bounds are always in memory. The slots are there only while `resident`.
    """

    def __init__(self, tally: Tally, lane: i64, first: i64) -> None:
        self.tally = tally
        self.lane = lane
        self.first = first
        self.length: i64 = 0
        self.words = vec[i64]()
        self.messages: list[Message | None] = []
        self.resident = True
        self.is_tail = False
        self.dropped = False
        self.listed_for_bodies = False
        self.listed_for_slots = False

        self.live: i64 = 0
        self.held: i64 = 0
        self.ready: i64 = 0
        self.ready_bytes: i64 = 0
        self.stored: i64 = 0
        self.journal_bytes: i64 = 0
        self.spill_bytes: i64 = 0
        self.head_ready_at: i64 = 0  # of its first ready message, when it was last unloaded

        # Lower bounds. A removal leaves them too low until `refresh_bounds`.
        self.cursor: i64 = 0  # of the ready slots
        self.deadline: i64 = NEVER  # of the times at which a wait ends or a message expires
        self.oldest_journaled: i64 = NEVER
        self.oldest_spilled: i64 = NEVER

        # Its copy in the index. Removals alone do not call for a new one; `survivors` has a bit
        # for each slot of the copy that is still live.
        self.saved_at: i64 = 0
        self.saved_size: i64 = 0
        self.survivors = b""
        self.changed = True
        self.thinned = False

    def location(self, slot: i64) -> i64:
        return self.words[slot * _WORDS + _LOCATION]

    def sizes(self, slot: i64) -> i64:
        return self.words[slot * _WORDS + _SIZES]

    def record_size(self, slot: i64) -> i64:
        return self.sizes(slot) >> 32

    def ready_at(self, slot: i64) -> i64:
        return self.words[slot * _WORDS + _READY_AT]

    def expires_at(self, slot: i64) -> i64:
        return self.words[slot * _WORDS + _EXPIRES_AT]

    def state(self, slot: i64) -> i64:
        return self.words[slot * _WORDS + _STATE]

    def fate(self, slot: i64) -> i64:
        return (self.state(slot) & FATE_MASK) >> FATE_SHIFT

    def attempts(self, slot: i64) -> i64:
        return self.state(slot) >> ATTEMPTS_SHIFT

    def is_ready(self, slot: i64) -> bool:
        return self.state(slot) & _READINESS == LIVE

    def deadline_of(self, slot: i64) -> i64:
        state = self.state(slot)
        if state & (LIVE | HELD) != LIVE:
            return NEVER
        if state & FATE_MASK:
            return self.ready_at(slot)
        if state & WAITING:
            return min(self.ready_at(slot), self.expires_at(slot))
        return self.expires_at(slot)

    def first_ready(self) -> i64:
        """The slot of the first ready message. There must be one."""
        while not self.is_ready(self.cursor):
            self.cursor += 1
        return self.cursor

    def put(
        self, sequence: i64, location: i64, sizes: i64, ready_at: i64, expires_at: i64, state: i64
    ) -> i64:
        """Fills the slot for a sequence number, and returns it."""
        slot = self._make_slot(sequence)
        at = slot * _WORDS
        words = self.words
        words[at + _LOCATION] = location
        words[at + _SIZES] = sizes
        words[at + _READY_AT] = ready_at
        words[at + _EXPIRES_AT] = expires_at
        words[at + _STATE] = state
        self._count(slot, 1)
        self._include_in_bounds(slot)
        self.changed = True
        return slot

    def _make_slot(self, sequence: i64) -> i64:
        if sequence < self.first:
            # Only in replay, since compaction moves old messages behind newer ones.
            extra = self.first - sequence
            self.words = extend(vec[i64]([0] * int(extra * _WORDS)), self.words)
            self.messages = _no_messages(extra) + self.messages
            self.first, self.length, self.cursor = sequence, self.length + extra, 0
        slot = sequence - self.first
        if slot < self.length:
            self.clear(slot)
            return slot
        if slot >= len(self.messages):
            extra = min(2 * slot + 4, PAGE_SLOTS) - len(self.messages)
            self.words = extend(self.words, _ZEROS[: extra * _WORDS])
            self.messages += _no_messages(extra)
        self.length = slot + 1
        return slot

    def hold(self, slot: i64) -> None:
        self._count(slot, -1)
        self.words[slot * _WORDS + _STATE] |= HELD
        self._count(slot, 1)

    def update(self, slot: i64, location: i64, ready_at: i64, state: i64) -> None:
        self._count(slot, -1)
        self.words[slot * _WORDS + _LOCATION] = location
        self.words[slot * _WORDS + _READY_AT] = ready_at
        self.words[slot * _WORDS + _STATE] = state
        self._count(slot, 1)
        self._include_in_bounds(slot)
        self.changed = True

    def clear(self, slot: i64) -> None:
        if self.state(slot):
            self._count(slot, -1)
            self.words[slot * _WORDS + _STATE] = 0
            self.release_message(slot)
            self.thinned = True

    def keep_message(self, slot: i64, message: Message) -> None:
        self.messages[slot] = message
        if not message.holders:
            self.tally.memory.used += message.footprint() + _OBJECT_OVERHEAD
        message.holders += 1

    def release_message(self, slot: i64) -> None:
        message = self.messages[slot]
        if message is not None:
            self.messages[slot] = None
            message.holders -= 1
            if not message.holders:
                self.tally.memory.used -= message.footprint() + _OBJECT_OVERHEAD

    def _count(self, slot: i64, sign: i64) -> None:
        state, sizes, tally = self.state(slot), self.sizes(slot), self.tally
        self.live += sign
        tally.live += sign
        if state & HELD:
            self.held += sign
            tally.held += sign
            tally.shared.held += sign
        elif not state & WAITING:
            body_bytes = sign * (sizes & 0xFFFFFFFF)
            self.ready += sign
            tally.ready += sign
            tally.shared.ready += sign
            self.ready_bytes += body_bytes
            tally.ready_bytes += body_bytes
        record_bytes: i64 = sizes >> 32 if state & WRITER else 0
        if state & STORED:
            self.stored += sign
            self.journal_bytes += sign * (record_bytes + PLACE_SIZE)
        else:
            self.spill_bytes += sign * record_bytes

    def _include_in_bounds(self, slot: i64) -> None:
        self.cursor = min(self.cursor, slot)
        self.deadline = min(self.deadline, self.deadline_of(slot))
        if self.state(slot) & STORED:
            self.oldest_journaled = min(self.oldest_journaled, self.location(slot))
        elif self.location(slot):
            self.oldest_spilled = min(self.oldest_spilled, self.location(slot))

    def refresh_bounds(self) -> None:
        self.deadline = self.oldest_journaled = self.oldest_spilled = NEVER
        for slot in range(self.length):
            if self.state(slot):
                self._include_in_bounds(slot)

    def restart_at(self, first: i64) -> None:
        """Makes an empty page the start of what comes next."""
        self.first, self.length, self.cursor = first, 0, 0
        self.deadline = self.oldest_journaled = self.oldest_spilled = NEVER
        self.saved_at = self.saved_size = 0
        self.changed = True
        if len(self.messages) > _IDLE_SLOTS:
            self.words, self.messages = vec[i64](), []

    def trim(self) -> None:
        """Cuts off empty slots at both ends if they are most of the page. Slots are renumbered."""
        start: i64 = 0
        end = self.length
        while not self.state(start):
            start += 1
        while not self.state(end - 1):
            end -= 1
        if 2 * (end - start) < self.length:
            self.words = self.words[start * _WORDS : end * _WORDS]
            self.messages = self.messages[start:end]
            self.first, self.length, self.cursor = self.first + start, end - start, 0
            self.changed = True

    def packed(self) -> bytes:
        return memoryview(self.words)[: self.length * _WORDS].tobytes()

    def live_bitmap(self) -> bytes:
        bitmap = bytearray((self.length + 7) >> 3)
        for slot in range(self.length):
            if self.state(slot):
                bitmap[slot >> 3] |= 1 << (slot & 7)
        return bytes(bitmap)

    def unpack(self, packed: bytes) -> None:
        self.words = vec[i64](memoryview(packed).cast("q"))
        self.messages = _no_messages(self.length)
        self.resident = True
        survivors = self.survivors
        for slot in range(self.length if survivors else i64(0)):
            if not (i64(survivors[slot >> 3]) >> (slot & 7)) & 1:
                self.words[slot * _WORDS + _STATE] = 0

    def unload(self) -> None:
        if self.resident and self.ready:
            self.head_ready_at = self.ready_at(self.first_ready())
        for slot in range(self.length if self.resident else i64(0)):
            self.release_message(slot)
        self.words, self.messages, self.resident = vec[i64](), _UNLOADED, False

    def keep_only_stored(self) -> None:
        """For a page from before a restart, when nothing is held and the rest is gone."""
        self._reset_counts()
        for slot in range(self.length):
            state = self.state(slot)
            self.words[slot * _WORDS + _STATE] = state & ~HELD if state & STORED else 0
            if state & STORED:
                self._count(slot, 1)
        self.cursor = 0
        self.refresh_bounds()
        self.changed = True

    def keep_only_held(self) -> list[int]:
        """Returns the slots that are left. It is many times quicker than clearing each other."""
        self._reset_counts()
        words, held = self.words, list[int]()
        for slot in range(self.length):
            if words[slot * _WORDS + _STATE] & HELD:
                self._count(slot, 1)
                held.append(slot)
            else:
                words[slot * _WORDS + _STATE] = 0
                self.release_message(slot)
        self.thinned = True
        return held

    def _reset_counts(self) -> None:
        self.tally.add(self, -1)
        self.live = self.held = self.ready = self.ready_bytes = 0
        self.stored = self.journal_bytes = self.spill_bytes = 0


# Shared by all pages that are not resident, which never touch it.
_UNLOADED: Final[list[Message | None]] = []

_ZEROS: Final = vec[i64]([0] * (PAGE_SLOTS * _WORDS))


def sizes_of(message: Message) -> i64:
    return (MESSAGE_OVERHEAD + message.size()) << 32 | message.body_size


def _no_messages(count: i64) -> list[Message | None]:
    nothing: list[Message | None] = [None]
    return nothing * count
