"""The paths outside /api that machines poll: liveness, readiness and metrics."""

from collections.abc import Sequence

from leveret.management import health, metrics
from leveret.management.http.arrivals import Arrival, Endpoint
from leveret.management.http.logins import operator_of
from leveret.management.http.node_routes import verdict
from leveret.vhost.vhost import VirtualHost
from leveret.web.errors import HttpError
from leveret.web.responses import Response

_AS_METRICS = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}


async def liveness(arrival: Arrival) -> Response:
    return verdict(None)


async def readiness(arrival: Arrival) -> Response:
    return verdict(health.readiness(arrival.node))


async def total_metrics(arrival: Arrival) -> Response:
    return Response([await metrics.totals(arrival.node)], _AS_METRICS)


async def per_object_metrics(arrival: Arrival) -> Response:
    return Response(await metrics.per_object(arrival.node, await _vhosts(arrival)), _AS_METRICS)


async def detailed_metrics(arrival: Arrival) -> Response:
    vhosts, families = await _vhosts(arrival), arrival.request.query_values("family")
    return Response(await metrics.detailed(arrival.node, vhosts, families), _AS_METRICS)


async def rabbitmqadmin(arrival: Arrival) -> Response:
    raise HttpError(
        404,
        "rabbitmqadmin works with Leveret, but is RabbitMQ's to distribute. "
        "Take it from a RabbitMQ package, or use the leveret command",
    )


async def _vhosts(arrival: Arrival) -> Sequence[VirtualHost]:
    visible = (await operator_of(arrival)).monitored_vhosts()
    wanted = set(arrival.request.query_values("vhost"))
    return [vhost for vhost in visible if not wanted or vhost.name in wanted]


ENDPOINTS: dict[str, Endpoint] = {
    "/healthz": liveness,
    "/readyz": readiness,
    "/metrics": total_metrics,
    "/metrics/per-object": per_object_metrics,
    "/metrics/detailed": detailed_metrics,
    "/cli/rabbitmqadmin": rabbitmqadmin,
}
