import pytest
from pika.spec import Basic

from conformance.support.client import bodies, dead_letters_to
from conformance.support.fields import Field, read_headers
from conformance.support.rules import differs, extension, on

pytestmark = extension("poison message handling")

DEFAULT_LIMIT = 20

quorum_only = differs("RabbitMQ has delivery limits only on quorum queues")
on_all_queues_in_leveret = on(
    "quorum",
    pytest.param("transient", marks=quorum_only),
    pytest.param("durable", marks=quorum_only),
)


def fail(client, queue, times):
    return [client.requeue_next(queue) for _ in range(times)]


@on_all_queues_in_leveret
def test_redeliveries_carry_the_number_of_earlier_deliveries(client):
    queue = client.queue({"x-delivery-limit": 10}, holding=["poison"])

    attempts = fail(client, queue, 3)

    assert [attempt.headers.get("x-delivery-count") for attempt in attempts] == [None, 1, 2]


@on("quorum")
def test_the_count_is_a_64_bit_integer_and_rises_with_a_nack(wire, client):
    queue = client.queue(holding=["poison"])
    wire.consume(queue)

    wire.send(Basic.Nack(wire.expect_content().method.delivery_tag, requeue=True))

    assert read_headers(wire.expect_content().properties) == {"x-delivery-count": Field("l", 1)}


@on_all_queues_in_leveret
@pytest.mark.parametrize("limit", [0, 2])
def test_a_message_returned_more_often_than_the_limit_is_dead_lettered(client, limit):
    queue, dead = client.queue_with_dead_letters({"x-delivery-limit": limit}, holding=["poison"])

    fail(client, queue, limit + 1)

    assert client.get(dead).headers["x-first-death-reason"] == "delivery_limit"
    assert client.count(queue) == 0


@on_all_queues_in_leveret
def test_a_lost_consumer_counts_towards_the_limit(client):
    queue, dead = client.queue_with_dead_letters({"x-delivery-limit": 1}, holding=["poison"])

    for _ in range(2):
        worker = client.another_channel()
        worker.consume(queue).next()
        worker.channel.close()

    assert client.get(dead).body == "poison"


@on_all_queues_in_leveret
def test_an_explicit_limit_without_a_dead_letter_exchange_discards(client):
    queue = client.queue({"x-delivery-limit": 1}, holding=["poison"])

    fail(client, queue, 2)

    client.publish(queue, "next")
    assert client.drain(queue) == ["next"]


@on("quorum")
def test_a_quorum_queue_has_a_default_limit(client):
    queue, dead = client.queue_with_dead_letters(holding=["poison"])

    fail(client, queue, DEFAULT_LIMIT + 1)

    assert client.get(dead).body == "poison"


@on("quorum")
@differs("RabbitMQ's default limit discards the message")
@pytest.mark.parametrize("dead_letters", ["no exchange", "no route"])
def test_the_default_limit_keeps_a_message_that_has_nowhere_to_go(client, dead_letters):
    arguments = {"x-dead-letter-exchange": client.exchange()} if dead_letters == "no route" else {}
    queue = client.queue(arguments, holding=["poison"])

    fail(client, queue, DEFAULT_LIMIT + 2)

    assert client.get(queue).body == "poison"


@pytest.mark.parametrize(
    ("kind", "arguments"), [("durable", {}), ("quorum", {"x-delivery-limit": -1})]
)
def test_a_classic_queue_and_a_limit_of_minus_one_are_unlimited(client, arguments):
    queue, dead = client.queue_with_dead_letters(arguments, holding=["poison"])

    fail(client, queue, DEFAULT_LIMIT + 2)

    assert client.get(queue).body == "poison"
    assert client.count(dead) == 0


@on("quorum")
@pytest.mark.parametrize(
    ("limit", "survivors"),
    [
        ({"x-delivery-limit": DEFAULT_LIMIT}, []),
        pytest.param({}, ["poison"], marks=differs("RabbitMQ drops the message as a cycle")),
    ],
    ids=["explicit", "default"],
)
def test_only_after_an_explicit_limit_is_the_way_back_a_cycle(client, name, limit, survivors):
    queue = name()
    waiting = client.queue(dead_letters_to(queue) | {"x-message-ttl": 10})
    client.queue(dead_letters_to(waiting) | limit, holding=["poison"], name=queue)

    fail(client, queue, DEFAULT_LIMIT + 1)
    client.let_pass(500)

    assert bodies(client.take(queue, len(survivors))) == survivors
