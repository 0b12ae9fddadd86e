"""Counts, sizes and times as people read them, on the command line and in the console."""

import time

_SIZE_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB")
_TIME_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.1f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def unit_of_size(count: float) -> tuple[int, str]:
    """The one that suits so many bytes, and how large it is."""
    power = min(max(int(count).bit_length() - 1, 0) // 10, len(_SIZE_UNITS) - 1)
    return 1 << 10 * power, _SIZE_UNITS[power]


def size(count: float) -> str:
    scale, unit = unit_of_size(count)
    return f"{number(round(count / scale, 1 if scale > 1 else None))} {unit}"


def duration(seconds: float) -> str:
    """In its two largest units."""
    parts: list[str] = []
    left = max(int(seconds), 0)
    for unit, length in _TIME_UNITS:
        count, left = divmod(left, length)
        if count or parts:
            parts.append(f"{count} {unit}" if count else "")
    return " ".join(parts[:2]).strip() or "0 s"


def relative(milliseconds: int) -> str:
    seconds = time.time() - milliseconds / 1000
    return f"{duration(seconds)} ago" if seconds >= 0 else f"in {duration(-seconds)}"
