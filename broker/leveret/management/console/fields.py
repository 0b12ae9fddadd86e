"""What is typed into forms. Tables are typed as lines of `name = value`."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from leveret.management.forms import from_json
from leveret.wire.errors import AmqpError, PreconditionFailed

_PAIR = re.compile(r'("(?:[^"\\]|\\.)*"\s*|[^="][^=]*)=(.*)')
_MOST_NESTED = 16
_PLAIN_NAME = re.compile(r"[\w.:/-]+")


class FieldError(PreconditionFailed):
    """It is shown beside its field."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(problem)
        self.field = field


@contextlib.contextmanager
def blaming(field: str) -> Iterator[None]:
    try:
        yield
    except AmqpError as error:
        raise FieldError(field, str(error)) from None


class Fields:
    """Indexing gives a field without the spaces around it, or "" if it was not sent."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self._values = values

    def __getitem__(self, name: str) -> str:
        return self.exact(name).strip()

    def exact(self, name: str) -> str:
        return self._values.get(name, "")

    def flag(self, name: str) -> bool:
        return bool(self[name])

    def number(self, name: str) -> int | None:
        if not self[name]:
            return None
        if not re.fullmatch(r"-?[0-9]{1,18}", self[name]):
            raise FieldError(name, "expected a whole number")
        return int(self[name])

    def table(self, name: str) -> dict[str, Any]:
        with blaming(name):
            return parse_pairs(self[name])


def parse_pairs(text: str) -> dict[str, Any]:
    """A value is JSON if it can be, and text otherwise. The whole may be a JSON object instead."""
    if text.startswith("{"):
        return from_json(text, dict[str, Any])
    table = {}
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if pair := _PAIR.fullmatch(line):
            name = from_json(pair[1], str) if pair[1].startswith('"') else pair[1].strip()
            if name in table:
                raise PreconditionFailed(f"line {number} repeats '{name}'")
            table[name] = _value_of(pair[2].strip())
        elif line:
            raise PreconditionFailed(f"line {number} should look like: name = value")
    return table


def _value_of(text: str) -> Any:
    try:
        value = from_json(text, object)
    except PreconditionFailed:
        return text
    loses_digits = isinstance(value, float) and _json(value) != text  # such as version 1.10
    return text if loses_digits else value


def format_pairs(table: Mapping[str, Any]) -> str:
    """The inverse of `parse_pairs`."""
    return "\n".join(
        f"{name if _PLAIN_NAME.fullmatch(name) else _json(name)} = {format_value(value)}"
        for name, value in table.items()
    )


def format_value(value: Any) -> str:
    """Text goes without quotes, unless it would be mistaken for something else."""
    is_plain = isinstance(value, str) and value.isprintable() and value == value.strip() != ""
    return str(value) if is_plain and _value_of(value) == value else _json(value)


def format_nested(value: Any) -> str:
    """For reading only: an inner table, such as each of x-death, gets a line for each pair."""
    tables = value if isinstance(value, list) else [value]
    is_small = 0 < len(tables) <= _MOST_NESTED
    if is_small and all(isinstance(t, dict) and 0 < len(t) <= _MOST_NESTED for t in tables):
        return "\n\n".join(map(format_pairs, tables))
    return format_value(value)


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()
