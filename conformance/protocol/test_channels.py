import pytest
from pika.spec import Access, Basic, Channel, Queue

from conformance.support import frames
from conformance.support.frames import BODY, frame
from conformance.support.rules import extension, spec

pytestmark = spec("2.2.5")

CLOSE = Channel.Close(200, "", 0, 0)


@spec("channel.open")
def test_open_ok_is_empty(wire):
    wire.send(Channel.Open(), channel=2047)

    assert wire.read_frame() == (frames.METHOD, 2047, frames.payload_of(Channel.OpenOk("")))


@spec("channel.open")
def test_a_channel_must_be_opened_before_use(wire):
    wire.send(Basic.Qos(), channel=2)

    wire.expect_connection_error(504, Basic.Qos, "expected 'channel.open'")


@spec("channel.open")
def test_a_channel_opens_only_once(wire):
    wire.send(Channel.Open())

    wire.expect_connection_error(504, Channel.Open, "second 'channel.open'")


@spec("channel.close")
def test_a_closed_channel_cannot_be_used(wire):
    wire.call(CLOSE)
    wire.send(Basic.Qos())

    wire.expect_connection_error(504, Basic.Qos, "expected 'channel.open'")


@spec("channel.close")
def test_a_reopened_channel_starts_afresh(wire):
    queue = wire.queue(holding=[b"first", b"second"])
    wire.get(queue)

    wire.call(CLOSE)
    wire.call(Channel.Open())

    assert wire.get(queue).method.delivery_tag == 1


@spec("channel.close")
def test_frames_sent_before_the_client_answers_a_close_are_discarded(wire, name):
    queue = wire.queue()
    wire.send(Queue.Declare(queue=name(), passive=True))
    wire.publish(queue, b"too late")
    wire.send(Queue.Delete(queue=queue))

    wire.expect_channel_error(404, Queue.Declare)
    assert wire.count(queue) == 0


@spec("channel.close")
def test_a_close_that_crosses_the_brokers_is_answered(wire, name):
    wire.send(Queue.Declare(queue=name(), passive=True))
    wire.expect(Channel.Close)

    wire.send(CLOSE)

    wire.expect(Channel.CloseOk)


@spec("4.8")
def test_a_channel_error_leaves_other_channels_alone(wire, name):
    queue = wire.queue()
    wire.call(Channel.Open(), channel=2)
    wire.call(Basic.Consume(queue=queue, no_ack=True), channel=2)

    wire.send(Queue.Declare(queue=name(), passive=True))
    wire.expect_channel_error(404, Queue.Declare)

    wire.publish(queue, b"still here")
    assert wire.expect_content(channel=2).body == b"still here"


@spec("4.3")
def test_content_may_be_interleaved_between_channels(wire):
    one, two = wire.queue(), wire.queue()
    wire.call(Channel.Open(), channel=2)

    wire.write(
        frames.publish_frame(one, channel=1),
        frames.publish_frame(two, channel=2),
        frames.header_frame(3, channel=2),
        frames.header_frame(3, channel=1),
        frame(BODY, b"o", channel=1),
        frame(BODY, b"tw", channel=2),
        frame(BODY, b"ne", channel=1),
        frame(BODY, b"o", channel=2),
    )

    assert (wire.get(one).body, wire.get(two).body) == (b"one", b"two")


@spec("4.4")
def test_pipelined_methods_take_effect_and_are_answered_in_order(wire, name):
    queue = name()
    wire.write(
        frames.method_frame(Queue.Declare(queue=queue, durable=True)),
        frames.method_frame(Queue.Bind(queue=queue, exchange="amq.direct", routing_key=queue)),
        frames.method_frame(Basic.Consume(queue=queue, no_ack=True)),
        frames.publish_frame(queue, "amq.direct"),
        frames.header_frame(0),
    )

    for reply in Queue.DeclareOk, Queue.BindOk, Basic.ConsumeOk:
        wire.expect(reply)
    assert wire.expect_content().method.routing_key == queue


@spec("channel.flow")
def test_flow_may_be_switched_on(wire):
    assert wire.call(Channel.Flow(active=True)).active


@extension("access.request of AMQP 0-8")
def test_access_request_gets_ticket_one(wire):
    assert wire.call(Access.Request()).ticket == 1


@spec("4.8")
@pytest.mark.parametrize(
    ("method", "option"),
    [
        (Channel.Flow(active=False), "active=false"),
        (Basic.Qos(prefetch_size=1), "prefetch_size!=0"),
        (Basic.Recover(requeue=False), "requeue=false"),
    ],
    ids=["flow", "qos", "recover"],
)
def test_an_unsupported_option_closes_the_connection(wire, method, option):
    wire.send(method)

    wire.expect_connection_error(540, type(method), option)
