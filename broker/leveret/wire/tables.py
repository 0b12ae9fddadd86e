"""Field tables, kept in their wire form.

A field is its type tag followed by its payload. Decoding one to a Python value and encoding it
again would change integer widths and round floats, so fields stay bytes until a value is needed.
"""

import struct
from typing import Final

from librt.strings import (
    BytesWriter,
    read_f32_be,
    read_f64_be,
    read_i8,
    read_i16_be,
    read_i32_be,
    read_i64_be,
    write_i32_be,
    write_i64_be,
)
from mypy_extensions import i32, i64, u8

from leveret.wire.errors import FrameError
from leveret.wire.numbers import long_at, short_at

Table = dict[str, bytes]

MAX_NESTING: Final = 64
ANY_NESTING: Final = 1 << 30

TEXT: Final = 83  # S
ARRAY: Final = 65  # A
TABLE: Final = 70  # F
TIMESTAMP: Final = 84  # T
VOID: Final = b"V"
TRUE: Final = b"t\x01"
FALSE: Final = b"t\x00"

_SIZED: Final = 255  # the payload starts with its length
_UNKNOWN: Final = 254
_TYPES: Final = {
    "t": ("bool", 1),
    "b": ("byte", 1),
    "B": ("unsignedbyte", 1),
    "s": ("short", 2),
    "u": ("unsignedshort", 2),
    "I": ("signedint", 4),
    "i": ("unsignedint", 4),
    "l": ("long", 8),
    "L": ("long", 8),
    "f": ("float", 4),
    "d": ("double", 8),
    "D": ("decimal", 5),
    "T": ("timestamp", 8),
    "V": ("void", 0),
    "S": ("longstr", _SIZED),
    "x": ("binary", _SIZED),
    "A": ("array", _SIZED),
    "F": ("table", _SIZED),
}
_WIDTH_BY_TAG: Final = bytes(_TYPES.get(chr(tag), ("", _UNKNOWN))[1] for tag in range(256))


def field_end(data: bytes, at: i64, limit: i64) -> i64:
    """Where the field whose tag is at `at` ends."""
    if at < limit:
        width: i64 = _WIDTH_BY_TAG[data[at]]
        if width == _UNKNOWN:
            raise FrameError(f"cannot decode table: unknown field type {chr(data[at])!r}")
        if width == _SIZED and at + 5 <= limit:
            width = 4 + long_at(data, at + 1)
        if at + width < limit:
            return at + 1 + width
    raise FrameError("cannot decode table: a field is cut short")


def check_nested(data: bytes, at: i64, end: i64, max_nesting: i64) -> None:
    """Checks all that is inside the table or array field at `data[at:end]`, without recursion."""
    enclosing: list[tuple[i64, bool]] = [(end, data[at] == TABLE)]
    at += 5
    while enclosing:
        limit, named = enclosing[-1]
        if at == limit:
            enclosing.pop()
            continue
        if named:
            at += 1 + data[at]
        after = field_end(data, at, limit)
        if data[at] == TABLE or data[at] == ARRAY:
            if len(enclosing) >= max_nesting:
                raise FrameError(f"cannot decode table: nested more than {max_nesting} deep")
            enclosing.append((after, data[at] == TABLE))
            at += 5
        else:
            at = after


def split_table(data: bytes, at: i64, end: i64) -> Table:
    """The entries in `data[at:end]`. Of two with the same name, the first counts."""
    table: Table = {}
    while at < end:
        field_at = at + 1 + data[at]
        after = field_end(data, field_at, end)
        name = data[at + 1 : field_at].decode("utf-8", "surrogateescape")
        if name not in table:
            table[name] = data[field_at:after]
        at = after
    return table


def parse_table(entries: bytes, max_nesting: i64 = MAX_NESTING) -> Table:
    """Checks and splits a table that a client sent as an argument."""
    field = _sized(TABLE, entries)
    check_nested(field, 0, len(field), max_nesting)
    return as_table(field)


def join_table(table: Table) -> bytes:
    out = BytesWriter()
    for name, field in table.items():
        encoded = encode_name(name)
        out.append(u8(len(encoded)))
        out.write(encoded)
        out.write(field)
    return out.getvalue()


def encode_name(name: str) -> bytes:
    return name.encode("utf-8", "surrogateescape")


def type_name(field: bytes) -> str:
    return _TYPES[chr(field[0])][0]


def as_integer(field: bytes) -> int | None:
    match chr(field[0]):
        case "l" | "L":
            return read_i64_be(field, 1)
        case "I":
            return read_i32_be(field, 1)
        case "i":
            return long_at(field, 1)
        case "s":
            return read_i16_be(field, 1)
        case "u":
            return short_at(field, 1)
        case "b":
            return read_i8(field, 1)
        case "B":
            return field[1]
    return None


def as_number(field: bytes) -> float | None:
    match chr(field[0]):
        case "f":
            return read_f32_be(field, 1)
        case "d":
            return read_f64_be(field, 1)
        case "D":  # the only fraction that pika can send
            digits: int = read_i32_be(field, 2)
            return float(digits) / 10.0 ** field[1]
    number = as_integer(field)
    return None if number is None else float(number)


def as_text(field: bytes) -> bytes | None:
    return field[5:] if field[0] == TEXT else None


def as_table(field: bytes) -> Table:
    return split_table(field, 5, len(field)) if field[0] == TABLE else {}


def as_array(field: bytes) -> list[bytes]:
    items: list[bytes] = []
    at: i64 = 5
    while field[0] == ARRAY and at < len(field):
        after = field_end(field, at, len(field))
        items.append(field[at:after])
        at = after
    return items


def comparable(field: bytes) -> bytes:
    """The field in a form that is equal for equal values, however a client encodes them."""
    if field[0] == TEXT:
        return field
    match chr(field[0]):
        case "x":
            return b"S" + field[1:]
        case "t":
            return FALSE if field == FALSE else TRUE
        case "f":
            return b"d" + struct.pack(">d", read_f32_be(field, 1))
    number = as_integer(field)
    return field if number is None else integer_field(number)


def integer_field(number: i64) -> bytes:
    return _eight_bytes(108, number)


def timestamp_field(seconds: i64) -> bytes:
    return _eight_bytes(TIMESTAMP, seconds)


def text_field(text: bytes) -> bytes:
    return _sized(TEXT, text)


def array_field(fields: list[bytes]) -> bytes:
    return _sized(ARRAY, b"".join(fields))


def table_field(table: Table) -> bytes:
    return _sized(TABLE, join_table(table))


def _eight_bytes(tag: i64, number: i64) -> bytes:
    out = BytesWriter()
    out.append(u8(tag))
    write_i64_be(out, number)
    return out.getvalue()


def _sized(tag: i64, payload: bytes) -> bytes:
    out = BytesWriter()
    out.append(u8(tag))
    write_i32_be(out, i32(len(payload)))
    out.write(payload)
    return out.getvalue()
