import pytest
from pika.exceptions import NackError
from pika.spec import Basic, Confirm, Tx

from conformance.support.client import bodies, dead_letters_to
from conformance.support.rules import extension, on, on_all_queues, on_classic_queues

pytestmark = extension("queue length limit")

ROOM_FOR_ONE = {"x-max-length": 1, "x-overflow": "reject-publish"}


@on_all_queues
@pytest.mark.parametrize("overflow", [{}, {"x-overflow": "drop-head"}], ids=["default", "explicit"])
def test_a_full_queue_drops_its_oldest(client, overflow):
    queue, dead = client.queue_with_dead_letters({"x-max-length": 2} | overflow, holding="abcd")

    assert client.drain(queue) == ["c", "d"]
    assert bodies(client.take(dead, 2)) == ["a", "b"]


@on_classic_queues
def test_the_byte_limit_counts_bodies_only(client):
    queue = client.queue({"x-max-length-bytes": 6, "x-max-length": 100})

    client.fill(queue, ["aa", "bb", "cc", "dddd"], headers={"padding": "x" * 100})

    assert client.drain(queue) == ["cc", "dddd"]


@on_classic_queues
def test_a_body_above_the_byte_limit_empties_the_queue(client):
    assert client.drain(client.queue({"x-max-length-bytes": 3}, holding=["a", "large"])) == []


@on_classic_queues
@pytest.mark.parametrize("limit", ["x-max-length", "x-max-length-bytes"])
def test_unacked_messages_count_only_once_they_are_requeued(client, limit):
    queue, dead = client.queue_with_dead_letters({limit: 2}, holding="a")
    held = client.get(queue)
    client.fill(queue, "bc")
    assert (client.count(queue), client.count(dead)) == (2, 0)

    client.channel.basic_reject(held.tag, requeue=True)

    assert bodies(client.take(dead, 1)) == ["a"]
    assert client.drain(queue) == ["b", "c"]


def test_a_limit_of_zero_delivers_only_to_a_ready_consumer(client):
    queue = client.queue({"x-max-length": 0}, holding=["nobody there"])
    consumer = client.consume(queue)

    client.publish(queue, "consumer ready")

    assert consumer.next().body == "consumer ready"


@on_classic_queues
@pytest.mark.parametrize("limit", ["x-max-length", "x-max-length-bytes"])
def test_reject_publish_nacks_until_there_is_room(wire, client, limit):
    queue = client.queue({limit: 2, "x-overflow": "reject-publish"})
    wire.call(Confirm.Select())

    for body in b"a", b"b", b"c":
        wire.publish(queue, body)
    assert wire.expect_confirms(3) == [Basic.Ack, Basic.Ack, Basic.Nack]

    client.get(queue)
    client.publish(queue, "d")
    assert client.drain(queue) == ["b", "d"]


@on("quorum")
def test_a_quorum_queue_refuses_publishes_soon_after_its_limit(client):
    queue = client.queue(ROOM_FOR_ONE, holding="a")

    with pytest.raises(NackError):
        client.fill(queue, "bcdefghij")

    assert client.get(queue).body == "a"


@on_classic_queues
def test_other_queues_keep_their_copies_of_a_nacked_message(client):
    exchange = client.exchange("fanout")
    roomy, full = client.bound_queue(exchange), client.queue(ROOM_FOR_ONE, holding="a")
    client.channel.queue_bind(full, exchange)

    with pytest.raises(NackError):
        client.publish("", "b", exchange)

    assert (bodies(client.take(roomy, 1)), client.drain(full)) == (["b"], ["a"])


@on_classic_queues
def test_only_reject_publish_dlx_dead_letters_the_newcomer(client):
    dead = client.queue()
    for overflow in "reject-publish", "reject-publish-dlx":
        arguments = {"x-max-length": 1, "x-overflow": overflow} | dead_letters_to(dead)
        queue = client.queue(arguments, holding=["first"])
        with pytest.raises(NackError):
            client.publish(queue, overflow)
        assert client.drain(queue) == ["first"]

    [letter] = client.take(dead, 1)
    assert (letter.body, letter.headers["x-first-death-reason"]) == ("reject-publish-dlx", "maxlen")


def test_a_commit_fails_if_a_queue_refuses_its_message(wire):
    queue = wire.queue(ROOM_FOR_ONE, holding=[b"a"])
    wire.call(Tx.Select())
    wire.publish(queue, b"b")

    wire.send(Tx.Commit())

    wire.expect_channel_error(406, Tx.Commit, "partial tx completion")
