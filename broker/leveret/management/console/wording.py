"""Filters for the templates, beside those in `quantities`."""

import base64
from datetime import UTC, datetime

_BYTES_PER_LINE = 16


def short_number(value: float) -> str:
    for suffix, unit in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if value >= unit:
            return f"{value / unit:.3g}{suffix}"
    return f"{value:.3g}"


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
