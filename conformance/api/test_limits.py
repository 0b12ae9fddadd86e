import pytest
from pika.exceptions import AMQPConnectionError, ChannelClosedByBroker, ConnectionClosedByBroker

from conformance.support.rules import differs, endpoint

pytestmark = endpoint("/vhost-limits and /user-limits")


def test_a_vhost_limits_its_queues(api, vhost):
    api.put(f"vhost-limits/{vhost}/max-queues", {"value": 1})
    client = vhost.connect()
    queue = client.queue()

    client.queue(name=queue)

    assert api.get(f"vhost-limits/{vhost}") == [{"vhost": vhost.name, "value": {"max-queues": 1}}]
    assert api.status("PUT", f"queues/{vhost}/second", {"durable": True}) == 400
    with pytest.raises(ChannelClosedByBroker, match=r"406.*queue limit in vhost"):
        client.queue()


@pytest.mark.parametrize("owner", ["vhost", "user"])
def test_connections_are_limited_until_the_limit_is_lifted(api, vhost, owner):
    user = vhost.user()
    path = f"{owner}-limits/{vhost if owner == 'vhost' else user.user}/max-connections"
    api.put(path, {"value": 1})
    vhost.connect(user)

    with pytest.raises(AMQPConnectionError, match=r"530.*connection limit \(1\) is reached"):
        vhost.connect(user)

    api.delete(path)
    assert vhost.connect(user).connection.is_open


def test_a_negative_limit_is_none(api, vhost):
    api.put(f"vhost-limits/{vhost}/max-connections", {"value": -1})

    assert vhost.connect().connection.is_open


def test_a_user_has_a_limit_on_channels(api, vhost):
    user = vhost.user()
    api.put(f"user-limits/{user.user}/max-channels", {"value": 1})
    client = vhost.connect(user)

    assert user.get(f"user-limits/{user.user}")[0]["value"] == {"max-channels": 1}
    with pytest.raises(ConnectionClosedByBroker, match=r"530.*user limit"):
        client.another_channel()


@differs("RabbitMQ has no limit on a user's queues")
def test_a_user_has_a_limit_on_queues(api, vhost):
    user = vhost.user()
    api.put(f"user-limits/{user.user}/max-queues", {"value": 1})
    client = vhost.connect(user)

    client.channel.queue_delete(client.queue())
    client.queue()

    with pytest.raises(ChannelClosedByBroker, match=r"406.*queue limit of user"):
        client.queue()


def test_an_unknown_limit_is_refused(api, vhost):
    assert api.status("PUT", f"vhost-limits/{vhost}/max-rabbits", {"value": 1}) == 400
