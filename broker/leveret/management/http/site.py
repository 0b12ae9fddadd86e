"""What is served behind each of the web server's doors."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import get_args

from leveret.management.console.site import Console
from leveret.management.http import (
    account_routes,
    client_routes,
    message_routes,
    node_routes,
    probe_routes,
    topology_routes,
    vhost_routes,
)
from leveret.management.http.arrivals import Arrival, Door, Endpoint
from leveret.management.http.failures import explain, explain_refusal
from leveret.management.http.relaying import relay
from leveret.management.node import Node
from leveret.management.peers import Elsewhere
from leveret.web.requests import Request
from leveret.web.responses import Response
from leveret.web.router import Router
from leveret.web.server import Connection, WebServer
from leveret.wire.errors import InternalError

API = (
    node_routes.route,
    vhost_routes.route,
    account_routes.route,
    topology_routes.route,
    message_routes.route,
    client_routes.route,
)
_PROBES = ("/healthz", "/readyz", "/metrics")


class Site:
    def __init__(self, node: Node, after_read: Callable[[], None]) -> None:
        self._node = node
        patience = node.environment.limits.handshake_timeout
        self._server = WebServer(patience, explain_refusal, after_read)
        console = Console(node)
        self._handlers = {
            door: partial(self._handle, door, _router(door, console)) for door in get_args(Door)
        }

    def make_protocol(self, door: Door) -> asyncio.BaseProtocol:
        return Connection(self._server, self._handlers[door])

    async def close(self) -> None:
        await self._server.close()

    async def _handle(self, door: Door, router: Router[Endpoint], request: Request) -> Response:
        try:
            if not self._node.recovered and door != "peer" and request.path not in _PROBES:
                raise InternalError("the broker is starting or stopping")
            endpoint, path_parts = router.find(request.method, request.path)
            arrival = Arrival(request, self._node, door, path_parts)
            try:
                return await endpoint(arrival)
            except Elsewhere as elsewhere:
                return await relay(arrival, elsewhere)
        except Exception as error:
            return explain(error, request)


def _router(door: Door, console: Console) -> Router[Endpoint]:
    router = Router[Endpoint]()
    for path, endpoint in probe_routes.ENDPOINTS.items():
        router.add(path, endpoint, "GET", "HEAD")
    if door != "metrics":
        for routes in API:
            routes.add_to(router)
    if door in ("api", "peer"):
        console.add_to(router)
    return router
