import pytest
from pika.spec import Basic, Channel

from conformance.support.client import bodies
from conformance.support.rules import extension, on_all_queues, on_classic_queues, spec

pytestmark = spec("basic.ack")


def history(messages):
    return [(message.body, message.redelivered) for message in messages]


@on_all_queues
@pytest.mark.parametrize(
    ("tag", "multiple", "left"),
    [(2, False, "acd"), (3, True, "d"), (0, True, "")],
    ids=["one", "up to a tag", "all"],
)
def test_ack_settles(client, tag, multiple, left):
    queue = client.queue(holding="abcd")
    worker = client.another_channel()
    worker.consume(queue).take(4)

    worker.channel.basic_ack(tag, multiple)
    worker.channel.close()

    assert bodies(client.take(queue, len(left))) == list(left)


def test_a_multiple_ack_spans_queues_and_skips_settled_tags(client):
    one, two = client.queue(holding="ab"), client.queue(holding="cd")
    worker = client.another_channel()
    for queue in one, two, one, two:
        worker.get(queue)

    worker.channel.basic_ack(2)
    worker.channel.basic_ack(3, multiple=True)
    worker.channel.close()

    assert bodies(client.take(two, 1)) == ["d"]
    assert client.drain(one) == []


def test_acking_everything_when_nothing_is_outstanding_is_no_error(wire):
    wire.send(Basic.Ack(0, multiple=True))

    wire.expect_silence()


@pytest.mark.parametrize(
    "method",
    [
        pytest.param(Basic.Ack(9), id="ack"),
        pytest.param(Basic.Ack(9, multiple=True), id="multiple ack"),
        pytest.param(Basic.Ack(0), id="zero"),
        pytest.param(Basic.Ack(2**64 - 1), id="largest"),
        pytest.param(Basic.Nack(9), id="nack"),
        pytest.param(Basic.Reject(9), id="reject"),
    ],
)
def test_an_unknown_tag_closes_the_channel(wire, method):
    queue = wire.queue(holding=[b"held"])
    wire.get(queue, no_ack=False)

    wire.send(method)

    wire.expect_channel_error(406, type(method), f"unknown delivery tag {method.delivery_tag}")
    assert wire.get(queue).method.redelivered


@pytest.mark.parametrize("no_ack", [False, True], ids=["acked", "no-ack"])
def test_a_settled_tag_is_unknown(wire, no_ack):
    wire.get(wire.queue(holding=[b"job"]), no_ack)
    if not no_ack:
        wire.send(Basic.Ack(1))
        wire.expect_silence()

    wire.send(Basic.Ack(1))

    wire.expect_channel_error(406, Basic.Ack, "unknown delivery tag 1")


def test_a_tag_belongs_to_its_channel(wire):
    wire.call(Channel.Open(), channel=2)
    wire.call(Basic.Consume(queue=wire.queue(holding=[b"job"])), channel=2)
    wire.expect_content(channel=2)

    wire.send(Basic.Ack(1))

    wire.expect_channel_error(406, Basic.Ack, "unknown delivery tag 1")


@spec("basic.reject")
@on_all_queues
def test_reject_without_requeue_discards(client):
    queue = client.queue(holding="ab")
    worker = client.another_channel()

    worker.discard_next(queue)
    worker.channel.close()

    assert client.drain(queue) == ["b"]


@spec("basic.reject")
@on_classic_queues
def test_messages_requeued_in_any_order_regain_their_positions(client):
    queue = client.queue(holding="abcd")
    a, b, c = (client.get(queue) for _ in range(3))

    for message in b, c, a:
        client.channel.basic_reject(message.tag, requeue=True)

    again = client.take(queue, 4)
    assert history(again) == [("a", True), ("b", True), ("c", True), ("d", False)]
    assert [message.tag for message in again] == [4, 5, 6, 7]


@extension("basic.nack")
@on_all_queues
@pytest.mark.parametrize(("requeue", "left"), [(True, "abc"), (False, "c")])
def test_nack_covers_several_messages(client, requeue, left):
    queue = client.queue(holding="abc")
    _, second = client.get(queue), client.get(queue)

    client.channel.basic_nack(second.tag, multiple=True, requeue=requeue)

    client.await_count(queue, len(left))
    assert client.drain(queue) == list(left)


@spec("basic.recover")
@pytest.mark.parametrize("recover", [Basic.Recover, Basic.RecoverAsync])
def test_recover_requeues_everything_unacked(wire, recover):
    queue = wire.queue(holding=[b"a", b"b"])
    wire.get(queue, no_ack=False)
    wire.get(queue, no_ack=False)

    wire.send(recover(requeue=True))
    if recover is Basic.Recover:
        wire.expect(Basic.RecoverOk)

    again = [wire.get(queue), wire.get(queue)]
    assert [(got.body, got.method.redelivered) for got in again] == [(b"a", True), (b"b", True)]


@spec("4.5")
@on_all_queues
@pytest.mark.parametrize("closed", ["channel", "connection"])
def test_a_close_requeues_unacked_messages_in_order(client, connect, closed):
    queue = client.queue(holding="abc")
    worker = connect()
    worker.consume(queue, prefetch=2).take(2)

    getattr(worker, closed).close()

    client.await_count(queue, 3)
    taken = client.take(queue, 3)
    assert bodies(taken) == ["a", "b", "c"]
    assert taken[0].redelivered
    assert taken[1].redelivered


@spec("4.5")
@on_all_queues
def test_a_lost_socket_hands_its_messages_to_a_waiting_consumer(client, wire):
    queue = client.queue(holding="abc")
    wire.consume(queue)
    for _ in range(3):
        wire.expect_content()
    successor = client.consume(queue)

    wire.close()

    assert history(successor.take(3)) == [("a", True), ("b", True), ("c", True)]
