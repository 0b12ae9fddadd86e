"""Chooses what the routing map shows: a whole vhost, or the neighbourhood of one object."""

from collections.abc import Iterable, Iterator
from itertools import chain, filterfalse, islice
from typing import Any, NamedTuple

from leveret.management.console.fields import format_pairs
from leveret.management.values import table_to_json
from leveret.queues.queue import Queue
from leveret.routing.bindings import Binding
from leveret.routing.exchange import Exchange
from leveret.vhost.vhost import VirtualHost

MOST_SHOWN = 40
_MOST_BINDINGS_READ = 400  # of one object

Place = Exchange | Queue


class Arrow(NamedTuple):
    source: Place
    target: Place
    kind: str  # "binding", "default" or "alternate", as a route's steps have it; or "dead"
    label: str


class Graph(NamedTuple):
    places: list[Place]
    arrows: list[Arrow]
    lit: set[Arrow]
    left_out: int


def is_large(vhost: VirtualHost) -> bool:
    return len(vhost.queues) > MOST_SHOWN or len(_worth_showing(vhost)) > MOST_SHOWN


def _worth_showing(vhost: VirtualHost) -> list[Place]:
    """Built-in exchanges only get in the way until they are used."""
    exchanges = [
        exchange
        for name, exchange in vhost.exchanges.items()
        if exchange.bindings or exchange.inbound or name[:4] not in ("", "amq.")
    ]
    return [*exchanges, *vhost.queues.values()]


def graph_of(vhost: VirtualHost, focus: Place | None, steps: list[dict[str, Any]]) -> Graph:
    """`steps` are those of an explained route. They light up, and are the last to be left out."""
    route = [arrow for step in steps for arrow in _arrows_of_step(vhost, step)]
    wanted = _worth_showing(vhost) if focus is None else _neighbourhood(vhost, focus)
    on_route = [place for arrow in route for place in arrow[:2]]
    places = list(dict.fromkeys([*([focus] if focus else []), *on_route, *wanted]))[:MOST_SHOWN]
    shown = dict.fromkeys(places)
    arrows = [arrow for arrow in route if arrow.source in shown and arrow.target in shown]
    for place in places:
        arrows += [arrow for arrow in _arrows_into(vhost, place) if arrow.source in shown]
        for arrow in _fallbacks_of(vhost, place):
            arrows.append(arrow)
            shown[arrow.target] = None
    arrows += _default_arrows(vhost, places)
    shown.update(dict.fromkeys(arrow.source for arrow in arrows))
    left_out = len({*_worth_showing(vhost)} - {*shown})
    return Graph(list(shown), list(dict.fromkeys(arrows)), set(route), left_out)


def _neighbourhood(vhost: VirtualHost, focus: Place) -> list[Place]:
    """What leads to it and what it leads to, nearest first."""
    found, frontier = {focus: None}, [(focus, True), (focus, False)]
    for place, is_onward in frontier:
        for other in _next_to(vhost, place, is_onward):
            if len(found) < MOST_SHOWN and other not in found:
                found[other] = None
                frontier.append((other, is_onward))
    return list(found)


def _next_to(vhost: VirtualHost, place: Place, is_onward: bool) -> Iterator[Place]:
    if not is_onward:
        yield from (arrow.source for arrow in _arrows_into(vhost, place))
        return
    for arrow in _fallbacks_of(vhost, place):
        yield arrow.target
        if isinstance(place, Queue) and not arrow.target.name:
            yield from filter(None, [vhost.queues.get(place.settings.dead_letter_key or "")])
    if isinstance(place, Exchange):
        for binding in _some_of(vhost, place.bindings.values()):
            if isinstance(binding.destination, Place):
                yield binding.destination


def _some_of(vhost: VirtualHost, bindings: Iterable[Binding]) -> Iterator[Binding]:
    return filterfalse(vhost.is_loose, islice(bindings, _MOST_BINDINGS_READ))


def _arrows_into(vhost: VirtualHost, place: Place) -> Iterator[Arrow]:
    for binding in _some_of(vhost, place.inbound):
        yield Arrow(vhost.exchanges[binding.source], place, "binding", _label_of(binding))


def _label_of(binding: Binding) -> str:
    return _label(binding.key, table_to_json(binding.arguments))


def _label(key: str, arguments: dict[str, Any]) -> str:
    return ", ".join(filter(None, chain([key], format_pairs(arguments).split("\n"))))


def _fallbacks_of(vhost: VirtualHost, place: Place) -> Iterator[Arrow]:
    if isinstance(place, Queue):
        name, kind, label = place.settings.dead_letter_exchange, "dead", "dead letters"
    else:
        name, kind, label = place.alternate, "alternate", "unroutable"
    if name is not None and name in vhost.exchanges:
        yield Arrow(place, vhost.exchanges[name], kind, label)


def _default_arrows(vhost: VirtualHost, places: list[Place]) -> Iterator[Arrow]:
    """Every queue has one, so it is drawn only where it is the sole way in."""
    for place in places:
        if isinstance(place, Queue) and not place.inbound:
            yield Arrow(vhost.exchanges[""], place, "default", place.name)


def _arrows_of_step(vhost: VirtualHost, step: dict[str, Any]) -> list[Arrow]:
    source, name = vhost.exchanges[step["source"]], step["destination"]
    if step["via"] == "alternate":
        return list(_fallbacks_of(vhost, source))
    target: Place = (vhost.queues if step["destination_type"] == "queue" else vhost.exchanges)[name]
    labels = [_label(each["routing_key"], each["arguments"]) for each in step["bindings"]]
    return [Arrow(source, target, step["via"], label) for label in labels or [name]]
