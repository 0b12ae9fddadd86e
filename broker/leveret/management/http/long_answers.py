"""Answers that may run to hundreds of megabytes. They are made and sent in parts, never joined."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping
from typing import Any

import msgspec
from aiohttp import web

from leveret.management.catalog_rows import Row
from leveret.management.pacing import in_slices

_JSON = "application/json"
_WORTH_JOINING = 1 << 20


async def json_array(rows: Iterable[Row]) -> list[bytes]:
    parts: list[bytes] = []
    async for some in in_slices(rows):
        if encoded := msgspec.json.encode(list(some))[1:-1]:
            parts += [b"," if parts else b"", encoded]
    return [b"[", *parts, b"]"]


async def json_object(fields: Mapping[str, Any]) -> list[bytes]:
    """A value that is an iterator is an array of rows. Those come last."""
    plain = {name: value for name, value in fields.items() if not hasattr(value, "__next__")}
    parts = [msgspec.json.encode(plain).removesuffix(b"}")]
    for name in [name for name in fields if name not in plain]:
        parts += [b"," if plain or len(parts) > 1 else b"", msgspec.json.encode(name), b":"]
        parts += await json_array(fields[name])
    return [*parts, b"}"]


def long_response(parts: list[bytes], content_type: str = _JSON) -> web.Response:
    """Its length is stated, so that a node which relays it can tell if it was cut short."""
    size = sum(map(len, parts))
    if size < _WORTH_JOINING:
        return web.Response(body=b"".join(parts), headers={"Content-Type": content_type})
    headers = {"Content-Type": content_type, "Content-Length": str(size)}
    return web.Response(body=_one_by_one(parts[::-1]), headers=headers)


async def _one_by_one(last_first: list[bytes]) -> AsyncIterator[bytes]:
    while last_first:
        yield last_first.pop()
        await asyncio.sleep(0)
