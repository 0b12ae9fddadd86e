"""The x-death header, and the cycles that it reveals."""

from typing import Final, final

from leveret.wire import tables
from leveret.wire.messages import make_address
from leveret.wire.properties import Properties
from leveret.wire.tables import Table, text_field

_REJECTED: Final = text_field(b"rejected")


@final
class History:
    """A message's deaths, latest first: one entry for each queue and reason."""

    def __init__(self, headers: Table, trusted: bool) -> None:
        field = headers.get("x-death") if trusted else None
        self._entries = (
            [] if field is None else [tables.as_table(f) for f in tables.as_array(field)]
        )

    def record(
        self,
        headers: Table,
        queue: bytes,
        reason: bytes,
        exchange: bytes,
        keys: list[bytes],
        seconds: int,
        expiration: bytes,
    ) -> None:
        """Adds a death, and writes the whole history into the headers."""
        queue, reason, exchange = text_field(queue), text_field(reason), text_field(exchange)
        if not self._entries:
            headers["x-first-death-exchange"] = exchange
            headers["x-first-death-queue"] = queue
            headers["x-first-death-reason"] = reason
        headers["x-last-death-exchange"] = exchange
        headers["x-last-death-queue"] = queue
        headers["x-last-death-reason"] = reason
        entry = self._take(queue, reason)
        if entry is None:
            entry = {
                "count": tables.integer_field(1),
                "reason": reason,
                "queue": queue,
                "time": tables.timestamp_field(seconds),
                "exchange": exchange,
                "routing-keys": tables.array_field([text_field(key) for key in keys]),
            }
            if expiration:
                entry["original-expiration"] = text_field(expiration)
        else:
            entry["count"] = tables.integer_field((tables.as_integer(entry["count"]) or 0) + 1)
        self._entries.insert(0, entry)
        headers["x-death"] = tables.array_field([tables.table_field(e) for e in self._entries])

    def _take(self, queue: bytes, reason: bytes) -> Table | None:
        for index, entry in enumerate(self._entries):
            if entry["queue"] == queue and entry["reason"] == reason:
                return self._entries.pop(index)
        return None

    def would_cycle(self, queue: bytes) -> bool:
        """Whether it would be back in that queue with no consumer having rejected it since."""
        queue = text_field(queue)
        for entry in self._entries:
            if entry["reason"] == _REJECTED:
                return False
            if entry["queue"] == queue:
                return True
        return False


def last_death(properties: Properties) -> tuple[str, bytes | None] | None:
    """The queue and address in the latest entry. A client may have written it, in any shape."""
    entries = tables.as_array(properties.header(b"x-death") or tables.VOID)
    entry = tables.as_table(entries[0]) if entries else {}
    queue = tables.as_text(entry.get("queue", tables.VOID))
    if queue is None:
        return None
    exchange = tables.as_text(entry.get("exchange", tables.VOID))
    keys = tables.as_array(entry.get("routing-keys", tables.VOID))
    key = tables.as_text(keys[0]) if keys else None
    if exchange is None or key is None or max(len(exchange), len(key)) > 255:
        return queue.decode(errors="replace"), None
    return queue.decode(errors="replace"), make_address(exchange, key)
