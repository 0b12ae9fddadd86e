import time
from datetime import UTC, datetime

import pytest
from pika.spec import Basic, Queue

from conformance.support.client import bodies
from conformance.support.fields import Field, read_headers
from conformance.support.rules import differs, extension, on

pytestmark = [extension("streams"), on("stream")]

KILOBYTE = 1000
SMALL_SEGMENTS = {"x-stream-max-segment-size-bytes": KILOBYTE}


def read(client, stream, offset=None, prefetch=100):
    arguments = {} if offset is None else {"x-stream-offset": offset}
    return client.consume(stream, prefetch, arguments=arguments)


def oldest(client, stream):
    # RabbitMQ drops a reader that starts while retention is removing a segment.
    client.let_pass(200)
    reader = client.another_channel()
    message = read(reader, stream, "first", prefetch=1).next()
    reader.channel.close()
    return message


def test_every_consumer_reads_every_message_whatever_others_did(client):
    stream = client.queue(holding="abc")
    acked, rejected, nacked = read(client, stream, "first").take(3)
    client.channel.basic_ack(acked.tag)
    client.channel.basic_reject(rejected.tag, requeue=False)
    client.channel.basic_nack(nacked.tag, requeue=True)

    replay = read(client, stream, "first").take(3)

    assert bodies(replay) == ["a", "b", "c"]
    assert [message.headers["x-stream-offset"] for message in replay] == [0, 1, 2]
    assert not any(message.redelivered for message in replay)


def test_the_offset_is_a_64_bit_header_beside_the_publishers_own(wire, client):
    stream = client.queue()
    client.publish(stream, headers={"own": "kept"})
    wire.call(Basic.Qos(prefetch_count=1))

    wire.consume(stream, {"x-stream-offset": "first"})

    assert read_headers(wire.expect_content().properties) == {
        "own": Field("S", "kept"),
        "x-stream-offset": Field("l", 0),
    }


@pytest.mark.parametrize(
    ("offset", "expected"),
    [
        ("first", "abcd"),
        ("last", "cd"),
        ("next", "d"),
        (None, "d"),
        (0, "abcd"),
        (1, "bcd"),
        (3, "d"),
        ("1h", "abcd"),
        pytest.param(datetime(2001, 1, 1, tzinfo=UTC), "abcd", id="long ago"),
    ],
)
def test_a_consumer_starts_at_its_offset_and_follows_the_stream(client, offset, expected):
    stream = client.queue(holding="abc")
    consumer = read(client, stream, offset)

    client.publish(stream, "d")

    assert bodies(consumer.take(len(expected))) == list(expected)


def test_a_timestamp_or_an_interval_skips_older_messages(client):
    stream = client.queue(holding=["old"])
    client.let_pass(2100)
    a_second_ago = datetime.fromtimestamp(int(time.time()) - 1, UTC)

    consumers = [read(client, stream, "2s"), read(client, stream, a_second_ago)]
    client.publish(stream, "new")

    assert [consumer.next().body for consumer in consumers] == ["new", "new"]


def test_acks_give_a_consumer_room_to_read_on(wire, client):
    stream = client.queue(holding="abc")
    wire.call(Basic.Qos(prefetch_count=2))
    wire.consume(stream, {"x-stream-offset": "first"})
    assert [wire.expect_content().body for _ in range(2)] == [b"a", b"b"]
    wire.expect_silence()

    wire.send(Basic.Ack(2, multiple=True))

    assert wire.expect_content().body == b"c"


def test_a_stream_keeps_the_exchange_and_key(client):
    exchange = client.exchange("topic")
    stream = client.bound_queue(exchange, "#")
    client.publish("a.b", exchange=exchange)

    delivery = read(client, stream, "first").next().method

    assert (delivery.exchange, delivery.routing_key) == (exchange, "a.b")


def test_retention_by_size_drops_the_oldest_and_leaves_offsets_as_they_were(client):
    stream = client.queue({"x-max-length-bytes": 5000} | SMALL_SEGMENTS)
    client.fill(stream, ["old".ljust(KILOBYTE)] * 10 + ["new".ljust(KILOBYTE)] * 10)

    client.wait_until(lambda: oldest(client, stream).body.startswith("new"), "old messages to go")

    assert oldest(client, stream).headers["x-stream-offset"] >= 10


def test_retention_by_age_drops_old_messages_as_new_ones_arrive(client):
    stream = client.queue({"x-max-age": "1s"} | SMALL_SEGMENTS, holding=["old".ljust(KILOBYTE)] * 3)
    client.let_pass(1000)

    def old_messages_are_gone():
        client.publish(stream, "new".ljust(KILOBYTE))
        return oldest(client, stream).body.startswith("new")

    client.wait_until(old_messages_are_gone, "old messages to go")


def test_a_consumer_needs_a_prefetch_limit(wire, client):
    wire.send(Basic.Consume(queue=client.queue()))

    wire.expect_channel_error(406, Basic.Consume, "prefetch count is not set")


@pytest.mark.parametrize(
    "request_for",
    [
        pytest.param(lambda stream: Basic.Get(queue=stream), id="get"),
        pytest.param(lambda stream: Queue.Purge(queue=stream), id="purge"),
        pytest.param(lambda stream: Basic.Consume(queue=stream, no_ack=True), id="no-ack"),
    ],
)
def test_a_stream_does_not_support(wire, client, request_for):
    request = request_for(client.queue())
    wire.call(Basic.Qos(prefetch_count=1))
    wire.send(request)

    wire.expect_connection_error(540, type(request), "not supported by stream")


@differs("RabbitMQ fails with an internal error")
def test_an_unknown_offset_is_refused(wire, client):
    wire.call(Basic.Qos(prefetch_count=1))
    wire.send(Basic.Consume(queue=client.queue(), arguments={"x-stream-offset": "foo"}))

    wire.expect_channel_error(406, Basic.Consume, "x-stream-offset")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"x-stream-filter": "red"}, ["red", "red"]),
        ({"x-stream-filter": ["red", "blue"]}, ["red", "blue", "red"]),
        ({"x-stream-filter": "red", "x-stream-match-unfiltered": True}, ["red", "plain", "red"]),
    ],
    ids=["one", "several", "unfiltered too"],
)
def test_a_filter_chooses_messages_by_their_filter_value(client, arguments, expected):
    stream = client.queue()
    for body in "green", "red", "plain", "blue", "red":
        headers = None if body == "plain" else {"x-stream-filter-value": body}
        client.publish(stream, body, headers=headers)

    consumer = client.consume(stream, 100, arguments=arguments | {"x-stream-offset": "first"})

    assert bodies(consumer.take(len(expected))) == expected
