"""Answers in JSON. Some run to hundreds of megabytes, so they are made in parts, never joined."""

import asyncio
from collections.abc import Iterable, Iterator
from types import NoneType
from typing import Any

import msgspec

from leveret.management.catalog_rows import Row
from leveret.management.pacing import fill_for_a_slice
from leveret.web.responses import Response

AS_JSON = {"Content-Type": "application/json"}
_USUAL_TYPES = {str, int, float, bool, NoneType, list, dict}


async def json_array(rows: Iterable[Row]) -> list[bytes]:
    some: list[Row] = []
    remaining = iter(rows)
    has_more = fill_for_a_slice(some, remaining)
    parts = [msgspec.json.encode(some)[:-1]]
    while has_more:
        await asyncio.sleep(0)
        some.clear()
        has_more = fill_for_a_slice(some, remaining)
        if some:
            parts += [b",", msgspec.json.encode(some)[1:-1]]
    parts.append(b"]")
    return parts


async def json_object(fields: dict[str, Any]) -> list[bytes]:
    """A value that is an iterator is an array of rows. Those come last."""
    if _USUAL_TYPES.issuperset(map(type, fields.values())):
        return [msgspec.json.encode(fields)]
    arrays = {name: value for name, value in fields.items() if isinstance(value, Iterator)}
    plain = {name: value for name, value in fields.items() if name not in arrays}
    parts = [msgspec.json.encode(plain)[:-1]]
    for name, rows in arrays.items():
        parts += [b"," if plain or len(parts) > 1 else b"", msgspec.json.encode(name), b":"]
        parts += await json_array(rows)
    return [*parts, b"}"]


def json_response(value: object, status: int = 200) -> Response:
    return Response([msgspec.json.encode(value)], AS_JSON, status)
