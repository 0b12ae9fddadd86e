"""Big-endian integers read in place, widened so that sums of them cannot wrap."""

from librt.strings import read_u16_be, read_u32_be
from mypy_extensions import i64


def short_at(data: bytes, at: i64) -> i64:
    number: int = read_u16_be(data, at)
    return number


def long_at(data: bytes, at: i64) -> i64:
    number: int = read_u32_be(data, at)
    return number
