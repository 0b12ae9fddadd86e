import pytest
from pika.spec import Exchange, Queue

from conformance.support.rules import extension

pytestmark = extension("consistent hash exchange")

TYPE = "x-consistent-hash"
KEYS = [f"key-{number}" for number in range(100)]


def spread(client, exchange, queues, hashed="key"):
    """Publishes each of KEYS, as the value that is hashed. Returns the keys in each queue."""
    for key in KEYS:
        if hashed == "key":
            client.publish(key, key, exchange)
        elif hashed == "header":
            client.publish("same", key, exchange, headers={"shard": key})
        else:
            client.publish("same", key, exchange, **{hashed: key})
    return [set(client.drain(queue)) for queue in queues]


@pytest.mark.parametrize(
    ("arguments", "hashed"),
    [
        ({}, "key"),
        ({"hash-header": "shard"}, "header"),
        ({"hash-property": "message_id"}, "message_id"),
        ({"hash-property": "correlation_id"}, "correlation_id"),
    ],
)
def test_each_value_goes_to_one_queue_and_always_the_same(client, arguments, hashed):
    exchange = client.exchange(TYPE, arguments)
    queues = [client.bound_queue(exchange, "10") for _ in range(3)]

    shares = spread(client, exchange, queues, hashed)

    assert all(shares)
    assert sorted(key for share in shares for key in share) == sorted(KEYS)
    assert spread(client, exchange, queues, hashed) == shares


def test_the_binding_key_is_a_weight(client):
    exchange = client.exchange(TYPE)
    queues = [client.bound_queue(exchange, weight) for weight in ("1", "60")]

    light, heavy = spread(client, exchange, queues)

    assert len(heavy) > 3 * len(light)


def test_a_new_queue_takes_keys_without_moving_others_and_gives_them_back(client):
    exchange = client.exchange(TYPE)
    queues = [client.bound_queue(exchange, "10") for _ in range(2)]
    before = spread(client, exchange, queues)

    newcomer = client.bound_queue(exchange, "10")
    *after, taken = spread(client, exchange, [*queues, newcomer])
    assert taken
    assert after == [share - taken for share in before]

    client.channel.queue_unbind(newcomer, exchange, "10")
    assert spread(client, exchange, queues) == before


@pytest.mark.parametrize("weight", ["heavy", "", "0", "-1"])
def test_a_weight_must_be_a_positive_integer(wire, weight):
    wire.send(Queue.Bind(queue=wire.queue(), exchange=wire.exchange(TYPE), routing_key=weight))

    wire.expect_channel_error(406, Queue.Bind, "binding key must be")


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        ({"hash-header": "a", "hash-property": "message_id"}, "mutually exclusive"),
        ({"hash-property": "colour"}, "colour"),
    ],
)
def test_the_hashed_value_must_be_clear(wire, name, arguments, fault):
    wire.send(Exchange.Declare(exchange=name(), type=TYPE, arguments=arguments))

    wire.expect_channel_error(406, Exchange.Declare, fault)
