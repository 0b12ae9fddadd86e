"""Prometheus metrics, under RabbitMQ's names where it has them."""

import platform
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, chain
from operator import attrgetter

from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from leveret import __version__
from leveret.buckets import Buckets
from leveret.connections.handshake import RABBITMQ_VERSION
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
Measure = Callable[[Queue], float]
# By the families that /metrics/detailed is asked for.
QUEUE_FAMILIES: dict[str, dict[str, Measure]] = {
    "queue_coarse_metrics": {
        "messages_ready": attrgetter("tally.ready"),
        "messages_unacked": attrgetter("tally.held"),
        "messages": lambda queue: int(queue.tally.ready + queue.tally.held),
    },
    "queue_consumer_count": {"consumers": lambda queue: len(queue.consumers)},
    "queue_metrics": {"messages_ready_bytes": attrgetter("tally.ready_bytes")},
}
_OWNER = "leveret_vhost_owner"
_AGE = "leveret_queue_oldest_message_age_seconds"


async def totals(node: Node) -> bytes:
    """They name nothing that a user made."""
    everything = [queue for vhost in node.vhosts.all_running() for queue in vhost.queues.values()]
    queues = await paced_filter(_adds_to_totals, everything)
    families = await _of_broker(node, "aggregated")
    for name, measure in _measures(QUEUE_FAMILIES, "rabbitmq_queue_"):
        families.append(_gauge(name, sum(await paced_map(measure, queues))))
    families.append(_gauge(_AGE, max(await paced_map(_age, queues), default=0)))
    kept = sum(await paced_map(_kept_past_limit, queues))
    families.append(_counter("leveret_messages_kept_past_delivery_limit", kept))
    return _render(families)


async def per_object(node: Node, vhosts: Sequence[VirtualHost]) -> list[bytes]:
    measures = [*_measures(QUEUE_FAMILIES, "rabbitmq_queue_"), (_AGE, _age)]
    owners = GaugeMetricFamily(_OWNER, _help(_OWNER), labels=["vhost", "node"])
    for vhost in vhosts:
        owners.add_metric([vhost.name, node.name], 1)
    general = _render([*await _of_broker(node, "per-object"), owners])
    return [general, *await _per_queue(vhosts, measures)]


async def detailed(
    node: Node, vhosts: Sequence[VirtualHost], families: Sequence[str]
) -> list[bytes]:
    chosen = {name: QUEUE_FAMILIES[name] for name in families if name in QUEUE_FAMILIES}
    measures = _measures(chosen, "rabbitmq_detailed_queue_")
    return [_render(_identity(node, "detailed")), *await _per_queue(vhosts, measures)]


def _measures(families: dict[str, dict[str, Measure]], prefix: str) -> list[tuple[str, Measure]]:
    return [(prefix + name, how) for each in families.values() for name, how in each.items()]


def _adds_to_totals(queue: Queue) -> bool:
    return bool(queue.tally.live or queue.consumers or _kept_past_limit(queue))


def _kept_past_limit(queue: Queue) -> int:
    return queue.exits.kept_past_limit if isinstance(queue, WorkQueue) else 0


def _age(queue: Queue) -> float:
    return oldest_message_age(queue) or 0


async def _per_queue(
    vhosts: Sequence[VirtualHost], measures: list[tuple[str, Measure]]
) -> list[bytes]:
    queues = [queue for vhost in vhosts for queue in vhost.queues.values()]

    def piece(job: tuple[str, Measure, int]) -> bytes:
        name, measure, start = job
        family = GaugeMetricFamily(name, _help(name), labels=["vhost", "queue"])
        for queue in queues[start : start + _SAMPLES_PER_PIECE]:
            family.add_metric([queue.host.name, queue.name], measure(queue))
        text = _render([family])
        return text.split(b"\n", 2)[2] if start else text  # a family has one HELP and one TYPE

    starts = range(0, len(queues), _SAMPLES_PER_PIECE)
    return await paced_map(piece, ((*each, start) for each in measures for start in starts))


async def _of_broker(node: Node, endpoint: str) -> list[Metric]:
    parts = _identity(node, endpoint), _objects(node), _traffic(node), _resources(node)
    return await paced_list(chain(*parts))


def _identity(node: Node, endpoint: str) -> Iterator[Metric]:
    yield _gauge(
        "rabbitmq_identity_info",
        1,
        rabbitmq_cluster=cluster_name(node),
        rabbitmq_node=node.name,
        rabbitmq_endpoint=endpoint,
    )
    yield _gauge("rabbitmq_build_info", 1, rabbitmq_version=RABBITMQ_VERSION, erlang_version="")
    yield _gauge("leveret_build_info", 1, version=__version__, python=platform.python_version())


def _objects(node: Node) -> Iterator[Metric]:
    for name, count in node.sampler.churn.counts().items():
        yield _counter(f"rabbitmq_{name}", count)
    connection_count, channel_count = node.environment.census.open_now()
    yield _gauge("rabbitmq_connections", connection_count)
    yield _gauge("rabbitmq_channels", channel_count)
    yield _gauge("rabbitmq_queues", sum(len(vhost.queues) for vhost in node.vhosts.all_running()))
    channels = [each.deliveries for client in node.connections for each in client.channels.values()]
    consumers = sum(len(channel.subscriptions) for channel in channels)
    publishers = sum(channel.traffic.published > 0 for channel in channels)
    yield _gauge("rabbitmq_consumers", consumers)
    yield _gauge("rabbitmq_global_consumers", consumers, protocol="amqp091")
    yield _gauge("rabbitmq_global_publishers", publishers, protocol="amqp091")
    yield _counter("rabbitmq_auth_attempts_failed", node.access.refused_logins)


def _traffic(node: Node) -> Iterator[Metric]:
    def total(path: str) -> float:
        return node.sampler.lifetime.sum(path, attrgetter(path))

    for name, counters in _TRAFFIC.items():
        count = sum(total(f"traffic.{each}") for each in counters)
        yield _counter(f"rabbitmq_global_messages_{name}", count, protocol="amqp091")
    for name, counter in (
        ("dead_lettered", "dead_letters"),
        ("dead_letters_dropped", "lost_dead_letters"),
        ("delayed_dropped", "lost_delayed"),
    ):
        yield _counter(f"leveret_messages_{name}", total(f"forwarder.{counter}"))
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
        yield _gauge(name, value)


def _help(name: str) -> str:
    return name.partition("_")[2].replace("_", " ").capitalize()


def _gauge(name: str, value: float, **labels: str) -> Metric:
    family = GaugeMetricFamily(name, _help(name), labels=list(labels))
    family.add_metric(list(labels.values()), value)
    return family


def _counter(name: str, value: float, **labels: str) -> Metric:
    family = CounterMetricFamily(name, _help(name), labels=list(labels))
    family.add_metric(list(labels.values()), value)
    return family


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
    return HistogramMetricFamily(name, _help(name), buckets, total)


class _Ready(Collector):
    def __init__(self, families: Iterable[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        return self._families


def _render(families: Iterable[Metric]) -> bytes:
    return generate_latest(_Ready(families))
