"""HTTP requests over a link. They are HTTP/1.0, so a body simply ends with its link."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Iterator

from leveret.cluster.links import Link
from leveret.management.peers import OPERATOR_HEADER, Reply, Request
from leveret.wire.errors import InternalError

_PIECE = 1 << 18


@contextlib.asynccontextmanager
async def exchange(link: Link, request: Request) -> AsyncIterator[Reply]:
    reader = asyncio.StreamReader(_PIECE)
    link.hand_to(asyncio.StreamReaderProtocol(reader))
    headers = {
        **request.headers,
        OPERATOR_HEADER: json.dumps(request.operator),
        "Content-Length": len(request.body),
    }
    lines = [f"{request.method} {request.target} HTTP/1.0"]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    try:
        link.transport.write("\r\n".join([*lines, "", ""]).encode(errors="surrogateescape"))
        link.transport.write(request.body)
        with _explained():
            status, *fields = (await reader.readuntil(b"\r\n\r\n")).decode().rstrip().split("\r\n")
        received = [(name, value) for name, _, value in (each.partition(": ") for each in fields)]
        yield Reply(int(status.split()[1]), received, _pieces(reader))
    finally:
        link.transport.abort()


async def _pieces(reader: asyncio.StreamReader) -> AsyncIterator[bytes]:
    with _explained():
        while piece := await reader.read(_PIECE):
            yield piece


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError, EOFError:
        raise InternalError("the node that was answering has gone. Try again") from None
