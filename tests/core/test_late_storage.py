"""What waits for the disk, what does not, and the order in which held frames are answered."""

import pytest
from pika.spec import Basic, Channel, Confirm, Connection, Exchange, Queue, Tx

from conformance.support.frames import method_frame
from tests.support.peer import bodies, publication
from tests.support.rig import CRAMPED, Rig

CLOSE = Channel.Close(200, "", 0, 0)


def confirms(peer):
    return [(reply.method.NAME, reply.tag) for reply in peer.take(Basic.Ack, Basic.Nack)]


def test_a_confirm_waits_for_the_sync_and_the_delivery_does_not(rig, peer):
    peer.consume(peer.queue("q"))
    peer.call(Confirm.Select())

    with rig.stalled_disk():
        peer.publish("q", "a")
        assert peer.heard() == ["Basic.Deliver"]

    assert confirms(peer) == [("Basic.Ack", 1)]


def test_a_transient_message_is_confirmed_at_once_unless_it_follows_a_persistent_one(rig, peer):
    peer.queue("q")
    peer.call(Confirm.Select())

    with rig.stalled_disk():
        for mode in 1, 2, 1:
            peer.publish("q", delivery_mode=mode)
        assert confirms(peer) == [("Basic.Ack", 1)]

    assert confirms(peer) == [("Basic.Ack", 3)]


def test_a_nack_keeps_its_place_among_the_acks(rig, peer):
    peer.queue("q")
    peer.queue("full", {"x-max-length": 0, "x-overflow": "reject-publish"})
    peer.call(Confirm.Select())

    peer.put(*map(publication, ["q", "q", "full", "q"]))

    assert confirms(peer) == [("Basic.Ack", 2), ("Basic.Nack", 3), ("Basic.Ack", 4)]


@pytest.mark.parametrize("queue_type", ["quorum", "stream"])
def test_these_queues_sync_transient_messages_too(rig, peer, queue_type):
    peer.queue("q", {"x-queue-type": queue_type})
    peer.call(Confirm.Select())

    with rig.stalled_disk():
        peer.publish("q", delivery_mode=1)
        assert peer.heard() == []

    assert peer.heard() == ["Basic.Ack"]
    assert rig.crash().count("q") == 1


@pytest.mark.parametrize(
    "method",
    [
        Queue.Declare(queue="new", durable=True),
        Queue.Bind(0, "q", "x", "other"),
        Queue.Unbind(0, "q", "x", ""),
        Queue.Purge(queue="q"),
        Queue.Delete(queue="q"),
        Exchange.Declare(exchange="new", durable=True),
        Exchange.Bind(0, "x", "amq.direct"),
        Exchange.Delete(exchange="x"),
    ],
    ids=lambda method: method.NAME,
)
def test_a_durable_change_is_answered_after_its_sync(rig, peer, method):
    peer.bind(peer.queue("q", holding=["a"]), peer.exchange("x"))

    with rig.stalled_disk():
        peer.send(method)
        assert peer.heard() == []

    assert peer.heard() == [f"{method.NAME}Ok"]


def test_so_is_a_declaration_of_what_another_client_has_only_just_declared(rig, peer):
    other = rig.connect()

    with rig.stalled_disk():
        for client in peer, other:
            client.send(Queue.Declare(queue="q", durable=True))
        assert other.heard() == []

    assert other.heard() == ["Queue.DeclareOk"]


def test_frames_behind_a_wait_keep_their_order_and_other_channels_go_on(rig, peer):
    peer.call(Channel.Open(), 2)

    with rig.stalled_disk():
        peer.send(Queue.Declare(queue="q", durable=True))
        peer.publish("q", "a")
        peer.send(Basic.Get(queue="q"))
        peer.send(Basic.Qos(), 2)
        assert [reply.channel for reply in peer.take()] == [2]

    assert peer.heard() == ["Queue.DeclareOk", "Basic.GetOk"]


def test_held_frames_are_bounded(rig, peer):
    sent = 0

    with rig.stalled_disk():
        peer.send(Queue.Declare(queue="q", durable=True))
        while peer.is_read:
            peer.publish("q", "x" * 100_000, delivery_mode=1)
            sent += 1
            assert sent < 20

    assert peer.is_read
    assert len(peer.drain("q")) == sent


def test_a_publisher_is_not_read_while_the_disk_is_behind(rig, peer):
    peer.queue("q")

    with rig.stalled_disk():
        for _ in range(8):
            peer.publish("q", "x" * 100_000)
        assert not peer.is_read

    assert peer.is_read


def test_a_light_publisher_is_still_read_while_another_has_put_the_disk_behind(rig, peer):
    peer.queue("q")
    light = rig.connect()

    with rig.stalled_disk():
        for _ in range(8):
            peer.publish("q", "x" * 100_000)
        light.publish("q", "x" * 1000)
        assert light.is_read
        light.fill("q", ["x" * 1000] * 100)
        assert not light.is_read

    assert light.is_read


@pytest.mark.parametrize(
    ("close", "channel"), [(CLOSE, 1), (Connection.Close(200, "", 0, 0), 0)], ids=str
)
def test_close_ok_covers_earlier_publishes_and_acks(rig, peer, close, channel):
    peer.queue("q", holding=["acked"])

    with rig.stalled_disk():
        peer.ack(peer.get("q"))
        peer.publish("q", "published")
        peer.send(close, channel)
        assert peer.heard() == []

    assert peer.heard() == [f"{close.NAME}Ok"]
    assert rig.crash().drain("q") == ["published"]


def test_a_channel_number_can_be_used_again_before_its_close_is_answered(rig, peer):
    peer.queue("q")

    peer.put(publication("q"), *map(method_frame, [CLOSE, Channel.Open(), Basic.Get(queue="q")]))

    assert peer.heard() == ["Channel.CloseOk", "Channel.OpenOk", "Basic.GetOk"]


def test_what_was_held_when_a_socket_is_lost_is_still_published(rig, peer):
    with rig.stalled_disk():
        peer.send(Queue.Declare(queue="q", durable=True))
        peer.publish("q", "last words")
        peer.drop()

    assert rig.connect().drain("q") == ["last words"]


def test_a_commit_is_answered_after_its_sync(rig, peer):
    peer.queue("q")
    peer.call(Tx.Select())
    peer.publish("q", "a")

    with rig.stalled_disk():
        peer.send(Tx.Commit())
        assert peer.heard() == []

    assert peer.heard() == ["Tx.CommitOk"]


def test_a_stream_delivers_only_what_is_synced(rig, peer):
    peer.consume(peer.queue("s", {"x-queue-type": "stream"}), prefetch=10)

    with rig.stalled_disk():
        peer.publish("s", "a")
        assert peer.deliveries() == []

    assert bodies(peer.deliveries()) == ["a"]


@pytest.fixture
def cold():
    """A broker whose queue "q" can be read only through its disk threads."""
    rig = Rig(CRAMPED)
    rig.disk.cache_hits = 0
    rig.connect().queue("q", holding=list("abcdefghij"))
    return rig


def test_a_get_waits_for_a_body_that_is_on_disk(cold):
    peer = cold.connect()

    with cold.stalled_disk():
        peer.put(method_frame(Basic.Get(queue="q")), method_frame(Basic.Qos()))
        assert peer.heard() == []

    assert peer.heard() == ["Basic.GetOk", "Basic.QosOk"]


@pytest.mark.parametrize("method", [Queue.Purge(queue="q"), Queue.Delete(queue="q")], ids=str)
def test_a_get_finds_nothing_if_its_message_goes_during_the_read(cold, method):
    peer, other = cold.connect(), cold.connect()

    with cold.stalled_disk():
        peer.send(Basic.Get(queue="q"))
        other.send(method)

    assert peer.heard() == ["Basic.GetEmpty"]


def test_a_consumer_that_leaves_during_a_read_takes_nothing_with_it(cold):
    peer = cold.connect()

    with cold.stalled_disk():
        peer.consume("q", no_ack=True)
        peer.drop()

    assert cold.connect().drain("q") == list("abcdefghij")


@pytest.mark.parametrize("delayed", [False, True], ids=["dead letters", "delayed messages"])
def test_a_backlog_that_falls_due_moves_no_faster_than_the_disk_takes_it(rig, peer, delayed):
    peer.bind(peer.queue("target"), peer.exchange("x", "fanout"))
    if delayed:
        peer.bind("target", peer.exchange("d", "x-delayed-message", {"x-delayed-type": "fanout"}))
    else:
        peer.bind(peer.queue("q", {"x-dead-letter-exchange": "x"}), peer.exchange("d", "fanout"))
    wait = {"headers": {"x-delay": 500}} if delayed else {"expiration": "500"}
    peer.fill("", ["x" * 100_000] * 20, exchange="d", **wait)

    with rig.stalled_disk():
        rig.advance(500)
        assert 0 < peer.count("target") < 10

    assert peer.count("target") == 20
