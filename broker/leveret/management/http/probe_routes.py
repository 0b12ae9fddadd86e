"""The paths outside /api that machines poll: liveness, readiness and metrics."""

from collections.abc import Sequence

from aiohttp import web

from leveret.management import health, metrics
from leveret.management.http.logins import NODE, operator_of
from leveret.management.http.long_answers import long_response
from leveret.management.http.node_routes import verdict
from leveret.vhost.vhost import VirtualHost

routes = web.RouteTableDef()

_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"


@routes.get("/healthz")
async def liveness(request: web.Request) -> web.Response:
    return verdict(None)


@routes.get("/readyz")
async def readiness(request: web.Request) -> web.Response:
    return verdict(health.readiness(request.app[NODE]))


@routes.get("/metrics")
async def total_metrics(request: web.Request) -> web.Response:
    return long_response([await metrics.totals(request.app[NODE])], _METRICS_TYPE)


@routes.get("/metrics/per-object")
async def per_object_metrics(request: web.Request) -> web.Response:
    parts = await metrics.per_object(request.app[NODE], await _vhosts(request))
    return long_response(parts, _METRICS_TYPE)


@routes.get("/metrics/detailed")
async def detailed_metrics(request: web.Request) -> web.Response:
    families = request.query.getall("family", [])
    parts = await metrics.detailed(request.app[NODE], await _vhosts(request), families)
    return long_response(parts, _METRICS_TYPE)


@routes.get("/cli/rabbitmqadmin")
async def rabbitmqadmin(request: web.Request) -> web.Response:
    raise web.HTTPNotFound(
        text="rabbitmqadmin works with Leveret, but is RabbitMQ's to distribute. "
        "Take it from a RabbitMQ package, or use the leveret command"
    )


async def _vhosts(request: web.Request) -> Sequence[VirtualHost]:
    wanted = request.query.getall("vhost", None)
    visible = (await operator_of(request)).monitored_vhosts()
    return [vhost for vhost in visible if wanted is None or vhost.name in wanted]
