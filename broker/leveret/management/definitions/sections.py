"""Cuts a JSON object of long lists into their items, a few at a time.

A parser would take it in one go, at 2 ms for each megabyte. Even its text is never held whole.
"""

import json
import re
from collections.abc import Iterator
from typing import TextIO

import msgspec

from leveret.management.pacing import paced_list

_SPACE = re.compile(r"[ \t\r\n]*")
_DECODER = json.JSONDecoder()
_PIECE = 256 * 1024
_LONGEST_TOKEN = len(r"\ud83d\udc30")
_CUT_NUMBER = re.compile(r"[.eE+-]*\Z")


async def sections_of(file: TextIO) -> dict[str, list[str] | str]:
    """Each member as text; or if it is a list, each of its items. Raises ValueError."""
    reader, sections = _Reader(file), dict[str, list[str] | str]()
    await paced_list(reader.read_into(sections))
    return sections


def _may_be_cut_short(error: json.JSONDecodeError) -> bool:
    return error.msg.startswith("Unterminated") or len(error.doc) - error.pos <= _LONGEST_TOKEN


class _Reader:
    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._text = ""
        self._at = 0
        self._start = (1, 1)  # the line and column at which the text begins

    def read_into(self, sections: dict[str, list[str] | str]) -> Iterator[None]:
        """Yields wherever it may be interrupted."""
        if self._peek() == "[":
            raise self._complaint("Expecting an object with lists in it, not a list")
        for _ in self._members("{", "}"):
            if self._peek() != '"':
                raise self._complaint("Expecting a name in double quotes")
            name = msgspec.json.decode(self._value(), type=str)
            self._expect(":")
            if self._peek() == "[":
                sections[name] = items = list[str]()
                for _ in self._members("[", "]"):
                    items.append(self._value())
                    yield
            else:
                sections[name] = self._value()
            yield
        if self._peek():
            raise self._complaint("Extra data")

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        """Yields in front of each, for the caller to read it."""
        self._expect(opening)
        if self._peek() != closing:
            yield
            while self._peek() == ",":
                self._at += 1
                if self._peek() == closing:
                    raise self._complaint(f"Illegal trailing comma before '{closing}'")
                yield
        self._expect(closing, f"',' or '{closing}'")

    def _value(self) -> str:
        self._peek()
        while True:
            try:
                end = _DECODER.raw_decode(self._text, self._at)[1]
            except json.JSONDecodeError as error:
                if not (_may_be_cut_short(error) and self._read_on()):
                    raise self._complaint(error.msg, error.pos) from None
            else:
                if not (_CUT_NUMBER.match(self._text, end) and self._read_on()):
                    start, self._at = self._at, end
                    return self._text[start:end]

    def _peek(self) -> str:
        """The next character that is not white space, or nothing at the end."""
        while True:
            if space := _SPACE.match(self._text, self._at):
                self._at = space.end()
            if self._at < len(self._text) or not self._read_on():
                return self._text[self._at : self._at + 1]

    def _read_on(self) -> bool:
        """Whether there was more. What is left doubles, so a long value takes few attempts."""
        if more := self._file.read(max(_PIECE, len(self._text) - self._at)):
            self._start = self._place_of(self._at)
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _expect(self, mark: str, wording: str = "") -> None:
        if self._peek() != mark:
            raise self._complaint(f"Expecting {wording or repr(mark)}")
        self._at += 1

    def _complaint(self, problem: str, at: int | None = None) -> ValueError:
        line, column = self._place_of(self._at if at is None else at)
        return ValueError(f"{problem}: line {line} column {column}")

    def _place_of(self, at: int) -> tuple[int, int]:
        line, column = self._start
        if breaks := self._text.count("\n", 0, at):
            return line + breaks, at - self._text.rindex("\n", 0, at)
        return line, column + at
