"""Shows the way that a message would take, without sending one."""

from typing import NamedTuple, cast

from leveret.queues.queue import Queue
from leveret.routing.bindings import Binding
from leveret.routing.exchange import Exchange, make_matcher
from leveret.routing.router import requested_delay
from leveret.vhost.vhost import VirtualHost
from leveret.wire.properties import Properties


class Hop(NamedTuple):
    source: str
    destination: str
    to_exchange: bool
    via: str  # "binding", "default" (a queue's name) or "alternate"
    bindings: list[Binding]


class Explanation(NamedTuple):
    queues: list[str]
    hops: list[Hop]
    remarks: list[str]  # delays, and why an exchange sends it nowhere


def explain(
    vhost: VirtualHost, start: Exchange, keys: list[bytes], properties: Properties
) -> Explanation:
    hops: list[Hop] = []
    remarks: list[str] = []
    if start.internal:
        remarks.append(f"exchange '{start.name}' is internal: clients may not publish to it")
    exchanges, seen = [start], {start.name}
    for exchange in exchanges:
        if exchange.delay_line is not None and (delay := requested_delay(properties)):
            remarks.append(f"exchange '{exchange.name}' would hold it for {delay} ms first")
        onward = _hops_from(vhost, exchange, keys, properties)
        if not onward:
            remarks.append(_why_nowhere(vhost, exchange))
            if exchange.alternate is not None and exchange.alternate in vhost.exchanges:
                onward = [Hop(exchange.name, exchange.alternate, True, "alternate", [])]
        hops += onward
        for hop in onward:
            if hop.to_exchange and hop.destination not in seen:
                seen.add(hop.destination)
                exchanges.append(vhost.exchanges[hop.destination])
    queues = dict.fromkeys(hop.destination for hop in hops if not hop.to_exchange)
    return Explanation(list(queues), hops, remarks)


def _hops_from(
    vhost: VirtualHost, exchange: Exchange, keys: list[bytes], properties: Properties
) -> list[Hop]:
    hops = []
    for target in dict.fromkeys(d for key in keys for d in exchange.matcher.match(key, properties)):
        candidates = [b for b in vhost.inbound.get(target, {}) if b.source == exchange.name]
        if len(candidates) > 1:
            candidates = [b for b in candidates if _matches(exchange, b, keys, properties)]
        name = cast(Queue | Exchange, target).name
        via = "binding" if exchange.name else "default"
        hops.append(Hop(exchange.name, name, isinstance(target, Exchange), via, candidates))
    return hops


def _matches(
    exchange: Exchange, binding: Binding, keys: list[bytes], properties: Properties
) -> bool:
    alone = make_matcher(exchange.spec.type, exchange.spec.arguments)
    alone.add(binding)
    return any(alone.match(key, properties) for key in keys)


def _why_nowhere(vhost: VirtualHost, exchange: Exchange) -> str:
    if not exchange.name:
        return "the default exchange routes by queue name, and no queue is named as the key"
    if not exchange.bindings:
        reason = f"exchange '{exchange.name}' has no bindings"
    else:
        what = "headers" if exchange.matcher.reads_properties() else "routing key"
        reason = (
            f"none of the {len(exchange.bindings)} binding(s) of {exchange.spec.type} exchange "
            f"'{exchange.name}' matches the {what}"
        )
    if exchange.alternate is not None and exchange.alternate not in vhost.exchanges:
        reason += f", and its alternate '{exchange.alternate}' does not exist"
    return reason
