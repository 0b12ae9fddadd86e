from typing import Final, final

from mypy_extensions import i64

_STEPS: Final = 128  # buckets for each doubling, so a percentile is at most 0.8% too high


@final
class Histogram:
    """Counts every value, in constant memory."""

    def __init__(self) -> None:
        self.count: i64 = 0
        self.largest: i64 = 0
        self._buckets = [0] * (64 * _STEPS)
        self._latest: i64 = 0
        self._repeats: i64 = 0  # the messages of one burst mostly share a latency

    def record(self, value: i64) -> None:
        if value != self._latest:
            self._file_latest()
            self._latest = value
            self.largest = max(self.largest, value)
        self._repeats += 1
        self.count += 1

    def percentile(self, percent: float) -> int:
        """A value that this share of those recorded do not exceed."""
        self._file_latest()
        seen = 0
        for index, count in enumerate(self._buckets):
            seen += count
            if seen and seen * 100 >= percent * int(self.count):
                shift = max(index // _STEPS - 1, 0)
                return min(((index - shift * _STEPS + 1) << shift) - 1, int(self.largest))
        return 0

    def _file_latest(self) -> None:
        value = self._latest
        index: i64 = 0
        while value >= 2 * _STEPS:
            value >>= 1
            index += _STEPS
        self._buckets[index + value] += int(self._repeats)
        self._repeats = 0
