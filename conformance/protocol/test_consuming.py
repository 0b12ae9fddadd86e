import pytest
from pika.spec import Basic, Queue

from conformance.support.client import bodies
from conformance.support.rules import extension, on_all_queues, on_classic_queues, spec

pytestmark = spec("basic.consume")


@spec("basic.deliver")
def test_a_delivery_names_its_consumer_exchange_and_key(wire):
    exchange, queue = wire.exchange("topic"), wire.queue()
    wire.call(Queue.Bind(queue=queue, exchange=exchange, routing_key="#"))
    assert wire.consume(queue, consumer_tag="mine") == "mine"

    wire.publish("a.b", exchange=exchange)

    assert wire.expect_content().method == Basic.Deliver("mine", 1, False, exchange, "a.b")


def test_consume_ok_comes_before_the_backlog(wire):
    queue = wire.queue(holding=[b"waiting"])

    wire.send(Basic.Consume(queue=queue))

    wire.expect(Basic.ConsumeOk)
    assert wire.expect_content().body == b"waiting"


def test_the_broker_names_a_consumer_without_a_tag(wire):
    queue = wire.queue()

    first, second = wire.consume(queue), wire.consume(queue)

    assert first != second
    assert first.startswith("amq.ctag-")


def test_a_tag_cannot_be_used_twice_on_a_channel(wire):
    wire.consume(wire.queue(), consumer_tag="t")
    wire.send(Basic.Consume(queue=wire.queue(), consumer_tag="t"))

    wire.expect_connection_error(530, Basic.Consume, "reuse consumer tag 't'")


@pytest.mark.parametrize(("first", "second"), [(True, False), (False, True), (True, True)])
def test_an_exclusive_consumer_is_alone(wire, client, first, second):
    queue = client.queue()
    client.consume(queue, exclusive=first)
    wire.send(Basic.Consume(queue=queue, exclusive=second))

    wire.expect_channel_error(403, Basic.Consume, f"queue '{queue}'", "in exclusive use")


def test_exclusive_use_ends_with_its_consumer(client):
    queue = client.queue()
    client.consume(queue, exclusive=True).cancel()
    successor = client.consume(queue)

    client.publish(queue, "job")

    assert successor.next().body == "job"


@on_all_queues
def test_a_no_ack_delivery_is_settled_at_once(client):
    queue = client.queue(holding="ab")
    worker = client.another_channel()
    worker.consume(queue, auto_ack=True).take(2)

    worker.channel.close()

    assert client.drain(queue) == []


@spec("3.1.4")
@on_classic_queues
def test_ready_consumers_take_strict_turns(client):
    queue = client.queue()
    consumers = [client.another_channel().consume(queue) for _ in range(3)]

    client.fill(queue, "abcdefghi")

    assert ["".join(bodies(consumer.take(3))) for consumer in consumers] == ["adg", "beh", "cfi"]


def test_no_wait_suppresses_the_replies(wire):
    queue = wire.queue(holding=[b"job"])

    wire.send(Basic.Consume(queue=queue, consumer_tag="t", nowait=True))
    assert wire.expect_content().body == b"job"

    wire.send(Basic.Cancel("t", nowait=True))
    assert wire.call(Queue.Declare(queue=queue, passive=True)).consumer_count == 0


@spec("basic.cancel")
def test_cancel_stops_deliveries_and_frees_the_tag(wire):
    queue = wire.queue()
    wire.consume(queue, consumer_tag="t")

    assert wire.call(Basic.Cancel("t")).consumer_tag == "t"

    wire.publish(queue, b"later")
    wire.await_count(queue, 1)
    assert wire.consume(queue, consumer_tag="t") == "t"


@spec("basic.cancel")
def test_cancelling_an_unknown_consumer_is_no_error(wire):
    assert wire.call(Basic.Cancel("nobody")).consumer_tag == "nobody"


@spec("basic.cancel")
@on_all_queues
def test_a_cancelled_consumer_holds_its_messages_until_the_channel_closes(client):
    queue = client.queue(holding="ab")
    worker = client.another_channel()
    consumer = worker.consume(queue)
    first, _ = consumer.take(2)

    consumer.cancel()
    assert client.count(queue) == 0

    worker.channel.basic_ack(first.tag)
    worker.channel.close()
    assert bodies(client.take(queue, 1)) == ["b"]


@extension("consumer cancel notification")
@on_all_queues
def test_a_consumer_is_told_when_its_queue_is_deleted(wire, client):
    queue = client.queue()
    tag = wire.consume(queue)

    client.channel.queue_delete(queue)

    assert wire.expect(Basic.Cancel) == Basic.Cancel(tag, nowait=True)
    assert wire.consume(client.queue(), consumer_tag=tag) == tag


@extension("consumer cancel notification")
def test_a_client_without_the_capability_is_not_told(dial, client):
    queue = client.queue()
    wire = dial().open(capabilities={})
    wire.consume(queue)

    client.channel.queue_delete(queue)

    wire.expect_silence()


@spec("basic.get")
def test_get_takes_the_oldest_and_counts_the_rest(wire):
    queue = wire.queue(holding=[b"a", b"b", b"c"])

    got = wire.get(queue)

    assert (got.method, got.body) == (Basic.GetOk(1, False, "", queue, message_count=2), b"a")


@spec("basic.get")
def test_get_says_when_the_queue_is_empty(wire):
    wire.send(Basic.Get(queue=wire.queue()))

    wire.expect(Basic.GetEmpty)


@spec("basic.deliver")
def test_delivery_tags_count_every_get_and_delivery_on_the_channel(client):
    queues = [client.queue(holding="a") for _ in range(4)]

    messages = [
        client.get(queues[0], auto_ack=True),
        client.consume(queues[1]).next(),
        client.consume(queues[2], auto_ack=True).next(),
        client.get(queues[3]),
    ]

    assert [message.tag for message in messages] == [1, 2, 3, 4]
