"""A message's body. A long one stays in the parts that it was read in.

Joining them would take a second copy's worth of time and memory, all in one turn.
"""

from collections.abc import Sequence
from typing import Final, final

from mypy_extensions import i64

LONG: Final = 256 * 1024


@final
class LongBody:
    def __init__(self, parts: list[memoryview]) -> None:
        self.parts = parts
        self.size: i64 = sum([len(part) for part in parts])
        buffers = {id(part.obj): len(memoryview(part.obj)) for part in parts}
        self.slack: i64 = sum(buffers.values()) - self.size  # whatever else its views keep alive


Body = bytes | LongBody


def size_of(body: Body) -> i64:
    return len(body) if isinstance(body, bytes) else body.size


def parts_of(body: Body) -> list[memoryview]:
    return [memoryview(body)] if isinstance(body, bytes) else body.parts


def body_in(data: bytes, start: i64, end: i64) -> Body:
    if end - start >= LONG and is_worth_a_view(end - start, data):
        return LongBody([memoryview(data)[start:end]])
    return data[start:end]


def is_worth_a_view(size: i64, data: bytes) -> bool:
    """A view keeps all of the data alive."""
    return 4 * size >= len(data)


def joined(body: Body) -> bytes:
    return body if isinstance(body, bytes) else b"".join(body.parts)


def start_of(body: Body, size: int) -> bytes:
    """Its first bytes."""
    if isinstance(body, bytes):
        return body[:size]
    return b"".join(first_bytes(size, body.parts))


def first_bytes(size: int, parts: Sequence[bytes | memoryview]) -> list[bytes | memoryview]:
    """Copies none of them."""
    wanted: list[bytes | memoryview] = []
    for part in parts:
        wanted.append(memoryview(part)[:size])
        if (size := size - len(part)) <= 0:
            break
    return wanted
