"""RabbitMQ learns of connections only after some seconds, so these cases wait for it."""

import pytest
from pika.exceptions import ConnectionClosedByBroker

from conformance.support.api import part
from conformance.support.rules import endpoint

pytestmark = endpoint("/connections, /channels and /consumers")


def test_a_client_is_shown_with_its_channel_and_consumer(api, vhost, target):
    user = vhost.user()
    client = vhost.connect(user, connection_name="billing")
    queue = client.queue(holding=["a"])
    tag = client.consume(queue, prefetch=7).tag

    def only(path, **expected):
        def found():
            return [row for row in api.get(path) if expected.items() <= row.items()]

        (row,) = target.wait_until(found, f"{expected} in {path}")
        return row

    connection = only(f"vhosts/{vhost}/connections", user=user.user, channels=1)
    assert connection["client_properties"]["connection_name"] == "billing"
    assert (connection["protocol"], connection["ssl"]) == ("AMQP 0-9-1", False)
    assert " -> " in connection["name"]
    assert {"node", "connected_at", "peer_host", "peer_port"} <= connection.keys()

    channels = f"connections/{part(connection['name'])}/channels"
    channel = only(channels, confirm=True, consumer_count=1, messages_unacknowledged=1)
    assert channel["name"] == f"{connection['name']} (1)"
    assert channel["connection_details"]["name"] == connection["name"]
    assert (channel["prefetch_count"], channel["messages_unconfirmed"]) == (7, 0)

    consumer = only(f"consumers/{vhost}", consumer_tag=tag, prefetch_count=7, ack_required=True)
    assert consumer["queue"] == {"name": queue, "vhost": vhost.name}
    assert {"active", "exclusive", "arguments", "consumer_timeout"} <= consumer.keys()
    assert api.get(f"queues/{vhost}/{queue}")["consumer_details"][0]["consumer_tag"] == tag

    stranger = vhost.user()
    for path in (f"vhosts/{vhost}/connections", f"vhosts/{vhost}/channels", f"consumers/{vhost}"):
        assert (len(user.get(path)), len(stranger.get(path))) == (1, 0)


def test_a_connection_is_closed_with_the_reason_given(api, vhost, target):
    client = vhost.connect()
    (found,) = target.wait_until(lambda: api.get(f"vhosts/{vhost}/connections"), "a connection")
    path = f"connections/{part(found['name'])}"
    assert vhost.user("monitoring").status("DELETE", path) == 401

    assert api.call("DELETE", path, headers={"X-Reason": "moving house"}).status == 204

    with pytest.raises(ConnectionClosedByBroker, match=r"320.*moving house"):
        client.wait_until(lambda: False, "the close")
