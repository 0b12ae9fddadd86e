"""Who is making a request."""

import asyncio
import binascii
import ipaddress
import json
from functools import lru_cache, partial
from urllib.parse import urlsplit

from leveret.access.access import Refusal, User
from leveret.management.http.arrivals import Arrival
from leveret.management.operator import MANAGEMENT, Operator
from leveret.management.peers import OPERATOR_HEADER
from leveret.web.requests import Request
from leveret.wire.errors import LoginRefused

_FORWARDING_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip", "via")


async def operator_of(arrival: Arrival) -> Operator:
    """The Unix socket and the metrics port need no login."""
    request, node = arrival.request, arrival.node
    if arrival.door == "api":
        return await log_in(arrival, *_basic_credentials(request))
    if arrival.door == "peer":
        arrival.operator = Operator(node, json.loads(request.headers[OPERATOR_HEADER]), True)
    else:
        arrival.operator = Operator(node)
    return arrival.operator


def _basic_credentials(request: Request) -> tuple[str, bytes]:
    if request.method not in ("GET", "HEAD") and has_foreign_origin(request):
        # A browser would add the password that it remembers.
        raise LoginRefused("a page from another site may not change anything here")
    scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
    try:
        credentials = binascii.a2b_base64(encoded) if scheme.lower() == "basic" else b""
    except ValueError:
        credentials = b""
    name, colon, password = credentials.partition(b":")
    if not colon:
        raise LoginRefused("log in with Basic authentication")
    return name.decode(errors="replace"), password


async def log_in(arrival: Arrival, name: str, password: bytes) -> Operator:
    node, source = arrival.node, source_of(arrival.request)
    if not node.access.recognises(name, password, source):
        outcome: asyncio.Future[User | Refusal] = asyncio.get_running_loop().create_future()
        node.scheduler.turn(partial(node.access.log_in, name, password, source, outcome.set_result))
        if isinstance(verdict := await asyncio.shield(outcome), Refusal):
            raise LoginRefused(verdict.advice or "wrong user name or password")
    operator = Operator(node, name)
    operator.require(MANAGEMENT)
    return arrival.admit(operator)


def source_of(request: Request) -> str:
    """The client's address; or words, if a proxy or another site's page may be behind it."""
    if not request.headers.keys().isdisjoint(_FORWARDING_HEADERS):
        return f"a proxy at {request.remote}"
    if has_foreign_origin(request):
        return f"another site's page at {request.remote}"
    if _is_dns_name(request.headers.get("host", "")):
        return f"{request.remote}, by a DNS name"
    return request.remote


def has_foreign_origin(request: Request) -> bool:
    origin = request.headers.get("origin")
    if origin is None or request.headers.get("sec-fetch-site") == "same-origin":
        return False
    return origin.partition("://")[2].lower() != request.headers.get("host", "").lower()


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
