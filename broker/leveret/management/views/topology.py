from functools import partial
from typing import cast

from leveret.connections.deliveries import Subscription
from leveret.management.catalog_rows import Row
from leveret.management.node import Node
from leveret.management.sampling import UNACKED, reading_of
from leveret.management.topology import properties_key
from leveret.management.values import table_to_json
from leveret.management.vhost_config import OPERATOR_POLICY, POLICY
from leveret.management.views import stats
from leveret.management.views.clients import consumer_view
from leveret.queues.arguments import CLASSIC
from leveret.queues.queue import Queue
from leveret.routing.bindings import Binding
from leveret.routing.exchange import Exchange
from leveret.scheduling import Task
from leveret.storage.page import Page
from leveret.vhost.policies import EXCHANGE, choose, stricter
from leveret.vhost.vhost import VirtualHost

_UNUSED = (0,) * (UNACKED + 1)
_NO_RATES = (0.0,) * len(_UNUSED)
_STATS_OF_UNUSED = stats.depths(_UNUSED, _NO_RATES)
# RabbitMQ's fields that describe its own machinery.
_NEUTRAL_DETAILS: Row = {
    "incoming": [],
    "deliveries": [],
    "consumer_capacity": None,
    "consumer_utilisation": None,
    "head_message_timestamp": None,
    "garbage_collection": {},
    "reductions": 0,
} | {
    f"{measure}_{place}": 0
    for measure in ("messages", "message_bytes")
    for place in ("ram", "persistent", "paged_out")
}


def queue_definition(queue: Queue) -> Row:
    spec = queue.spec
    arguments = table_to_json(spec.arguments) if spec.arguments else {}
    return {
        "name": spec.name,
        "vhost": queue.host.name,
        "durable": spec.durable,
        "auto_delete": spec.auto_delete,
        "arguments": arguments | {"x-queue-type": spec.type},
    }


def queue_view(node: Node, queue: Queue) -> Row:
    view = queue_definition(queue)
    view |= {
        "type": queue.spec.type,
        "exclusive": queue.owner is not None,
        "node": node.name,
        "state": "running",
        "consumers": len(queue.consumers),
        "message_bytes": queue.tally.ready_bytes,
        "message_bytes_ready": queue.tally.ready_bytes,
        "memory": 0,
    }
    if queue.spec.type != CLASSIC:
        view |= {"leader": node.name, "members": [node.name], "online": [node.name]}
    view |= _queue_policies(node, queue)
    reading = reading_of(queue)
    if reading == _UNUSED:
        view |= _STATS_OF_UNUSED
        return view
    rates = node.sampler.rates(queue, reading)
    view["message_stats"] = stats.message_stats(reading, rates)
    view |= stats.depths(reading, rates)
    view |= stats.idle_since(node.sampler, queue, reading)
    return view


def _queue_policies(node: Node, queue: Queue) -> Row:
    names = {POLICY: queue.settings.policy, OPERATOR_POLICY: queue.settings.operator_policy}
    effective: Row = {}
    for kind, name in names.items():
        if name is not None:
            entry = node.entries[kind].get((queue.host.name, name), {})
            for key, value in entry.get("definition", {}).items():
                earlier = effective.get(key)
                both = isinstance(earlier, int) and isinstance(value, int)
                effective[key] = stricter(cast(int, earlier), value) if both else value
    return {**names, "effective_policy_definition": effective}


def queue_details(node: Node, queue: Queue) -> Row:
    consumers = [each for each in queue.consumers if isinstance(each, Subscription)]
    exclusive = [each.tag for each in consumers[:1] if each.exclusive]  # it is then the only one
    sole = [each.tag for each in consumers if each.active] if queue.settings.single_active else []
    tally = queue.tally
    return {
        **queue_view(node, queue),
        "consumer_details": map(partial(consumer_view, node), consumers) if consumers else [],
        "exclusive_consumer_tag": exclusive[0] if exclusive else None,
        "single_active_consumer_tag": sole[0] if sole else None,
        "messages_waiting": tally.live - tally.ready - tally.held,
        "oldest_message_age": oldest_message_age(queue),
        **_NEUTRAL_DETAILS,
    }


def oldest_message_age(queue: Queue) -> float | None:
    """The seconds for which a message at the head of the queue has been ready."""
    since = queue.backlog.ready_since()
    if since is None and (head := queue.backlog.first_ready_page()):
        # Nothing has read it since the broker started. The next to ask gets an answer.
        queue.scheduler.turn(partial(_load, queue, head))
    return None if since is None else max(queue.scheduler.now - since, 0) / 1000


def _load(queue: Queue, page: Page) -> None:
    queue.backlog.pager.load(page, Task(lambda: None))


def exchange_definition(vhost: str, exchange: Exchange) -> Row:
    spec = exchange.spec
    return {
        "vhost": vhost,
        "name": spec.name,
        "type": spec.type,
        "durable": spec.durable,
        "auto_delete": spec.auto_delete,
        "internal": spec.internal,
        "arguments": table_to_json(spec.arguments) if spec.arguments else {},
    }


def exchange_view(node: Node, found: tuple[VirtualHost, Exchange]) -> Row:
    vhost, exchange = found
    policy = choose(vhost.config.policies, EXCHANGE, exchange.name) if exchange.name else None
    view = exchange_definition(vhost.name, exchange)
    view["policy"] = policy and policy.name
    if any(reading := reading_of(exchange)):
        rates = node.sampler.rates(exchange, reading)
        view["message_stats"] = stats.with_rates(("publish_in", "publish_out"), reading, rates)
    if isinstance(exchange.delay_line, Queue):
        view["messages_delayed"] = exchange.delay_line.tally.live
    return view


def binding_definition(vhost: str, binding: Binding) -> Row:
    return {
        "source": binding.source,
        "vhost": vhost,
        "destination": binding.destination_name,
        "destination_type": "exchange" if binding.to_exchange else "queue",
        "routing_key": binding.key,
        "arguments": table_to_json(binding.arguments),
    }


def binding_view(vhost: str, binding: Binding) -> Row:
    return binding_definition(vhost, binding) | {"properties_key": properties_key(binding)}
