import pytest
from pika.spec import Basic, Channel

from conformance.support.client import bodies
from conformance.support.rules import differs, extension, on, on_all_queues, spec

pytestmark = spec("basic.qos")

BACKLOG = "abcdefghij"


def assert_holds(consumer, queue, count):
    """The consumer is given `count` messages of the backlog in all, and the rest stay ready."""
    client = consumer.client
    client.wait_until(lambda: len(consumer.received) >= count, f"{count} deliveries")
    assert client.count(queue) == len(BACKLOG) - count


@on_all_queues
@pytest.mark.parametrize("settle", ["basic_ack", "basic_nack", "basic_reject"])
def test_settling_a_message_makes_room_for_one_more(client, settle):
    queue = client.queue(holding=BACKLOG)
    consumer = client.consume(queue, prefetch=2)
    assert_holds(consumer, queue, 2)

    options = {} if settle == "basic_ack" else {"requeue": False}
    getattr(client.channel, settle)(consumer.next().tag, **options)

    assert_holds(consumer, queue, 3)


def test_zero_means_no_limit(client):
    queue = client.queue(holding=BACKLOG)
    client.channel.basic_qos(prefetch_count=1)

    assert_holds(client.consume(queue, prefetch=0), queue, 10)


@pytest.mark.parametrize("global_qos", [False, True])
def test_no_ack_consumers_and_gets_are_not_limited(client, global_qos):
    queue = client.queue(holding=BACKLOG)
    client.channel.basic_qos(prefetch_count=1, global_qos=global_qos)

    assert bodies([client.get(queue), client.get(queue)]) == ["a", "b"]
    assert bodies(client.consume(queue, auto_ack=True).take(8)) == list("cdefghij")


@on_all_queues
def test_a_full_consumer_is_passed_over(client):
    queue = client.queue()
    slow = client.consume(queue, prefetch=1)
    client.publish(queue, "a")
    assert slow.next().body == "a"
    fast = client.another_channel().consume(queue)

    client.fill(queue, "bcd")

    assert bodies(fast.take(3)) == ["b", "c", "d"]


@extension("consumer prefetch")
def test_each_consumer_keeps_the_limit_it_started_with(client):
    one, two = client.queue(holding=BACKLOG), client.queue(holding=BACKLOG)

    first, second = client.consume(one, prefetch=2), client.consume(two, prefetch=5)

    assert_holds(second, two, 5)
    assert_holds(first, one, 2)


@extension("consumer prefetch")
def test_a_global_limit_applies_on_top_of_each_consumers(client):
    one, two = client.queue(holding=BACKLOG), client.queue(holding=BACKLOG)
    client.channel.basic_qos(prefetch_count=2)
    client.channel.basic_qos(prefetch_count=3, global_qos=True)

    assert_holds(client.consume(one), one, 2)
    assert_holds(client.consume(two), two, 1)


@extension("consumer prefetch")
def test_a_consumer_limit_clears_an_earlier_global_one(client):
    one, two = client.queue(holding=BACKLOG), client.queue(holding=BACKLOG)
    client.channel.basic_qos(prefetch_count=3, global_qos=True)
    client.channel.basic_qos(prefetch_count=2)

    assert_holds(client.consume(one), one, 2)
    assert_holds(client.consume(two), two, 2)


def test_raising_the_global_limit_reaches_a_running_consumer(client):
    queue = client.queue(holding=BACKLOG)
    client.channel.basic_qos(prefetch_count=1, global_qos=True)
    consumer = client.consume(queue)
    assert_holds(consumer, queue, 1)

    client.channel.basic_qos(prefetch_count=4, global_qos=True)

    assert_holds(consumer, queue, 4)


def test_room_under_the_global_limit_goes_to_another_queue(client):
    one, two = client.queue(holding="a"), client.queue(holding=BACKLOG)
    client.channel.basic_qos(prefetch_count=1, global_qos=True)
    held = client.consume(one).next()
    waiting = client.consume(two)
    assert_holds(waiting, two, 0)

    client.channel.basic_ack(held.tag)

    assert_holds(waiting, two, 1)


def test_the_global_limit_covers_one_channel(wire):
    wire.call(Basic.Qos(prefetch_count=1, global_qos=True))
    queue = wire.queue(holding=[b"a", b"b"])
    wire.call(Channel.Open(), channel=2)

    wire.call(Basic.Consume(queue=queue), channel=2)

    assert [wire.expect_content(channel=2).body for _ in range(2)] == [b"a", b"b"]


@differs("RabbitMQ's quorum queues refuse a global limit")
@on("quorum")
def test_the_global_limit_applies_to_quorum_queues(client):
    queue = client.queue(holding=BACKLOG)
    client.channel.basic_qos(prefetch_count=2, global_qos=True)

    assert_holds(client.consume(queue), queue, 2)
