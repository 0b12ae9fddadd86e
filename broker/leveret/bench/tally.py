"""What has been sent and received in a run."""

from collections import Counter
from typing import Final, final

from librt.strings import BytesWriter
from mypy_extensions import i64

from leveret.bench.histogram import Histogram

_BLOCK_BITS: Final = 14
_BLOCK_SIZE: Final = 1 << _BLOCK_BITS


@final
class Tally:
    def __init__(self) -> None:
        self.published: i64 = 0  # also the next serial number
        self.confirmed: i64 = 0  # or committed
        self.delivered: i64 = 0  # intact, to the right queue, and for the first time
        self.last_delivery_at: i64 = 0
        self.last_confirm_at: i64 = 0
        self.latency = Histogram()  # nanoseconds
        self.faults: Counter[str] = Counter()


@final
class _Block:
    def __init__(self) -> None:
        self.marks = BytesWriter()
        self.marks.write(bytes(_BLOCK_SIZE))
        self.unmarked: i64 = _BLOCK_SIZE


@final
class Seen:
    """A set of serial numbers that keeps no memory for the stretches it holds in full."""

    def __init__(self) -> None:
        self._number: i64 = 0
        self._block = _Block()
        self._blocks = {0: self._block}
        self._full: _Block | None = None

    def add(self, serial: i64) -> bool:
        """False if it was there already."""
        if serial >> _BLOCK_BITS != self._number:
            self._turn_to(serial >> _BLOCK_BITS)
        block, at = self._block, serial & (_BLOCK_SIZE - 1)
        if block.marks[at]:
            return False
        block.marks[at] = 1
        block.unmarked -= 1
        if not block.unmarked:
            self._full = self._full or block
            self._blocks[self._number] = self._full
        return True

    def _turn_to(self, number: i64) -> None:
        if number not in self._blocks:
            self._blocks[number] = _Block()
        self._number = number
        self._block = self._blocks[number]
