"""Acks, rollbacks and purges among more deliveries than one turn or one page holds."""

import random

import pytest
from pika.spec import Basic, Queue, Tx

from conformance.support.frames import method_frame
from leveret.wire.errors import PreconditionFailed
from tests.support.peer import bodies

COUNT = 20_000
BODIES = [str(number) for number in range(COUNT)]


def channel_of(peer):
    return peer.connection.channels[1]


@pytest.fixture
def rolling_back(rig, peer):
    """All are acked in no order, and the rollback has begun."""
    peer.consume(peer.queue("q", holding=BODIES))
    peer.call(Basic.Cancel(peer.deliveries()[0].method.consumer_tag))
    peer.call(Tx.Select())
    tags = random.Random(0).sample(range(1, COUNT + 1), COUNT)
    peer.put(*(method_frame(Basic.Ack(tag)) for tag in tags))
    peer.connection.receive(method_frame(Tx.Rollback()))
    while not channel_of(peer).deliveries.unacked.count:
        rig.scheduler.tick()
    assert channel_of(peer).deliveries.unacked.count < COUNT
    assert peer.heard() == []


@pytest.mark.usefixtures("rolling_back")
def test_after_a_long_rollback_each_delivery_can_be_settled_again(peer):
    peer.put(method_frame(Basic.Ack(COUNT - 1, True)), method_frame(Tx.Commit()))

    assert peer.heard() == ["Tx.RollbackOk", "Tx.CommitOk"]
    peer.drop()
    assert peer.rig.connect().drain("q") == BODIES[-1:]


@pytest.mark.usefixtures("rolling_back")
def test_a_channel_that_fails_during_a_rollback_gives_everything_back(rig, peer):
    rig.act(lambda: channel_of(peer).fail(PreconditionFailed("timed out")))

    assert peer.heard() == ["Channel.Close"]
    assert rig.connect().drain("q") == BODIES


def test_acks_in_no_order_are_read_in_slices(rig, peer):
    peer.consume(peer.queue("q", holding=BODIES))
    tags = random.Random(0).sample(range(1, COUNT + 1), COUNT)

    peer.connection.receive(b"".join(method_frame(Basic.Ack(tag)) for tag in tags))
    assert rig.vhost.queues["q"].tally.held > COUNT // 2

    rig.settle()
    assert rig.vhost.queues["q"].tally.live == 0


@pytest.mark.parametrize("held", [[0], [1, 2, 2047, 2048, 4999], range(0, 5000, 500)], ids=str)
def test_a_purge_spares_exactly_what_is_unacked(rig, peer, held):
    peer.consume(peer.queue("q", holding=BODIES[:5000]))
    peer.call(Basic.Cancel(peer.deliveries()[0].method.consumer_tag))
    peer.put(*(method_frame(Basic.Reject(n + 1)) for n in range(5000) if n not in held))

    assert peer.call(Queue.Purge(0, "q")).message_count == 5000 - len(held)

    rig.check_totals()
    peer.publish("q", "later")
    rig.advance(200)
    assert bodies(rig.crash().take_all("q")) == [*map(str, held), "later"]
