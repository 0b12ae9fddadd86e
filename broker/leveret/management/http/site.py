"""The web server, with an application behind each of its doors."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from aiohttp import web
from aiohttp.http import HttpProcessingError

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
from leveret.management.http.calls import LARGEST_BODY, explain_errors
from leveret.management.http.logins import DOOR, NODE
from leveret.management.http.porter import READ_SIZE, Porter, tell_porter
from leveret.management.http.relaying import relay
from leveret.management.node import Node
from leveret.wire.errors import InternalError

logger = logging.getLogger(__name__)

API = (
    node_routes.route,
    vhost_routes.route,
    account_routes.route,
    topology_routes.route,
    message_routes.route,
    client_routes.route,
)
_IDLE_SECONDS = 75
_PROBES = ("/healthz", "/readyz", "/metrics")


class Site:
    def __init__(self, node: Node) -> None:
        self._patience = node.environment.limits.handshake_timeout
        self._scratch = memoryview(bytearray(READ_SIZE))
        self._runners = {
            door: web.AppRunner(
                _application(node, door),
                access_log=None,
                logger=logger,
                auto_decompress=False,
                handler_cancellation=True,
                keepalive_timeout=_IDLE_SECONDS,
                read_bufsize=READ_SIZE,
                shutdown_timeout=0.1,
            )
            for door in ("api", "owner", "metrics", *(["peer"] if node.peers else []))
        }

    async def start(self) -> None:
        for runner in self._runners.values():
            await runner.setup()

    def make_protocol(self, door: str) -> asyncio.Protocol:
        server = self._runners[door].server
        assert server is not None
        return server()

    def make_public_protocol(self, door: str) -> asyncio.BaseProtocol:
        return Porter(self.make_protocol(door), self._scratch, self._patience)

    async def close(self) -> None:
        await asyncio.gather(*(runner.cleanup() for runner in self._runners.values()))


def _application(node: Node, door: str) -> web.Application:
    middlewares = [tell_porter, explain_errors, _only_probes_until_recovered, relay]
    app = web.Application(middlewares=middlewares, client_max_size=LARGEST_BODY)
    app[NODE], app[DOOR] = node, door
    app.on_response_prepare.append(_add_headers)
    app.add_routes(probe_routes.routes)
    if door != "metrics":
        for routes in API:
            routes.add_to(app.router)
    if door in ("api", "peer"):
        Console(node).add_to(app.router)
    return app


@web.middleware
async def _only_probes_until_recovered(
    request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
) -> web.StreamResponse:
    is_early = not request.app[NODE].recovered and request.app[DOOR] != "peer"
    if is_early and request.path not in _PROBES:
        raise InternalError("the broker is starting or stopping")
    return await handler(request)


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers["Server"] = "Leveret"
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers.setdefault("Cache-Control", "no-store")


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """A malformed request is answered with the cause, which may quote its password."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, HttpProcessingError | web.RequestPayloadError)


logger.addFilter(_is_worth_logging)
