import pytest
from pika.exceptions import AMQPConnectionError, ChannelClosedByBroker, ConnectionClosedByBroker

from conformance.support.rules import differs, extension
from conformance.support.vhost import EVERYTHING, getting, message

pytestmark = extension("access control")

DEAD_LETTERS = {"x-dead-letter-exchange": "events"}
# What each operation needs, then the operation over AMQP, and over HTTP.
OPERATIONS = {
    "declare queue": (
        {"configure": "new"},
        lambda channel: channel.queue_declare("new", durable=True),
        ("PUT", "queues/{}/new", {"durable": True}),
    ),
    "declare queue with dead letters": (
        {"configure": "new", "read": "new", "write": "events"},
        lambda channel: channel.queue_declare("new", durable=True, arguments=DEAD_LETTERS),
        ("PUT", "queues/{}/new", {"durable": True, "arguments": DEAD_LETTERS}),
    ),
    "declare exchange": (
        {"configure": "new"},
        lambda channel: channel.exchange_declare("new"),
        ("PUT", "exchanges/{}/new", {"type": "direct"}),
    ),
    "delete queue": (
        {"configure": "jobs"},
        lambda channel: channel.queue_delete("jobs"),
        ("DELETE", "queues/{}/jobs", None),
    ),
    "delete exchange": (
        {"configure": "events"},
        lambda channel: channel.exchange_delete("events"),
        ("DELETE", "exchanges/{}/events", None),
    ),
    "bind": (
        {"write": "jobs", "read": "events"},
        lambda channel: channel.queue_bind("jobs", "events", "key"),
        ("POST", "bindings/{}/e/events/q/jobs", {"routing_key": "key"}),
    ),
    "publish": (
        {"write": "events"},
        lambda channel: channel.basic_publish("events", "key", b""),
        ("POST", "exchanges/{}/events/publish", message("key")),
    ),
    "publish to the default exchange": (
        {"write": "amq.default"},
        lambda channel: channel.basic_publish("", "jobs", b""),
        ("POST", "exchanges/{}/amq.default/publish", message("jobs")),
    ),
    "get": (
        {"read": "jobs"},
        lambda channel: channel.basic_get("jobs"),
        ("POST", "queues/{}/jobs/get", getting()),
    ),
    "purge": (
        {"read": "jobs"},
        lambda channel: channel.queue_purge("jobs"),
        ("DELETE", "queues/{}/jobs/contents", None),
    ),
}


def refused(cause):
    return pytest.raises(ChannelClosedByBroker, match=f"403.*{cause}")


@pytest.mark.parametrize("operation", OPERATIONS)
def test_an_operation_needs_the_same_permissions_over_amqp_and_http(api, vhost, operation):
    needed, over_amqp, (method, path, body) = OPERATIONS[operation]
    user, path = vhost.user(), path.format(vhost)

    def prepare(**patterns):
        vhost.queue("jobs")
        vhost.exchange("events")
        vhost.permit(user, **patterns)

    for action in needed:
        prepare(**{action: "^other$"})
        with refused(f"{action} access to"):
            over_amqp(vhost.connect(user).channel)
        reply = user.call(method, path, body)
        assert reply.status in (400, 401)
        assert "refused" in reply.reason.lower()

    least = dict.fromkeys(EVERYTHING, "") | {action: f"^{name}$" for action, name in needed.items()}
    prepare(**least)
    over_amqp(vhost.connect(user).channel)
    prepare(**least)
    assert user.status(method, path, body) < 300


def test_patterns_are_unanchored_and_an_empty_one_grants_nothing(vhost):
    client = vhost.connect(vhost.user(configure="shop", read=""))

    queue = client.queue(name="my.shop.orders")

    with refused("read access to queue"):
        client.consume(queue)


def test_a_vhost_is_closed_to_a_user_with_no_permission_in_it(api, vhost):
    user = vhost.user()

    api.delete(f"permissions/{vhost}/{user.user}")

    with pytest.raises(AMQPConnectionError, match="530"):
        vhost.connect(user)


def test_a_permission_is_checked_before_it_is_stored(api, vhost):
    path = f"permissions/{vhost}/{vhost.user().user}"

    assert api.status("PUT", path, EVERYTHING | {"read": "("}) == 400
    assert api.status("PUT", path, {"read": ".*"}) == 400
    assert api.status("PUT", f"permissions/{vhost}/conformance.nobody", EVERYTHING) == 400
    assert EVERYTHING.items() <= api.get(path).items()


def test_topic_permissions_limit_the_keys_that_are_published(vhost):
    user = vhost.user()
    vhost.permit_topics(user, "amq.topic", write=r"^{username}\.")
    client, path = vhost.connect(user), f"exchanges/{vhost}/amq.topic/publish"

    client.publish(f"{user.user}.news", exchange="amq.topic")
    client.publish("anything", exchange="amq.direct")
    user.post(path, message(f"{user.user}.news"))

    assert user.status("POST", path, message("other.news")) in (400, 401)
    with refused("write access to topic 'other.news'"):
        client.publish("other.news", exchange="amq.topic")


def test_topic_permissions_limit_the_keys_that_are_bound(api, vhost):
    user = vhost.user()
    vhost.permit_topics(user, "amq.topic", read=r"^public\.")
    client = vhost.connect(user)

    client.bound_queue("amq.topic", "public.#")

    with refused("read access to topic '#'"):
        client.bound_queue("amq.topic", "#")
    (shown,) = api.get(f"topic-permissions/{vhost}/{user.user}")
    assert (shown["exchange"], shown["read"]) == ("amq.topic", r"^public\.")
    api.delete(f"topic-permissions/{vhost}/{user.user}")
    vhost.connect(user).bound_queue("amq.topic", "#")


def test_a_new_grant_reaches_an_open_connection(vhost):
    user = vhost.user(configure="")
    client = vhost.connect(user)

    vhost.permit(user)

    assert client.has_queue(client.queue())


@differs("RabbitMQ's channels remember what they were allowed")
@pytest.mark.parametrize("revoked", ["permission", "topic permission"])
def test_a_revocation_reaches_a_channel_at_work(vhost, revoked):
    user = vhost.user()
    client = vhost.connect(user)
    client.publish("key", exchange="amq.topic")

    if revoked == "permission":
        vhost.permit(user, write="")
    else:
        vhost.permit_topics(user, "amq.topic", write="^other$")

    with refused("write access"):
        client.publish("key", exchange="amq.topic")


@differs("RabbitMQ goes on delivering to a consumer whose permission is gone")
def test_a_consumer_that_may_no_longer_read_is_cancelled(vhost):
    user, cancels = vhost.user(), []
    client = vhost.connect(user)
    client.channel.add_on_cancel_callback(cancels.append)
    client.consume(client.queue())

    vhost.permit(user, read="")

    client.wait_until(lambda: cancels, "basic.cancel")


@differs("RabbitMQ leaves the connection open")
def test_losing_the_vhost_closes_the_connection(api, vhost):
    user = vhost.user()
    client = vhost.connect(user)

    api.delete(f"permissions/{vhost}/{user.user}")

    with pytest.raises(ConnectionClosedByBroker, match="320"):
        client.wait_until(lambda: False, "the close")
