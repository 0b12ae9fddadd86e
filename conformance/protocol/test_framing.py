import random

import pytest
from pika.spec import Basic, Channel, Queue

from conformance.support import frames
from conformance.support.fields import Field, table
from conformance.support.frames import BODY, HEARTBEAT, METHOD, frame
from conformance.support.rules import differs, spec

pytestmark = spec("4.2.3")

MIB = 1 << 20
QOS = frames.payload_of(Basic.Qos())


def test_a_frame_must_end_with_the_end_marker(wire):
    wire.write(frame(METHOD, QOS)[:-1], b"\x00")

    wire.expect_connection_error(501, None, "end")


def test_a_heartbeat_must_end_with_the_end_marker(wire):
    wire.write(frame(HEARTBEAT, b"", channel=0)[:-1], b"\x00")

    wire.expect_connection_error(501, None, "end")


def test_an_unknown_frame_type_is_refused(wire):
    wire.write(frame(9, b"what"))

    wire.expect_connection_error(501, None, "type", "9")


def test_a_heartbeat_belongs_on_channel_zero(wire):
    wire.write(frame(HEARTBEAT, b"", channel=1))

    wire.expect_connection_error(505, None)


def test_a_frame_above_the_negotiated_size_is_refused(dial):
    wire = dial().open(frame_max=8192)
    wire.write(frames.publish_frame("any"), frames.header_frame(9000), frame(BODY, bytes(9000)))

    wire.expect_connection_error(501, None, "9000")


def test_a_payload_as_long_as_the_negotiated_size_is_tolerated(dial):
    wire = dial().open(frame_max=8192)
    queue = wire.queue()
    wire.write(frames.publish_frame(queue), frames.header_frame(8192), frame(BODY, bytes(8192)))

    assert wire.get(queue).body == bytes(8192)


def test_frames_may_be_split_at_any_byte(wire, dial):
    queue = wire.queue()
    properties = frames.properties(message_id="split")
    data = frames.publish_frame(queue) + frames.header_frame(5, properties) + frame(BODY, b"whole")
    bystander = dial().open()

    for byte in data:
        wire.write(bytes([byte]))
        # A round trip elsewhere gives the broker time to read this byte on its own.
        bystander.expect_silence()

    assert wire.get(queue)[1:] == (properties, b"whole")


@spec("4.2.4")
@pytest.mark.parametrize(
    "payload",
    [
        pytest.param(QOS[:-1], id="truncated arguments"),
        pytest.param(QOS + b"\x00", id="trailing bytes"),
        pytest.param(frames.payload_of(Channel.Open("abc"))[:-1], id="truncated final string"),
        pytest.param(frames.payload_of(Basic.Ack(1))[:-1], id="truncated ack"),
        pytest.param(frames.payload_of(Basic.Ack(1)) + b"\x00", id="overlong ack"),
        pytest.param(frames.payload_of(Basic.Publish(0, "", "key"))[:-2], id="truncated publish"),
    ],
)
def test_arguments_must_fill_the_frame_exactly(wire, payload):
    wire.write(frame(METHOD, payload))

    wire.expect_connection_error(501, None, "decode")


@spec("4.2.4")
def test_a_method_frame_too_short_for_its_ids_is_refused(wire):
    wire.write(frame(METHOD, QOS[:2]))

    wire.expect_connection_error(501, None)


@spec("4.2.4")
def test_an_unknown_method_drops_the_client(wire):
    wire.write(frame(METHOD, b"\x00\x3c\x03\xe7"))

    wire.expect_hang_up()


@spec("4.2.5.5")
@pytest.mark.parametrize("letter", "?U")
def test_an_unknown_field_type_in_arguments_drops_the_client(wire, name, letter):
    wire.send(Queue.Declare(queue=name()), arguments=table({"odd": Field(letter, b"\x00\x01")}))

    wire.expect_hang_up()


@spec("4.2.6")
@pytest.mark.parametrize(
    "content", [frames.header_frame(1), frame(BODY, b"x")], ids=["header", "body"]
)
def test_content_needs_a_publish(wire, content):
    wire.write(content)

    wire.expect_connection_error(505, None, "expected method frame")


@spec("4.2.6")
@pytest.mark.parametrize("other", [frame(METHOD, QOS), frame(BODY, b"x")], ids=["method", "body"])
def test_a_publish_needs_a_header(wire, other):
    wire.write(frames.publish_frame("any"), other)

    wire.expect_connection_error(505, Basic.Publish, "expected content header")


@spec("4.2.6")
def test_no_method_may_interrupt_a_body(wire):
    wire.write(frames.publish_frame("any"), frames.header_frame(2), frame(BODY, b"x"))
    wire.send(Basic.Qos())

    wire.expect_connection_error(505, Basic.Publish, "expected content body")


@spec("4.2.6.2")
def test_a_body_may_come_in_any_pieces_with_heartbeats_between(wire):
    queue = wire.queue()
    wire.write(frames.publish_frame(queue), frames.header_frame(5), frame(BODY, b"A"))
    wire.write(frame(BODY, b""), frame(HEARTBEAT, b"", channel=0), frame(BODY, b"MQP\xce"))

    assert wire.get(queue).body == b"AMQP\xce"


@spec("4.2.6.2")
@pytest.mark.parametrize("size", [0, 1, 131_063, 131_064, 131_065, 2 * 131_064, 3 * MIB])
def test_a_body_comes_back_whole(wire, size):
    body = random.Random(size).randbytes(size)
    queue = wire.queue(holding=[body])

    assert wire.get(queue).body == body
    wire.expect_silence()


@spec("4.2.6.2")
@pytest.mark.parametrize(
    "frame_max",
    [8192, pytest.param(4096, marks=differs("RabbitMQ 4 refuses the smallest legal frame size"))],
)
def test_a_body_is_cut_to_the_frame_size_of_its_reader(wire, dial, frame_max):
    body = random.Random(0).randbytes(200_000)
    queue = wire.queue(holding=[body])
    reader = dial().open(frame_max=frame_max)

    reader.consume(queue, no_ack=True)

    assert reader.expect_content().body == body


@spec("4.2.6.2")
@differs("RabbitMQ 4 limits bodies to 16 MiB")
def test_a_body_above_16_mib_is_accepted(wire):
    body = bytes(16 * MIB + 1)

    assert wire.get(wire.queue(holding=[body])).body == body


@spec("4.2.6.1")
@differs("RabbitMQ refuses a large message only once its body has arrived")
def test_a_body_above_128_mib_is_refused_from_its_header(wire):
    size = 128 * MIB + 1
    wire.write(frames.publish_frame("any"), frames.header_frame(size))

    wire.expect_channel_error(406, Basic.Publish, f"message size {size}", "larger")


@spec("4.2.6.2")
def test_the_body_of_an_oversized_message_is_discarded(wire):
    size = 128 * MIB + 1
    mebibyte = frames.body_frames(bytes(MIB))
    wire.write(frames.publish_frame("any"), frames.header_frame(size), frame(BODY, b"x"))
    for _ in range(128):
        wire.write(mebibyte)

    wire.expect_channel_error(406, Basic.Publish, f"message size {size}", "larger")
