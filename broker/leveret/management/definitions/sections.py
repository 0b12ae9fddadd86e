"""Cuts a JSON object of long lists into their items, a few at a time.

A parser would take it in one go, at 2 ms for each megabyte.
"""

import json
import re
from collections.abc import Iterator

import msgspec

from leveret.management.pacing import paced_list

_SPACE = re.compile(r"[ \t\r\n]*")
_DECODER = json.JSONDecoder()


async def sections_of(text: str) -> dict[str, list[str] | str]:
    """Each member as text; or if it is a list, each of its items. Raises ValueError."""
    reader, sections = _Reader(text), dict[str, list[str] | str]()
    await paced_list(reader.read_into(sections))
    return sections


class _Reader:
    def __init__(self, text: str) -> None:
        self._text = text
        self._at = 0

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
        start, self._at = self._at, _DECODER.raw_decode(self._text, self._at)[1]
        return self._text[start : self._at]

    def _peek(self) -> str:
        """The next character that is not white space, or nothing at the end."""
        if space := _SPACE.match(self._text, self._at):
            self._at = space.end()
        return self._text[self._at : self._at + 1]

    def _expect(self, mark: str, wording: str = "") -> None:
        if self._peek() != mark:
            raise self._complaint(f"Expecting {wording or repr(mark)}")
        self._at += 1

    def _complaint(self, problem: str) -> json.JSONDecodeError:
        return json.JSONDecodeError(problem, self._text, self._at)
