"""Messages as a test sees them."""

import base64
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from leveret.management.browsing import BrowseForm
from leveret.server.setting_types import GIB
from leveret.wire.errors import AmqpError


@dataclass(frozen=True)
class QueuedMessage:
    """`properties` and `headers` have the names and values that the HTTP API gives them."""

    body: bytes
    exchange: str
    routing_key: str
    properties: dict[str, Any]
    headers: dict[str, Any]
    status: str
    redelivered: bool
    delivery_count: int


async def read_all(browse: Callable[[BrowseForm], Awaitable[Any]]) -> list[QueuedMessage]:
    found: list[QueuedMessage] = []
    start: str | None = ""
    while start is not None:
        try:
            page = await browse(BrowseForm(start=start, count=1000, truncate=GIB))
        except AmqpError as error:
            raise LookupError(str(error)) from None
        found += map(_message_of, page["items"])
        start = page["next"]
    return found


def _message_of(row: dict[str, Any]) -> QueuedMessage:
    payload, properties = row["payload"], row["properties"]
    return QueuedMessage(
        body=base64.b64decode(payload) if row["payload_encoding"] == "base64" else payload.encode(),
        exchange=row["exchange"],
        routing_key=row["routing_key"],
        headers=properties.pop("headers", {}),
        properties=properties,
        status=row["status"],
        redelivered=row["redelivered"],
        delivery_count=row["delivery_count"],
    )
