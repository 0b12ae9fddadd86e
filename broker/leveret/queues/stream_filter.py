"""The consumer arguments that choose among a stream's messages."""

from typing import final

from leveret.queues.arguments import flag, parse_argument, text
from leveret.wire import tables
from leveret.wire.properties import Properties
from leveret.wire.tables import Table


@final
class StreamFilter:
    def __init__(self, arguments: Table, owner: str) -> None:
        self._wanted: set[bytes] | None = None
        self._takes_unlabelled = False
        if field := arguments.get("x-stream-filter"):
            self._wanted = parse_argument("x-stream-filter", field, _labels, owner)
        if field := arguments.get("x-stream-match-unfiltered"):
            self._takes_unlabelled = parse_argument("x-stream-match-unfiltered", field, flag, owner)

    def passes(self, properties: Properties) -> bool:
        if self._wanted is None:
            return True
        label = tables.as_text(properties.header(b"x-stream-filter-value") or tables.VOID)
        return self._takes_unlabelled if label is None else label in self._wanted


def _labels(field: bytes) -> set[bytes]:
    items = tables.as_array(field) if field[0] == tables.ARRAY else [field]
    return {text(item).encode() for item in items}
