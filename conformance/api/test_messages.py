import base64

import pytest

from conformance.support.rules import differs, endpoint
from conformance.support.vhost import getting, message

pytestmark = endpoint("publish, get and purge")


@pytest.fixture
def publish(vhost):
    return f"exchanges/{vhost}/amq.default/publish"


def test_a_published_message_reaches_an_amqp_client(api, vhost, publish):
    vhost.queue("jobs")
    sent = message("jobs", "hello", headers={"n": 1, "list": ["a"]}, delivery_mode=2, type="t")

    assert api.post(publish, sent) == {"routed": True}

    received = vhost.connect().get("jobs")
    assert (received.body, received.headers) == ("hello", {"n": 1, "list": ["a"]})
    assert (received.properties.delivery_mode, received.properties.type) == (2, "t")


def test_a_publish_says_when_no_queue_took_it(api, publish):
    assert api.post(publish, message("nowhere", headers=[])) == {"routed": False}


def test_a_publish_needs_its_exchange(api, vhost):
    assert api.status("POST", f"exchanges/{vhost}/missing/publish", message("key")) == 404


def test_a_full_queue_refuses_a_publish(api, vhost, publish):
    vhost.queue("jobs", {"x-max-length": 1, "x-overflow": "reject-publish"})

    assert [api.status("POST", publish, message("jobs")) for _ in range(2)] == [200, 400]


def test_a_get_describes_each_message(api, vhost):
    client = vhost.connect()
    queue = client.queue()
    client.fill(queue, ["first", "second"], headers={"colour": "red"})

    assert api.post(f"queues/{vhost}/{queue}/get", getting(1)) == [
        {
            "exchange": "",
            "routing_key": queue,
            "payload": "first",
            "payload_bytes": 5,
            "payload_encoding": "string",
            "properties": {"delivery_mode": 2, "headers": {"colour": "red"}},
            "redelivered": False,
            "message_count": 1,
        }
    ]


def test_a_binary_body_travels_as_base64(api, vhost, publish):
    queue, encoded = vhost.queue("jobs"), base64.b64encode(b"\xff\x00").decode()
    api.post(publish, message("jobs", encoded) | {"payload_encoding": "base64"})

    (got,) = api.post(f"{queue}/get", getting())

    assert (got["payload"], got["payload_encoding"], got["payload_bytes"]) == (encoded, "base64", 2)


def test_a_get_can_truncate(api, vhost):
    queue = vhost.connect().queue(holding=["abcdef"])

    (got,) = api.post(f"queues/{vhost}/{queue}/get", getting(truncate=2))

    assert (got["payload"], got["payload_bytes"]) == ("ab", 6)


@pytest.mark.parametrize(
    ("ackmode", "left", "dead"),
    [
        ("ack_requeue_true", 2, 0),
        ("reject_requeue_true", 2, 0),
        ("ack_requeue_false", 0, 0),
        ("reject_requeue_false", 0, 2),
    ],
)
def test_the_ackmode_decides_what_becomes_of_the_messages(api, vhost, ackmode, left, dead):
    client = vhost.connect()
    queue, dead_letters = client.queue_with_dead_letters(holding=["a", "b"])

    got = api.post(f"queues/{vhost}/{queue}/get", getting(ackmode=ackmode))

    assert [each["payload"] for each in got] == ["a", "b"]
    client.await_count(queue, left)
    client.await_count(dead_letters, dead)


def test_a_purge_empties_the_queue(api, vhost):
    client = vhost.connect()
    queue = client.queue(holding=["a", "b"])

    assert api.status("DELETE", f"queues/{vhost}/{queue}/contents") == 204

    assert client.count(queue) == 0


@differs("RabbitMQ drops a misspelt property without a word")
def test_an_unknown_property_is_named(api, publish):
    reply = api.call("POST", publish, message("jobs", delivery_mod=2))

    assert reply.status == 400
    assert "delivery_mod" in reply.reason
