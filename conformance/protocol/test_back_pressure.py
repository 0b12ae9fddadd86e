import select

from pika.spec import Basic

from conformance.support import frames
from conformance.support.rules import differs, spec

pytestmark = spec("2.2.5")

BODY = bytes(100_000)
FAR_MORE_THAN_BUFFERS_HOLD = 128 << 20
STALLED_SECONDS = 2


def test_a_consumer_that_does_not_read_leaves_the_backlog_to_others(wire, dial):
    count = 600
    queue = wire.queue(holding=[BODY] * count)
    stalled = dial().open()
    stalled.consume(queue, no_ack=True)
    stalled.expect_content()

    taken = wire.get(queue)

    assert taken.method.message_count > count // 4
    for _ in range(count - 2):
        assert stalled.expect_content().body == BODY
    assert wire.count(queue) == 0


@differs("RabbitMQ keeps reading, and holds the replies in memory")
def test_a_client_that_does_not_read_its_replies_stops_being_read(wire, dial, name):
    returned = frames.publish_frame(name(), mandatory=True)
    returned += frames.header_frame(len(BODY)) + frames.body_frames(BODY)
    sent = 0

    while select.select([], [wire.socket], [], STALLED_SECONDS)[1]:
        sent += wire.socket.send(returned[sent % len(returned) :])
        assert sent < FAR_MORE_THAN_BUFFERS_HOLD

    dial().open().expect_silence()
    for _ in range(sent // len(returned)):
        assert wire.expect_content(Basic.Return).body == BODY
