from functools import partial

from leveret.connections.channel import Channel
from leveret.connections.client import Client
from leveret.connections.deliveries import Subscription
from leveret.connections.endpoints import Tls
from leveret.management.catalog_rows import Row
from leveret.management.clients import Open, channel_name
from leveret.management.node import Node
from leveret.management.sampling import reading_of
from leveret.management.values import table_to_json
from leveret.management.views import stats
from leveret.scheduling import NEVER


def connection_view(node: Node, found: Open) -> Row:
    connection, client = found
    endpoints, handshake = connection.endpoints, connection.handshake
    tls: Tls | None = endpoints.tls
    properties, reading = table_to_json(handshake.client_properties), reading_of(connection)
    view: Row = {
        "name": client.name,
        "node": node.name,
        "vhost": client.vhost.name,
        "user": client.actor.user.name,
        "state": _state(node, client),
        "type": "network",
        "protocol": "AMQP 0-9-1",
        "auth_mechanism": handshake.mechanism,
        "host": endpoints.host,
        "port": endpoints.port,
        "peer_host": endpoints.peer_host,
        "peer_port": endpoints.peer_port,
        "ssl": tls is not None,
        "ssl_protocol": tls and tls.protocol.lower(),
        "ssl_cipher": tls and tls.cipher,
        "peer_cert_subject": tls and tls.subject,
        "peer_cert_issuer": tls and tls.issuer,
        "channels": len(connection.channels),
        "channel_max": handshake.channel_max,
        "frame_max": handshake.frame_max,
        "timeout": handshake.heartbeat,
        "connected_at": client.connected_at,
        "client_properties": properties,
        "recv_cnt": 0,
        "send_cnt": 0,
        "send_pend": 0,
        "reductions": 0,
    }
    if isinstance(given_name := properties.get("connection_name"), str):
        view["user_provided_name"] = given_name
    rates = node.sampler.rates(connection, reading)
    return view | stats.with_rates(("recv_oct", "send_oct"), reading, rates)


def _state(node: Node, client: Client) -> str:
    if client.blocked:
        return "blocked"
    return "blocking" if node.environment.alarms.raised else "running"


def _peer_of(client: Client) -> Row:
    host, _, port = client.name.partition(" -> ")[0].rpartition(":")
    return {"peer_host": host.strip("[]"), "peer_port": int(port)}


def channel_view(node: Node, found: tuple[Open, Channel]) -> Row:
    (_, client), channel = found
    deliveries, reading = channel.deliveries, reading_of(channel)
    confirms, transaction = channel.publisher.confirms, channel.publisher.transaction
    return {
        "name": channel_name(client, channel.number),
        "number": channel.number,
        "node": node.name,
        "vhost": client.vhost.name,
        "user": client.actor.user.name,
        "state": "closing" if channel.failed else "running",
        "connection_details": {"name": client.name} | _peer_of(client),
        "confirm": confirms is not None,
        "transactional": transaction is not None,
        "consumer_count": len(deliveries.subscriptions),
        "prefetch_count": deliveries.prefetch,
        "global_prefetch_count": deliveries.limit,
        "messages_unacknowledged": deliveries.unacked.count,
        "messages_unconfirmed": confirms.published - confirms.answered if confirms else 0,
        "messages_uncommitted": len(transaction.publications) if transaction else 0,
        "acks_uncommitted": transaction.settled if transaction else 0,
        "message_stats": stats.message_stats(reading, node.sampler.rates(channel, reading)),
    } | stats.idle_since(node.sampler, channel, reading)


def channel_details(node: Node, found: tuple[Open, Channel]) -> Row:
    consumers = list(found[1].deliveries.subscriptions.values())
    details = map(partial(consumer_view, node), consumers)
    return channel_view(node, found) | {"consumer_details": details}


def consumer_view(node: Node, consumer: Subscription) -> Row:
    client, number, queue = consumer.deliveries.client, consumer.deliveries.channel, consumer.queue
    status = "single_active" if queue.settings.single_active else "up"
    return {
        "consumer_tag": consumer.tag,
        "queue": {"name": queue.name, "vhost": queue.host.name},
        "channel_details": {
            "name": channel_name(client, number),
            "number": number,
            "node": node.name,
            "user": client.actor.user.name,
            "connection_name": client.name,
        }
        | _peer_of(client),
        "ack_required": not consumer.no_ack,
        "exclusive": consumer.exclusive,
        "active": consumer.active,
        "activity_status": status if consumer.active else "waiting",
        "prefetch_count": consumer.prefetch,
        "messages_unacknowledged": consumer.unacked,
        "consumer_timeout": 0 if consumer.timeout == NEVER else consumer.timeout,
        "arguments": table_to_json(consumer.arguments),
    }
