import time

import pytest
from pika.spec import Basic

from conformance.support import frames
from conformance.support.client import bodies
from conformance.support.rules import differs, extension, on_all_queues, on_classic_queues

pytestmark = extension("time-to-live")

SOON = 50
NEVER = 600_000


@on_all_queues
@pytest.mark.parametrize(
    ("queue_ttl", "expiration"), [(SOON, None), (None, SOON), (SOON, NEVER), (NEVER, SOON)]
)
def test_a_message_expires_at_the_shorter_of_its_two_ttls(client, queue_ttl, expiration):
    queue, dead = client.queue_with_dead_letters({"x-message-ttl": queue_ttl} if queue_ttl else {})

    published = time.monotonic()
    client.publish(queue, "late", expiration=expiration and str(expiration))

    assert client.get(dead).body == "late"
    assert time.monotonic() - published > 0.9 * SOON / 1000
    assert client.count(queue) == 0


@on_all_queues
def test_an_expired_message_is_dropped_and_a_live_one_kept(client):
    queue = client.queue()
    client.publish(queue, "stale", expiration=str(SOON))
    client.publish(queue, "fresh", expiration=str(NEVER))

    client.await_count(queue, 1)

    message = client.get(queue)
    assert (message.body, message.properties.expiration) == ("fresh", str(NEVER))


@on_classic_queues
def test_a_ttl_beyond_32_bits_does_not_wrap(client):
    queue = client.queue({"x-message-ttl": 2**32 + 1})
    client.publish(queue, "kept", expiration="315360000000")

    client.let_pass(SOON)

    assert client.drain(queue) == ["kept"]


@on_all_queues
@differs("RabbitMQ expires a message only at the head of its queue")
def test_a_message_expires_on_time_wherever_it_is(client):
    queue, dead = client.queue_with_dead_letters()
    client.publish(queue, "ahead", expiration=str(NEVER))
    client.publish(queue, "stale", expiration=str(SOON))
    client.publish(queue, "behind")

    assert client.get(dead).body == "stale"
    assert client.count(queue) == 2
    assert client.drain(queue) == ["ahead", "behind"]


@on_classic_queues
@pytest.mark.parametrize(
    ("arguments", "expiration"), [({"x-message-ttl": 0}, None), ({}, "0")], ids=["queue", "message"]
)
def test_a_ttl_of_zero_delivers_only_to_a_ready_consumer(client, arguments, expiration):
    queue, dead = client.queue_with_dead_letters(arguments)
    consumer = client.consume(queue, prefetch=1)

    client.fill(queue, ["consumer ready", "consumer full"], expiration=expiration)

    assert consumer.next().body == "consumer ready"
    assert bodies(client.take(dead, 1)) == ["consumer full"]


@on_classic_queues
def test_an_unacked_message_expires_only_once_it_is_requeued(client):
    queue, dead = client.queue_with_dead_letters({"x-message-ttl": SOON})
    consumer = client.consume(queue)
    client.publish(queue, "held")
    held = consumer.next()

    client.let_pass(2 * SOON)
    assert client.count(dead) == 0

    client.channel.basic_reject(held.tag, requeue=True)
    assert client.get(dead).body == "held"


@pytest.mark.parametrize("expiration", ["", "abc", "1.5", "1 ", "1_0", "-1", "315360000001"])
def test_an_invalid_expiration_is_refused(wire, expiration):
    wire.publish("key", b"", frames.properties(expiration=expiration))

    wire.expect_channel_error(406, Basic.Publish, f"invalid expiration '{expiration}'")
