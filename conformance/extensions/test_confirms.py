from pika.spec import Basic, Confirm

from conformance.support import frames
from conformance.support.rules import extension, on_all_queues

pytestmark = extension("publisher confirms")

PERSISTENT = frames.properties(delivery_mode=2)


@on_all_queues
def test_every_publish_is_confirmed_once_and_is_then_in_its_queue(wire, client):
    queue = client.queue()
    wire.call(Confirm.Select())

    for _ in range(200):
        wire.publish(queue, b"job", PERSISTENT)

    assert wire.expect_confirms(200) == [Basic.Ack] * 200
    wire.expect_silence()
    assert client.count(queue) == 200


def test_durable_transient_and_unroutable_publishes_share_one_sequence(wire, name):
    keys = [wire.queue(durable=True), wire.queue(), name()]
    wire.call(Confirm.Select())

    for key in keys * 20:
        wire.publish(key, b"job", PERSISTENT)

    assert wire.expect_confirms(60) == [Basic.Ack] * 60
    wire.expect_silence()


def test_the_sequence_starts_at_the_first_select(wire):
    queue = wire.queue(holding=[b"before"])

    for number in 1, 2:
        wire.call(Confirm.Select())
        wire.publish(queue)
        assert wire.expect_confirms(1, first=number) == [Basic.Ack]


def test_no_wait_suppresses_select_ok(wire):
    queue = wire.queue()
    wire.send(Confirm.Select(nowait=True))

    wire.publish(queue)

    assert wire.expect_confirms(1) == [Basic.Ack]


def test_an_unroutable_mandatory_message_is_returned_and_then_acked(wire, name):
    wire.call(Confirm.Select())

    wire.publish(name(), mandatory=True)

    assert wire.expect_content(Basic.Return).method.reply_code == 312
    assert wire.expect_confirms(1) == [Basic.Ack]
