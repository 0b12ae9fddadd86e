"""The overview, the node and vhosts."""

import json
import os
import platform
import sys
import time
from functools import partial
from operator import itemgetter
lazy import resource

import psutil

from leveret import __version__
from leveret.connections.handshake import RABBITMQ_VERSION
from leveret.management import clients
from leveret.management.catalog_rows import Row
from leveret.management.gathering import added, from_others, rows_from_others
from leveret.management.node import Node
from leveret.management.operator import ADMINISTRATOR, MONITORING, Operator
from leveret.management.pacing import paced_map
from leveret.management.parameters import cluster_name
from leveret.management.peers import Elsewhere
from leveret.management.sampling import UNACKED, Reading, reading_of, total
from leveret.management.vhost_config import VHOST
from leveret.management.views import stats
from leveret.queues.arguments import CLASSIC
from leveret.routing.exchange import EXCHANGE_TYPES
from leveret.vhost.vhost import VirtualHost

Activity = tuple[Reading, list[float]]  # with its rates

BUILT_IN_PLUGINS = (
    "rabbitmq_consistent_hash_exchange",
    "rabbitmq_delayed_message_exchange",
    "rabbitmq_management",
    "rabbitmq_prometheus",
)


async def overview(operator: Operator) -> Row:
    view = await _own_overview(operator)
    for theirs in map(json.loads, await from_others(operator, "overview")):
        for name in view.keys() & {"message_stats", "queue_totals", "object_totals", "churn_rates"}:
            view[name] = added(view[name], theirs[name])
        if isinstance(listeners := view.get("listeners"), list):
            listeners += theirs["listeners"]
    return view


async def nodes(operator: Operator) -> list[Row]:
    operator.require(MONITORING)
    found = [node_view(operator.node), *await rows_from_others(operator, "nodes")]
    return sorted(found, key=itemgetter("name"))


async def _own_overview(operator: Operator) -> Row:
    node, vhosts = operator.node, operator.monitored_vhosts()
    reading, rates = _sum_of(await paced_map(partial(_activity_of, node), vhosts))
    connections, channels = clients.count(operator)
    view: Row = {
        "product_name": "Leveret",
        "product_version": __version__,
        "rabbitmq_version": RABBITMQ_VERSION,
        "management_version": RABBITMQ_VERSION,
        "erlang_version": "",
        "erlang_full_version": "",
        "python_version": platform.python_version(),
        "cluster_name": cluster_name(node),
        "cluster_tags": {},
        "node_tags": {},
        "node": node.name,
        "rates_mode": "basic",
        "disable_stats": False,
        "enable_queue_totals": True,
        "statistics_db_event_queue": 0,
        "default_queue_type": CLASSIC,
        "is_op_policy_updating_enabled": True,
        "sample_retention_policies": {},
        "exchange_types": [
            {"name": name, "description": f"The {name} exchange type", "enabled": True}
            for name in EXCHANGE_TYPES
        ],
        "message_stats": stats.message_stats(reading, rates),
        "queue_totals": stats.depths(reading, rates),
        "object_totals": {
            "connections": connections,
            "channels": channels,
            "exchanges": sum(len(vhost.exchanges) for vhost in vhosts),
            "queues": sum(len(vhost.queues) for vhost in vhosts),
            # Each unlisted queue has the one consumer of direct reply-to.
            "consumers": sum(each.consumer_count - len(each.unlisted_queues) for each in vhosts),
        },
    }
    if operator.has(MONITORING):
        view |= {
            "churn_rates": _churn(node),
            "listeners": _listeners(node),
            "contexts": _contexts(node),
        }
    return view


def _activity_of(node: Node, vhost: VirtualHost) -> Activity:
    reading = reading_of(vhost)
    return reading, node.sampler.rates(vhost, reading)


def _sum_of(activities: list[Activity]) -> Activity:
    columns = zip([0.0] * (UNACKED + 1), *(rates for _, rates in activities), strict=True)
    return total(reading for reading, _ in activities), [round(sum(each), 1) for each in columns]


def _churn(node: Node) -> Row:
    names = ("connection_created", "connection_closed", "channel_created", "channel_closed")
    names_of_queues = ("queue_declared", "queue_created", "queue_deleted")
    reading = reading_of(node.sampler.churn)
    rates = node.sampler.rates(node.sampler.churn, reading)
    return stats.with_rates(names + names_of_queues, reading, rates)


def _listeners(node: Node) -> list[Row]:
    return [
        {"node": node.name, "protocol": protocol, "ip_address": address, "port": port}
        for protocol, address, port in node.listeners
    ]


def _contexts(node: Node) -> list[Row]:
    return [
        {"node": node.name, "description": "Leveret", "path": "/", "ip": address, "port": str(port)}
        for protocol, address, port in node.listeners
        if protocol.startswith("http")
    ]


def descriptors() -> tuple[int, int]:
    """How many files the process has open, and may have."""
    if sys.platform == "win32":
        return 0, 0
    # Since 6.2 Linux gives the count as a size, which saves listing thousands of sockets.
    told = os.stat("/proc/self/fd").st_size if sys.platform == "linux" else 0
    return told or psutil.Process().num_fds(), resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def node_view(node: Node) -> Row:
    resources, alarms = node.resources, node.environment.alarms
    open_files, most_files = descriptors()
    return {
        "name": node.name,
        "type": "disc",
        "running": True,
        "being_drained": False,
        "vhosts": sorted(node.vhosts.runners),
        "uptime": int((time.time() - node.started_at) * 1000),
        "os_pid": str(os.getpid()),
        "processors": os.cpu_count(),
        "db_dir": str(node.folder.path),
        "mem_used": resources.memory_used,
        "mem_limit": resources.memory_limit,
        "mem_alarm": alarms.memory,
        "disk_free": resources.disk_free,
        "disk_free_limit": resources.disk_reserve,
        "disk_free_alarm": alarms.disk,
        "fd_used": open_files,
        "fd_total": most_files,
        "sockets_used": len(node.connections),
        "sockets_total": most_files,
        "event_loop_lag": round(node.loop_lag, 4),
        "enabled_plugins": BUILT_IN_PLUGINS,
        "rates_mode": "basic",
        "proc_used": 0,
        "proc_total": 0,
        "run_queue": 0,
        "partitions": [],
        "cluster_links": [],
        "applications": [],
    }


def vhost_definition(node: Node, name: str) -> Row:
    entry = node.entries[VHOST].get((name,), {})
    metadata = {key: entry.get(key) for key in ("description", "tags", "default_queue_type")}
    return {"name": name, **metadata, "metadata": metadata}


def vhost_details(operator: Operator, name: str) -> Row:
    """Also of one that is down, which is when it most needs moving or deleting."""
    operator.require(ADMINISTRATOR)
    operator.require_vhost(name)
    if operator.node.owner_of(name) != operator.node.name:
        raise Elsewhere(name, or_failed=True)
    return vhost_view(operator.node, name)


def vhost_view(node: Node, name: str) -> Row:
    runner = node.vhosts.runners.get(name)
    vhost = runner.vhost if runner else None
    reading, rates = _sum_of([_activity_of(node, vhost)] if vhost else [])
    view = vhost_definition(node, name) | {
        "tracing": False,
        "protected_from_deletion": False,
        "node": node.owner_of(name),
        "cluster_state": {node.name: "running" if vhost else "stopped"},
        "message_stats": stats.message_stats(reading, rates),
    }
    if runner is not None and runner.problem is not None:
        view["problem"] = str(runner.problem)
    return view | stats.depths(reading, rates)
