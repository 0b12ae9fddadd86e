import time

import pytest
from pika.spec import Queue

from conformance.support.rules import addition, differs, on_all_queues

pytestmark = addition("retry with back-off")

not_in_rabbitmq = differs("RabbitMQ 4.2 requeues at once")

NEVER = 600_000
CLOCK_TOLERANCE = 0.9


def waits_between(client, queue, attempts):
    """Fails the queue's message so many times. Returns each wait for it, in milliseconds."""
    consumer = client.consume(queue)
    message = consumer.next()
    waits = []
    for _ in range(attempts):
        failed = time.monotonic()
        client.channel.basic_reject(message.tag, requeue=True)
        message = consumer.next()
        waits.append(1000 * (time.monotonic() - failed))
        assert message.redelivered
        assert message.headers["x-delivery-count"] == len(waits)
    return waits


@not_in_rabbitmq
@on_all_queues
@pytest.mark.parametrize(
    ("arguments", "least"),
    [
        ({"x-delayed-retry-min": 30}, [30, 60, 90]),
        ({"x-delayed-retry-min": 15, "x-delayed-retry-multiplier": 3}, [15, 45, 135]),
    ],
    ids=["linear", "exponential"],
)
def test_each_retry_waits_longer(client, arguments, least):
    waits = waits_between(client, client.queue(arguments, holding=["job"]), len(least))

    for wait, bound in zip(waits, least, strict=True):
        assert wait > CLOCK_TOLERANCE * bound


@not_in_rabbitmq
def test_the_maximum_caps_a_wait_that_would_outlast_the_case(client):
    arguments = {
        "x-delayed-retry-min": 50,
        "x-delayed-retry-multiplier": 10,
        "x-delayed-retry-max": 60,
    }

    waits = waits_between(client, client.queue(arguments, holding=["job"]), 5)

    assert min(waits[1:]) > CLOCK_TOLERANCE * 60


@not_in_rabbitmq
@on_all_queues
def test_other_messages_flow_while_one_waits(client):
    queue = client.queue({"x-delayed-retry-min": NEVER}, holding=["failing"])
    consumer = client.consume(queue, prefetch=1)

    client.channel.basic_reject(consumer.next().tag, requeue=True)
    client.publish(queue, "next")

    assert consumer.next().body == "next"


@not_in_rabbitmq
@pytest.mark.parametrize(("limit", "attempts"), [({"x-delivery-limit": 2}, 3), ({}, 21)])
def test_past_the_delivery_limit_a_message_is_dead_lettered(client, limit, attempts):
    arguments = {"x-delayed-retry-min": 1, "x-delayed-retry-max": 1} | limit
    queue, dead = client.queue_with_dead_letters(arguments, holding=["job"])

    for _ in range(attempts):
        client.requeue_next(queue)

    assert client.get(dead).headers["x-first-death-reason"] == "delivery_limit"


@pytest.mark.parametrize(
    ("retry_type", "delayed"),
    [
        pytest.param(None, {"rejected", "nacked", "lost"}, marks=not_in_rabbitmq),
        pytest.param("all", {"rejected", "nacked", "lost"}, marks=not_in_rabbitmq),
        pytest.param("failed", {"rejected", "lost"}, marks=not_in_rabbitmq),
        pytest.param("returned", {"nacked"}, marks=not_in_rabbitmq),
        ("disabled", set()),
    ],
)
def test_the_retry_type_chooses_which_requeues_wait(client, retry_type, delayed):
    arguments = {"x-delayed-retry-type": retry_type} if retry_type else {}
    fates = ["rejected", "nacked", "lost"]
    queue = client.queue({"x-delayed-retry-min": NEVER} | arguments, holding=fates)
    worker = client.another_channel()
    rejected, nacked, _ = (worker.get(queue) for _ in fates)

    worker.channel.basic_reject(rejected.tag, requeue=True)
    worker.channel.basic_nack(nacked.tag, requeue=True)
    worker.channel.close()

    at_once = set(fates) - delayed
    assert {message.body for message in client.take(queue, len(at_once))} == at_once


@differs("RabbitMQ 4.2 ignores these arguments")
@pytest.mark.parametrize(
    ("argument", "value"),
    [
        ("x-delayed-retry-min", -1),
        ("x-delayed-retry-min", "1s"),
        ("x-delayed-retry-max", -1),
        ("x-delayed-retry-multiplier", "double"),
        ("x-delayed-retry-type", "foo"),
    ],
)
def test_an_invalid_value_is_refused(wire, name, argument, value):
    arguments = {"x-delayed-retry-min": 10, argument: value}
    wire.send(Queue.Declare(queue=name(), arguments=arguments))

    wire.expect_channel_error(406, Queue.Declare, f"invalid arg '{argument}'")
