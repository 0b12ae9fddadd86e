"""Connections, channels and consumers. Without the monitoring tag, a user sees only their own."""

from collections.abc import Iterator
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
    return [
        Open(connection, client)
        for connection in operator.node.connections
        if (client := connection.client) is not None and not connection.has_let_go()
        if vhost in (None, client.vhost.name) and user in (None, client.actor.user.name)
    ]


def connection(operator: Operator, name: str) -> Open:
    for each in operator.node.connections:
        if each.client is not None and each.client.name == name and not each.has_let_go():
            if each.client.actor.user.name != operator.name:
                operator.require(MONITORING)
            return Open(each, each.client)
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
