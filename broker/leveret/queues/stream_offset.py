"""The `x-stream-offset` consumer argument."""

from typing import Final, NamedTuple

from leveret.queues.arguments import duration, parse_argument
from leveret.wire import tables
from leveret.wire.tables import Table

_NAME: Final = "x-stream-offset"


class Start(NamedTuple):
    """A consumer starts at the first message that is at or after both."""

    offset: int
    time: int = 0


def parse_start(arguments: Table, next_offset: int, now: int, owner: str) -> Start:
    def parse(field: bytes) -> Start:
        number = tables.as_integer(field)
        if number is not None:
            return Start(min(max(number, 0), next_offset))
        if field[0] == tables.TIMESTAMP:
            return Start(0, min(int.from_bytes(field[1:]) * 1000, now + 1))
        match tables.as_text(field):
            case b"first":
                return Start(0)
            case b"last":
                return Start(max(next_offset - 1, 0))
            case b"next":
                return Start(next_offset)
        try:
            return Start(0, max(now - duration(field), 0))
        except ValueError:
            raise ValueError(
                "expected first, last, next, an offset, a timestamp, or an interval such as 7D"
            ) from None

    if _NAME not in arguments:
        return Start(next_offset)
    start: Start = parse_argument(_NAME, arguments[_NAME], parse, owner)
    return start
