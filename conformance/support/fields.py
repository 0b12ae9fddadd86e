"""Field tables with their types, order and duplicates, all of which client libraries hide."""

import struct
from collections.abc import Iterable
from typing import Any, NamedTuple

FIXED_WIDTH = {
    "t": ">?",
    "b": ">b",
    "B": ">B",
    "s": ">h",
    "u": ">H",
    "I": ">i",
    "i": ">I",
    "l": ">q",
    "L": ">q",
    "f": ">f",
    "d": ">d",
    "T": ">Q",
}
INTEGER_TYPES = "bBsuIil"
HEADERS_FLAG = b"\x20\x00"
NO_PROPERTIES = b"\x00\x00"


class Field(NamedTuple):
    """A value with its type letter. A value in bytes, other than a string, is sent as it is."""

    type: str
    value: Any


def short_string(text: str | bytes) -> bytes:
    data = text.encode() if isinstance(text, str) else text
    return bytes([len(data)]) + data


def long_string(text: str | bytes) -> bytes:
    data = text.encode() if isinstance(text, str) else text
    return struct.pack(">I", len(data)) + data


def table(entries: dict | Iterable[tuple]) -> bytes:
    pairs = entries.items() if isinstance(entries, dict) else entries
    return long_string(b"".join(short_string(key) + _encode(value) for key, value in pairs))


def nested_table(depth: int) -> bytes:
    data = table({})
    for _ in range(depth - 1):
        data = table({"n": Field("F", data)})
    return data


def only_headers(encoded_table: bytes) -> bytes:
    """The encoded properties of a message that has headers and nothing else."""
    return HEADERS_FLAG + encoded_table


def read_headers(properties: bytes) -> dict[str, Field]:
    """The headers of a message that has no content type or encoding."""
    assert properties[0] & 0xE0 == HEADERS_FLAG[0], "headers are not the first property"
    return _decode(b"F" + properties[2:], 0)[0].value


def _encode(value: Any) -> bytes:
    if not isinstance(value, Field):
        types = {bool: "t", int: "l", float: "d", str: "S", list: "A", dict: "F"}
        value = Field("V", b"") if value is None else Field(types[type(value)], value)
    letter, content = value
    if letter in "Sx":
        data = long_string(content)
    elif isinstance(content, bytes):
        data = content
    elif letter == "A":
        data = long_string(b"".join(map(_encode, content)))
    elif letter == "F":
        data = table(content)
    else:
        data = struct.pack(FIXED_WIDTH[letter], content)
    return letter.encode() + data


def _decode(data: bytes, at: int) -> tuple[Field, int]:
    letter = chr(data[at])
    if layout := FIXED_WIDTH.get(letter):
        (number,) = struct.unpack_from(layout, data, at + 1)
        return Field(letter, number), at + 1 + struct.calcsize(layout)
    end = at + 5 + int.from_bytes(data[at + 1 : at + 5])
    at += 5
    if letter == "S":
        return Field(letter, data[at:end].decode()), end
    assert letter in "AF", f"no case expects a field of type {letter}"
    items = []
    while at < end:
        key = ""
        if letter == "F":
            key = data[at + 1 : at + 1 + data[at]].decode()
            at += 1 + data[at]
        item, at = _decode(data, at)
        items.append((key, item))
    return Field(letter, dict(items) if letter == "F" else [item for _, item in items]), end
