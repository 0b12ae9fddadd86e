"""Who is making a request."""

import asyncio
import base64
import contextlib
import ipaddress
import json
from functools import lru_cache, partial
from urllib.parse import urlsplit

from aiohttp import web

from leveret.access.access import Refusal, User
from leveret.management.node import Node
from leveret.management.operator import MANAGEMENT, Operator
from leveret.management.peers import OPERATOR_HEADER
from leveret.wire.errors import LoginRefused

NODE = web.AppKey("node", Node)
DOOR = web.AppKey("door", str)  # "api", "owner", "metrics" or "peer"
OPERATOR = web.RequestKey("operator", Operator)
RELAYED_HEADERS = web.RequestKey("relayed_headers", dict[str, str])

_FORWARDING_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP", "Via")


async def operator_of(request: web.Request) -> Operator:
    request[OPERATOR] = await _identify(request)
    return request[OPERATOR]


async def _identify(request: web.Request) -> Operator:
    """By Basic authentication. The Unix socket and the metrics port need none."""
    if request.app[DOOR] == "peer":
        return Operator(request.app[NODE], json.loads(request.headers[OPERATOR_HEADER]), True)
    if request.app[DOOR] != "api":
        return Operator(request.app[NODE])
    if request.method not in ("GET", "HEAD") and has_foreign_origin(request):
        # A browser would add the password that it remembers.
        raise LoginRefused("a page from another site may not change anything here")
    scheme, _, encoded = request.headers.get("Authorization", "").partition(" ")
    credentials = b""
    with contextlib.suppress(ValueError):
        credentials = base64.b64decode(encoded) if scheme.lower() == "basic" else b""
    name, colon, password = credentials.partition(b":")
    if not colon:
        raise LoginRefused("log in with Basic authentication")
    return await log_in(request, name.decode(errors="replace"), password)


async def log_in(request: web.Request, name: str, password: bytes) -> Operator:
    node = request.app[NODE]
    outcome: asyncio.Future[User | Refusal] = asyncio.get_running_loop().create_future()
    node.scheduler.turn(
        partial(node.access.log_in, name, password, source_of(request), outcome.set_result)
    )
    verdict = outcome.result() if outcome.done() else await asyncio.shield(outcome)
    if isinstance(verdict, Refusal):
        raise LoginRefused(verdict.advice or "wrong user name or password")
    operator = Operator(node, verdict.name)
    operator.require(MANAGEMENT)
    return operator


def source_of(request: web.Request) -> str:
    """The client's address; or words, if a proxy or another site's page may be behind it."""
    if any(header in request.headers for header in _FORWARDING_HEADERS):
        return f"a proxy at {request.remote}"
    if has_foreign_origin(request):
        return f"another site's page at {request.remote}"
    if _is_dns_name(request.headers.get("Host", "")):
        return f"{request.remote}, by a DNS name"
    return request.remote or "an unknown address"


def has_foreign_origin(request: web.Request) -> bool:
    origin = request.headers.get("Origin")
    if origin is None or request.headers.get("Sec-Fetch-Site") == "same-origin":
        return False
    return origin.partition("://")[2].lower() != request.headers.get("Host", "").lower()


@lru_cache
def _is_dns_name(host: str) -> bool:
    """Whoever owns a dotted name can point it at loopback."""
    name = host
    try:
        name = urlsplit(f"//{host}").hostname or ""
        ipaddress.ip_address(name)
    except ValueError:
        return "." in name
    return False
