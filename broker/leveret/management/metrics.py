"""Prometheus metrics, under RabbitMQ's names where it has them."""

import platform
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, chain
from operator import attrgetter

from prometheus_client.core import HistogramMetricFamily, Metric

from leveret import __version__
from leveret.buckets import Buckets
from leveret.connections.handshake import RABBITMQ_VERSION
from leveret.management.exposition import family, help_for, render, single
from leveret.management.node import Node
from leveret.management.pacing import paced_filter, paced_list, paced_map
from leveret.management.parameters import cluster_name
from leveret.management.views.topology import oldest_message_age
from leveret.management.views.totals import descriptors
from leveret.queues.queue import Queue
from leveret.queues.traffic import SIZE_BUCKETS
from leveret.queues.work_queue import WorkQueue
from leveret.storage.log import SYNC_BUCKETS
from leveret.vhost.vhost import VirtualHost

_SAMPLES_PER_PIECE = 100
_TRAFFIC = {
    "received": ["published"],
    "received_confirm": ["published_for_confirm"],
    "routed": ["routed"],
    "confirmed": ["confirmed"],
    "unroutable_dropped": ["unroutable_dropped"],
    "unroutable_returned": ["unroutable_returned"],
    "delivered": ["consumed", "consumed_no_ack", "got", "got_no_ack"],
    "delivered_consume_auto_ack": ["consumed_no_ack"],
    "delivered_consume_manual_ack": ["consumed"],
    "delivered_get_auto_ack": ["got_no_ack"],
    "delivered_get_manual_ack": ["got"],
    "get_empty": ["got_nothing"],
    "redelivered": ["redelivered"],
    "acknowledged": ["acked"],
}
# RabbitMQ has these both of its queues and of its channels.
_DELIVERIES = {
    "get_ack_total": "got",
    "get_total": "got_no_ack",
    "get_empty_total": "got_nothing",
    "messages_delivered_ack_total": "consumed",
    "messages_delivered_total": "consumed_no_ack",
    "messages_redelivered_total": "redelivered",
    "messages_acked_total": "acked",
}
_PUBLISHES = {
    "queue_messages_published_total": "routed",
    "channel_messages_published_total": "published",
    "channel_messages_confirmed_total": "confirmed",
    "channel_messages_unroutable_dropped_total": "unroutable_dropped",
    "channel_messages_unroutable_returned_total": "unroutable_returned",
}
Measure = Callable[[Queue], float]
_DELIVERY_COUNTS: dict[str, Measure] = {
    name: attrgetter(f"traffic.{counter}") for name, counter in _DELIVERIES.items()
}
# By the families that /metrics/detailed is asked for.
_QUEUE_GAUGES: dict[str, dict[str, Measure]] = {
    "queue_coarse_metrics": {
        "messages_ready": attrgetter("tally.ready"),
        "messages_unacked": attrgetter("tally.held"),
        "messages": lambda queue: int(queue.tally.ready + queue.tally.held),
    },
    "queue_consumer_count": {"consumers": lambda queue: len(queue.consumers)},
    "queue_metrics": {"messages_ready_bytes": attrgetter("tally.ready_bytes")},
}
_QUEUE_FAMILIES = _QUEUE_GAUGES | {"queue_delivery_metrics": _DELIVERY_COUNTS}
_AGE = "leveret_queue_oldest_message_age_seconds"


async def totals(node: Node) -> bytes:
    """They name nothing that a user made."""
    everything = [queue for vhost in node.vhosts.all_running() for queue in vhost.queues.values()]
    queues = await paced_filter(_adds_to_totals, everything)
    families = await _of_broker(node, "aggregated")
    families += await paced_list(_sums_over_queues_and_channels(node))
    for name, measure in _measures(_QUEUE_GAUGES, "rabbitmq_queue_"):
        families.append(single(name, sum(await paced_map(measure, queues))))
    families.append(single(_AGE, max(await paced_map(_age, queues), default=0)))
    kept = sum(await paced_map(_kept_past_limit, queues))
    families.append(single("leveret_messages_kept_past_delivery_limit_total", kept))
    return render(families)


async def per_object(node: Node, vhosts: Sequence[VirtualHost]) -> list[bytes]:
    measures = [*_measures(_QUEUE_FAMILIES, "rabbitmq_queue_"), (_AGE, _age)]
    measures.append(("rabbitmq_queue_messages_published_total", attrgetter("traffic.published")))
    owners = family("leveret_vhost_owner", "vhost", "node")
    for vhost in vhosts:
        owners.add_metric([vhost.name, node.name], 1)
    general = render([*await _of_broker(node, "per-object"), owners])
    return [general, *await _per_queue(vhosts, measures)]


async def detailed(
    node: Node, vhosts: Sequence[VirtualHost], families: Sequence[str]
) -> list[bytes]:
    chosen = {name: _QUEUE_FAMILIES[name] for name in families if name in _QUEUE_FAMILIES}
    measures = _measures(chosen, "rabbitmq_detailed_queue_")
    return [render(_identity(node, "detailed")), *await _per_queue(vhosts, measures)]


def _measures(families: dict[str, dict[str, Measure]], prefix: str) -> list[tuple[str, Measure]]:
    return [(prefix + name, how) for each in families.values() for name, how in each.items()]


def _has_had_traffic(queue: Queue) -> bool:
    return bool(queue.traffic.published) or any(count(queue) for count in _DELIVERY_COUNTS.values())


def _adds_to_totals(queue: Queue) -> bool:
    return bool(queue.tally.live or queue.consumers or _kept_past_limit(queue))


def _kept_past_limit(queue: Queue) -> int:
    return queue.exits.kept_past_limit if isinstance(queue, WorkQueue) else 0


def _age(queue: Queue) -> float:
    """A stream keeps what has been read, so its age would hide every queue that is stuck."""
    return (oldest_message_age(queue) or 0) if isinstance(queue, WorkQueue) else 0


async def _per_queue(
    vhosts: Sequence[VirtualHost], measures: list[tuple[str, Measure]]
) -> list[bytes]:
    """As on RabbitMQ, a queue has no counters until it is used."""
    every = [queue for vhost in vhosts for queue in vhost.queues.values()]
    counters = {name for name, _ in measures if name.endswith("_total")}
    used = await paced_filter(_has_had_traffic, every) if counters else []

    def pieces() -> Iterator[bytes]:
        for name, measure in measures:
            queues = used if name in counters else every
            for start in range(0, len(queues), _SAMPLES_PER_PIECE):
                samples = family(name, "vhost", "queue")
                for queue in queues[start : start + _SAMPLES_PER_PIECE]:
                    samples.add_metric([queue.host.name, queue.name], measure(queue))
                text = render([samples])
                yield text.split(b"\n", 2)[2] if start else text  # one HELP and one TYPE

    return await paced_list(pieces())


async def _of_broker(node: Node, endpoint: str) -> list[Metric]:
    parts = _identity(node, endpoint), _objects(node), _traffic(node), _resources(node)
    return await paced_list(chain(*parts))


def _identity(node: Node, endpoint: str) -> Iterator[Metric]:
    yield single(
        "rabbitmq_identity_info",
        1,
        rabbitmq_cluster=cluster_name(node),
        rabbitmq_node=node.name,
        rabbitmq_endpoint=endpoint,
    )
    yield single("rabbitmq_build_info", 1, rabbitmq_version=RABBITMQ_VERSION, erlang_version="")
    yield single("leveret_build_info", 1, version=__version__, python=platform.python_version())


def _objects(node: Node) -> Iterator[Metric]:
    for name, count in node.sampler.churn.counts().items():
        yield single(f"rabbitmq_{name}_total", count)
    connection_count, channel_count = node.environment.census.open_now()
    yield single("rabbitmq_connections", connection_count)
    yield single("rabbitmq_channels", channel_count)
    yield single("rabbitmq_queues", sum(len(vhost.queues) for vhost in node.vhosts.all_running()))
    channels = [each.deliveries for client in node.connections for each in client.channels.values()]
    consumers = sum(len(channel.subscriptions) for channel in channels)
    publishers = sum(channel.traffic.published > 0 for channel in channels)
    yield single("rabbitmq_consumers", consumers)
    yield single("rabbitmq_global_consumers", consumers, protocol="amqp091")
    yield single("rabbitmq_global_publishers", publishers, protocol="amqp091")
    yield single("rabbitmq_auth_attempts_failed_total", node.access.refused_logins)


def _total(node: Node, path: str) -> float:
    return node.sampler.lifetime.sum(path, attrgetter(path))


def _sums_over_queues_and_channels(node: Node) -> Iterator[Metric]:
    for name, counter in _PUBLISHES.items():
        yield single(f"rabbitmq_{name}", _total(node, f"traffic.{counter}"))
    for name, counter in _DELIVERIES.items():
        count = _total(node, f"traffic.{counter}")
        yield single(f"rabbitmq_queue_{name}", count)
        yield single(f"rabbitmq_channel_{name}", count)


def _traffic(node: Node) -> Iterator[Metric]:
    for name, counters in _TRAFFIC.items():
        count = sum(_total(node, f"traffic.{each}") for each in counters)
        yield single(f"rabbitmq_global_messages_{name}_total", count, protocol="amqp091")
    for name, counter in (
        ("dead_lettered", "dead_letters"),
        ("dead_letters_dropped", "lost_dead_letters"),
        ("delayed_dropped", "lost_delayed"),
    ):
        yield single(f"leveret_messages_{name}_total", _total(node, f"forwarder.{counter}"))
    yield _histogram(node, "rabbitmq_message_size_bytes", SIZE_BUCKETS, attrgetter("body_sizes"))
    syncs = attrgetter("store.journal.sync_microseconds")
    yield _histogram(node, "leveret_sync_duration_seconds", SYNC_BUCKETS, syncs, 1e6)


def _resources(node: Node) -> Iterator[Metric]:
    resources, alarms, (open_files, most) = node.resources, node.environment.alarms, descriptors()
    for name, value in {
        "rabbitmq_erlang_uptime_seconds": time.time() - node.started_at,
        "rabbitmq_process_resident_memory_bytes": resources.memory_used,
        "rabbitmq_resident_memory_limit_bytes": resources.memory_limit,
        "rabbitmq_disk_space_available_bytes": resources.disk_free,
        "rabbitmq_disk_space_available_limit_bytes": resources.disk_reserve,
        "rabbitmq_process_open_fds": open_files,
        "rabbitmq_process_max_fds": most,
        "rabbitmq_alarms_memory_used_watermark": alarms.memory,
        "rabbitmq_alarms_free_disk_space_watermark": alarms.disk,
        "leveret_event_loop_lag_seconds": node.loop_lag,
        "leveret_cluster_nodes": len(node.peers.node_names()) if node.peers else 1,
        "leveret_vhosts_owned": len(node.vhosts.runners),
        "leveret_vhosts_down": len(node.vhosts.runners) - len(node.vhosts.all_running()),
    }.items():
        yield single(name, value)


def _histogram(
    node: Node,
    name: str,
    bounds: Sequence[int],
    part_of: Callable[[VirtualHost], Buckets],
    unit: float = 1,
) -> Metric:
    """It shows bounds and values divided by `unit`."""
    shown = bounds if unit == 1 else [bound / unit for bound in bounds]
    lifetime, labels = node.sampler.lifetime, [*map(str, shown), "+Inf"]

    def count(bucket: int) -> float:
        return lifetime.sum(f"{name}[{bucket}]", lambda vhost: int(part_of(vhost).counts[bucket]))

    buckets = list(zip(labels, accumulate(map(count, range(len(labels)))), strict=True))
    total = lifetime.sum(name, lambda vhost: int(part_of(vhost).total)) / unit
    return HistogramMetricFamily(name, help_for(name), buckets, total)
