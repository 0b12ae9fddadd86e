"""Answers in JSON. Some run to hundreds of megabytes, so they are made in parts, never joined."""

import asyncio
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from leveret.management.catalog_rows import Row
from leveret.management.pacing import fill_for_a_slice
from leveret.web.responses import Response

AS_JSON = {"Content-Type": "application/json"}


async def json_array(rows: Iterable[Row]) -> list[bytes]:
    parts, remaining, has_more = [b"["], iter(rows), True
    while has_more:
        some: list[Row] = []
        has_more = fill_for_a_slice(some, remaining)
        if some:
            parts += [b"," if len(parts) > 1 else b"", msgspec.json.encode(some)[1:-1]]
        if has_more:
            await asyncio.sleep(0)
    return [*parts, b"]"]


async def json_object(fields: Mapping[str, Any]) -> list[bytes]:
    """A value that is an iterator is an array of rows. Those come last."""
    plain = {name: value for name, value in fields.items() if not hasattr(value, "__next__")}
    parts = [msgspec.json.encode(plain).removesuffix(b"}")]
    for name in [name for name in fields if name not in plain]:
        parts += [b"," if plain or len(parts) > 1 else b"", msgspec.json.encode(name), b":"]
        parts += await json_array(fields[name])
    return [*parts, b"}"]


def json_response(value: object, status: int = 200) -> Response:
    return Response([msgspec.json.encode(value)], AS_JSON, status)
