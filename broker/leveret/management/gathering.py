"""Asks the other nodes of a cluster for their part of an answer."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Any
from urllib.parse import quote

import msgspec

from leveret.management.catalog_rows import Row
from leveret.management.operator import Operator
from leveret.management.pacing import paced_map
from leveret.management.peers import Reply, Request
from leveret.wire.errors import InternalError

Gather = Callable[[], Awaitable[list[Row]]]


def _request(operator: Operator, method: str, path: tuple[str, ...]) -> Request:
    return Request(operator.name, "/api/" + "/".join(quote(part, safe="") for part in path), method)


async def _body_of(asking: AbstractAsyncContextManager[Reply]) -> bytes:
    async with asking as reply:
        body = b"".join([piece async for piece in reply.pieces])
    size = dict(reply.headers).get("Content-Length", len(body))
    if reply.status >= 400 or len(body) != int(size):
        raise InternalError(f"another node could not answer: {body[:300].decode(errors='replace')}")
    return body


async def from_others(operator: Operator, *path: str, method: str = "GET") -> list[bytes]:
    """It fails rather than leave a node out."""
    peers, request = operator.peers, _request(operator, method, path)
    if peers is None:
        return []
    if not peers.is_in_touch():
        raise InternalError("this node has lost touch with the cluster's database")
    others = [name for name in peers.node_names() if name != operator.node.name]
    return await asyncio.gather(*(_body_of(peers.ask_node(name, request)) for name in others))


async def rows_from_others(operator: Operator, *path: str) -> list[Row]:
    bodies = await from_others(operator, *path)
    rows = [row for body in bodies for row in msgspec.json.decode(body, type=list[msgspec.Raw])]
    return await paced_map(msgspec.json.decode, rows)


def gatherer(operator: Operator, *path: str) -> Gather | None:
    return partial(rows_from_others, operator, *path) if operator.peers else None


async def from_owner(operator: Operator, vhost: str, *path: str) -> bytes:
    assert operator.node.peers is not None
    return await _body_of(operator.node.peers.ask_owner(vhost, _request(operator, "GET", path)))


def added(ours: Any, theirs: Any) -> Any:
    """Sums two sets of counters."""
    if isinstance(ours, dict):
        return {name: added(value, theirs.get(name, 0)) for name, value in ours.items()}
    return round(ours + theirs, 1)
