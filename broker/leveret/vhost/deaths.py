"""The x-death header, and the cycles that it reveals."""

from collections.abc import Callable
from typing import Final, final

from leveret.wire import tables
from leveret.wire.messages import make_address
from leveret.wire.properties import Properties
from leveret.wire.tables import Table, text_field

_REJECTED: Final = text_field(b"rejected")
_DELIVERY_LIMIT: Final = text_field(b"delivery_limit")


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

    def unattended_queues(self, limit_is_default: Callable[[str], bool]) -> set[str]:
        """The queues that it has died in since a consumer last sent it away.

        Going back to one of them is a cycle. A default delivery limit counts as the consumer's
        doing, since it must never be the reason that a message is dropped.
        """
        queues: set[str] = set()
        for entry in self._entries:
            queue, reason = (tables.as_text(entry["queue"]) or b"").decode(), entry["reason"]
            if reason == _REJECTED or (reason == _DELIVERY_LIMIT and limit_is_default(queue)):
                break
            queues.add(queue)
        return queues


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
