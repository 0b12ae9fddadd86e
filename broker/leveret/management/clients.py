"""Connections, channels and consumers. Without the monitoring tag, a user sees only their own."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from leveret.connections.channel import Channel
from leveret.connections.client import Client
from leveret.connections.connection import Connection
from leveret.connections.deliveries import Subscription
from leveret.management.operator import ADMINISTRATOR, MONITORING, Operator
from leveret.management.pacing import paced_map
from leveret.management.peers import Elsewhere
from leveret.wire.errors import ConnectionForced, NotFound


class Open(NamedTuple):
    """A connection that has opened a vhost."""

    connection: Connection
    client: Client


def connections(
    operator: Operator, vhost: str | None = None, user: str | None = None
) -> list[Open]:
    if vhost is not None:
        operator.require_vhost(vhost)
        if operator.node.owner_of(vhost) != operator.node.name:
            raise Elsewhere(vhost)
    if user is not None and user != operator.name:
        operator.require(MONITORING)
    if not operator.has(MONITORING):
        user = operator.name
    node = operator.node
    if user is None and vhost is None:
        return _open(node.connections)
    return _open(node.environment.census.connections(user, vhost))


def _open(connections: Iterable[Connection]) -> list[Open]:
    return [
        Open(each, each.client) for each in connections if each.client and not each.has_let_go()
    ]


def count(operator: Operator) -> tuple[int, int]:
    """How many connections there are, and how many channels."""
    if not operator.has(MONITORING):
        own = connections(operator)
        return len(own), sum(len(each.connection.channels) for each in own)
    return operator.node.environment.census.open_now()


def connection(operator: Operator, name: str) -> Open:
    for found in _open(operator.node.environment.census.by_name.of(name)):
        if found.client.actor.user.name != operator.name:
            operator.require(MONITORING)
        return found
    raise Elsewhere() if operator.peers else NotFound(f"no connection '{name}'")


async def close_connections(operator: Operator, chosen: list[Open], reason: str = "") -> None:
    if any(client.actor.user.name != operator.name for _, client in chosen):
        operator.require(ADMINISTRATOR)
    error = ConnectionForced(reason or "Closed via management plugin")
    closings = [partial(connection.fail, error) for connection, _ in chosen]
    await paced_map(operator.node.scheduler.turn, closings)


def channels_of(chosen: list[Open]) -> Iterator[tuple[Open, Channel]]:
    for each in chosen:
        for channel in list(each.connection.channels.values()):
            yield each, channel


def channel_name(client: Client, number: int) -> str:
    return f"{client.name} ({number})"


def channel(operator: Operator, name: str) -> tuple[Open, Channel]:
    for each, channel in channels_of([connection(operator, name.rpartition(" (")[0])]):
        if channel_name(each.client, channel.number) == name:
            return each, channel
    raise NotFound(f"no channel '{name}'")


def consumers(operator: Operator, vhost: str | None = None) -> list[Subscription]:
    everyones = operator.has(MONITORING)
    return [
        consumer
        for each in (operator.monitored_vhosts() if vhost is None else [operator.vhost(vhost)])
        for queue in each.queues.values()
        for consumer in queue.consumers
        if isinstance(consumer, Subscription)
        if everyones or consumer.deliveries.client.actor.user.name == operator.name
    ]
