"""Puts a body together from its frames."""

from typing import Final, final

from mypy_extensions import i64

from leveret.body import LONG, Body, LongBody, is_worth_a_view
from leveret.wire.errors import UnexpectedFrame

_VIEW_FROM: Final = 16 * 1024  # smaller pieces are copied into runs, since each view is an object
_RUN_SIZE: Final = 128 * 1024


@final
class Assembly:
    def __init__(self) -> None:
        self._size: i64 = 0
        self._missing: i64 = 0
        self._parts: list[memoryview] = []
        self._run = bytearray()

    def begin(self, size: i64) -> None:
        self._size = self._missing = size

    def add(self, data: bytes, start: i64, end: i64) -> Body | None:
        """Takes the payload of a body frame. Returns the body if that completes it."""
        size = end - start
        self._missing -= size
        if size == self._size and not self._missing:
            return data[start:end]
        if self._missing < 0:
            raise UnexpectedFrame("content body is longer than its header said")
        self._keep(memoryview(data)[start:end], size >= _VIEW_FROM and is_worth_a_view(size, data))
        if self._missing:
            return None
        self._end_run()
        parts, self._parts = self._parts, []
        return LongBody(parts) if self._size >= LONG else b"".join(parts)

    def _keep(self, piece: memoryview, as_view: bool) -> None:
        if as_view:
            self._end_run()
            self._parts.append(piece)
        else:
            self._run += piece
            if len(self._run) >= _RUN_SIZE:
                self._end_run()

    def _end_run(self) -> None:
        if self._run:
            self._parts.append(memoryview(self._run))
            self._run = bytearray()

    def discard(self) -> None:
        self._parts, self._run = [], bytearray()
