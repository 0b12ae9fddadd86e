"""A histogram for the metrics, cheap enough to count every message and every sync."""

from typing import final

from librt.vecs import vec
from mypy_extensions import i64


@final
class Buckets:
    """How many values were within each of the bounds, and then how many were larger still."""

    def __init__(self, bounds: tuple[int, ...]) -> None:
        self.counts = vec[i64]([0] * (len(bounds) + 1))
        self.total: i64 = 0
        self._bounds = vec[i64](bounds)

    def count(self, value: i64) -> None:
        bucket: i64 = 0
        while bucket < len(self._bounds) and value > self._bounds[bucket]:
            bucket += 1
        self.counts[bucket] += 1
        self.total += value
