"""The routing map. `queue` or `exchange` is its focus; `from`, `key` and `headers` are a trial."""

from itertools import islice
from typing import Any

from leveret.connections.deliveries import Subscription
from leveret.management import messages, topology
from leveret.management.console import routing_graph, routing_layout
from leveret.management.console.fields import FieldError, Fields, blaming
from leveret.management.console.routing_graph import MOST_SHOWN, Place
from leveret.management.console.visits import Context, Section, Visit
from leveret.management.messages import RouteForm
from leveret.names import DEFAULT_EXCHANGE
from leveret.queues.queue import Queue
from leveret.routing.exchange import Exchange
from leveret.vhost.vhost import VirtualHost
from leveret.wire.errors import NotFound

section = Section()

_MOST_EXCHANGES_OFFERED = 200


@section.page("map")
async def show_map(visit: Visit) -> Context:
    name = visit.get("vhost") or next(iter(visit.visible_vhosts()), None)
    if name is None:
        raise NotFound("you have access to no vhost. An administrator can give you permissions")
    vhost = visit.operator.vhost(name)
    focus = _chosen_focus(visit, vhost)
    start = visit.get("from") or _likely_start(vhost, focus).name or DEFAULT_EXCHANGE
    route, problem = None, None
    try:
        route = await _trial(visit, vhost, start)
    except FieldError as error:
        problem = error
    is_large = routing_graph.is_large(vhost)
    if focus is None and is_large:
        focus = _default_focus(vhost, start)
    graph = routing_graph.graph_of(vhost, focus, route["steps"] if route else [])
    offered = {start, *islice(vhost.exchanges, _MOST_EXCHANGES_OFFERED)}
    offered |= {place.name for place in graph.places if isinstance(place, Exchange)}
    return {
        "vhost": vhost.name,
        "focus": focus,
        "is_large": is_large,
        "start": start,
        "exchanges": sorted({name or DEFAULT_EXCHANGE for name in offered}),
        "route": route,
        "problem": problem,
        "left_out": graph.left_out,
        "drawing": routing_layout.draw(graph),
        "layout": routing_layout,
        "sole_consumer": _sole_consumer,
    }


def _chosen_focus(visit: Visit, vhost: VirtualHost) -> Place | None:
    if name := visit.get("queue"):
        return topology.queue(visit.operator, vhost.name, name)
    if name := visit.get("exchange"):
        return topology.exchange(visit.operator, vhost.name, name)[1]
    return None


def _likely_start(vhost: VirtualHost, focus: Place | None) -> Exchange:
    if isinstance(focus, Queue):
        sources = (each.source for each in focus.inbound)
        return vhost.exchanges.get(next(sources, ""), vhost.exchanges[""])
    busiest = max(vhost.exchanges.values(), key=lambda exchange: len(exchange.bindings))
    return focus or (busiest if busiest.bindings else vhost.exchanges[""])


def _default_focus(vhost: VirtualHost, start: str) -> Place:
    """The default exchange has every queue for a neighbour, so one of those says more."""
    return vhost.exchanges.get(start) or next(iter(vhost.queues.values()), vhost.exchanges[""])


async def _trial(visit: Visit, vhost: VirtualHost, start: str) -> dict[str, Any] | None:
    if not any(map(visit.get, ("from", "key", "headers"))):
        return None
    fields = Fields(visit.request.query)
    form = RouteForm(routing_key=fields["key"], properties={"headers": fields.table("headers")})
    with blaming("headers"):
        form.parsed_properties()
    with blaming("key"):
        return await messages.explain_route(visit.operator, vhost.name, start, form, MOST_SHOWN)


def _sole_consumer(queue: Queue) -> Subscription | None:
    first = next(iter(queue.consumers), None)
    return first if len(queue.consumers) == 1 and isinstance(first, Subscription) else None
