"""Numbers, sizes and times as people read them. Each is a filter in the templates."""

import base64
import time
from datetime import UTC, datetime

_SIZE_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB")
_TIME_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))
_BYTES_PER_LINE = 16


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.1f}"


def short_number(value: float) -> str:
    for suffix, unit in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if value >= unit:
            return f"{value / unit:.3g}{suffix}"
    return f"{value:.3g}"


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


def moment(seconds: object) -> str:
    """A client may have put anything where a timestamp belongs."""
    if isinstance(seconds, int | float) and 0 <= seconds < 1e11:
        return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
    return str(seconds)


def sentence(text: str) -> str:
    """The broker's errors are worded as clauses."""
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?")) or ": " in text else ".")


def hex_dump(encoded: str, most: int) -> str:
    """Of the first bytes of a body in Base64."""
    data, lines = base64.b64decode(encoded)[:most], []
    for offset in range(0, len(data), _BYTES_PER_LINE):
        part = data[offset : offset + _BYTES_PER_LINE]
        text = "".join(chr(byte) if 32 <= byte < 127 else "." for byte in part)
        lines.append(f"{offset:04x}  {part.hex(' '):{3 * _BYTES_PER_LINE}} {text}")
    return "\n".join(lines)
