import time

import pytest
from pika.spec import Exchange

from conformance.support.client import bodies
from conformance.support.rules import differs, extension, on_all_queues

pytestmark = [
    extension("delayed message exchange"),
    differs("RabbitMQ needs a community plugin for this exchange type"),
]

TYPE = "x-delayed-message"


def delayed_exchange(client, routing="direct", arguments=None):
    return client.exchange(TYPE, {"x-delayed-type": routing} | (arguments or {}))


@on_all_queues
def test_a_message_arrives_after_its_delay(client):
    exchange = delayed_exchange(client)
    queue = client.bound_queue(exchange, "key")

    published = time.monotonic()
    client.publish("key", "job", exchange, headers={"x-delay": 100, "own": "kept"})

    [message] = client.take(queue, 1)
    assert time.monotonic() - published > 0.09
    assert (message.method.exchange, message.method.routing_key) == (exchange, "key")
    assert (message.body, message.headers["own"]) == ("job", "kept")


def test_a_message_does_not_wait_behind_one_that_is_due_later(client):
    exchange = delayed_exchange(client)
    queue = client.bound_queue(exchange, "key")

    for body, delay in ("in weeks", 2**32 + 1), ("first", 20), ("second", 20), ("third", 60):
        client.publish("key", body, exchange, headers={"x-delay": delay})

    assert bodies(client.take(queue, 3)) == ["first", "second", "third"]


@pytest.mark.parametrize("headers", [None, {"x-delay": 0}, {"x-delay": -5}], ids=str)
def test_a_message_without_a_positive_delay_is_routed_at_once(client, headers):
    exchange = delayed_exchange(client)
    queue = client.bound_queue(exchange, "key")

    client.publish("key", "now", exchange, headers=headers)

    assert client.drain(queue) == ["now"]


@pytest.mark.parametrize(
    ("routing", "key", "criteria", "expected"),
    [
        ("direct", "a.b", None, ["a.b"]),
        ("topic", "a.*", None, ["a.b"]),
        ("fanout", "", None, ["other", "a.b"]),
        ("headers", "", {"key": "a.b"}, ["a.b"]),
    ],
)
def test_x_delayed_type_decides_the_routing(client, routing, key, criteria, expected):
    exchange = delayed_exchange(client, routing)
    queue = client.bound_queue(exchange, key, criteria)

    for sent in "other", "a.b":
        client.publish(sent, sent, exchange, headers={"x-delay": 10, "key": sent})

    assert bodies(client.take(queue, len(expected))) == expected


def test_a_message_is_routed_by_the_bindings_of_when_it_is_due(client):
    exchange = delayed_exchange(client)
    early, late = client.bound_queue(exchange, "key"), client.queue()
    client.publish("key", "job", exchange, headers={"x-delay": 1000})

    client.channel.queue_unbind(early, exchange, "key")
    client.channel.queue_bind(late, exchange, "key")

    assert client.get(late).body == "job"
    assert client.count(early) == 0


def test_a_message_that_is_unroutable_when_due_goes_to_the_alternate(client):
    alternate = client.exchange("fanout")
    leftovers = client.bound_queue(alternate)
    exchange = delayed_exchange(client, arguments={"alternate-exchange": alternate})

    published = time.monotonic()
    client.publish("key", "job", exchange, headers={"x-delay": 100})

    assert bodies(client.take(leftovers, 1)) == ["job"]
    assert time.monotonic() - published > 0.09


@pytest.mark.parametrize(
    "arguments", [{}, {"x-delayed-type": "foo"}, {"x-delayed-type": TYPE}], ids=str
)
def test_x_delayed_type_must_name_a_routing_type(wire, name, arguments):
    wire.send(Exchange.Declare(exchange=name(), type=TYPE, arguments=arguments))

    wire.expect_channel_error(406, Exchange.Declare, "x-delayed-type")
