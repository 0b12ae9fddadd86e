"""Clients that do not read, alarms, shared limits and heartbeats."""

import pytest
from pika.spec import Basic, Channel, Connection, Queue, Tx

from conformance.support.frames import HEARTBEAT, frame, method_frame
from leveret.connections.heartbeat import TICKS_PER_SECOND
from tests.support.peer import bodies
from tests.support.rig import Rig

LIMIT = 10_000
KILOBYTE = "x" * 1000
CLOSE = Channel.Close(200, "", 0, 0)


@pytest.fixture
def rig():
    return Rig(max_output_size=LIMIT, max_transaction_size=LIMIT)


def test_deliveries_pause_for_a_consumer_that_does_not_read_but_its_acks_count(rig, peer):
    peer.queue("q", holding=[KILOBYTE] * 50)
    peer.stop_reading()

    peer.consume("q")
    first = peer.deliveries()
    assert len(first) == 10
    peer.ack(first[-1], multiple=True)
    assert rig.vhost.queues["q"].tally.held == 0

    peer.read_again()
    assert len(peer.deliveries()) == 40


def test_a_client_that_does_not_read_its_replies_is_not_read(peer):
    peer.stop_reading()

    peer.put(method_frame(Basic.Qos()) * 2000)
    assert not peer.is_read
    assert len(peer.inbox) < 1000

    peer.read_again()
    assert (peer.is_read, len(peer.inbox)) == (True, 2000)


@pytest.fixture
def swamped_by_held_gets(rig, peer):
    peer.queue("q", holding=[KILOBYTE] * 50)
    peer.stop_reading()
    with rig.stalled_disk():
        peer.send(Queue.Declare(queue="slow", durable=True))
        peer.put(method_frame(Basic.Get(queue="q")) * 50)


@pytest.mark.usefixtures("swamped_by_held_gets")
def test_gets_that_were_held_also_wait_for_the_client_to_read(peer):
    assert len(peer.take(Basic.GetOk)) == 10

    peer.read_again()

    assert len(peer.take(Basic.GetOk)) == 40


@pytest.mark.usefixtures("swamped_by_held_gets")
def test_they_do_not_keep_the_broker_from_stopping(rig):
    assert rig.restart().count("q") == 50


def test_an_alarm_holds_publishes_and_tells_only_publishers(rig, peer):
    bystander = rig.connect()
    peer.queue("q")

    rig.set_alarms(memory=True)
    peer.fill("q", ["a", "b"])
    assert [notice.method.reason for notice in peer.take()] == ["low on memory"]
    assert (bystander.count("q"), bystander.heard()) == (0, [])

    rig.set_alarms()
    assert peer.heard() == ["Connection.Unblocked"]
    assert peer.drain("q") == ["a", "b"]


def test_the_acks_of_a_blocked_publisher_still_count(rig, peer):
    peer.consume(peer.queue("q", holding=["a", "b"]), prefetch=1)
    rig.set_alarms(disk=True)

    peer.publish("q", "blocked")
    peer.ack(peer.deliveries()[0])

    assert bodies(peer.deliveries()) == ["b"]


@pytest.fixture
def acked_before_the_block(rig, peer):
    """A publish and then an ack were already being held when the alarm came. Returns "b"."""
    peer.consume(peer.queue("q", holding="abcd"), prefetch=2)
    first, second = peer.deliveries()
    with rig.stalled_disk():
        peer.send(Queue.Declare(queue="slow", durable=True))
        peer.publish("q", "blocked")
        peer.ack(first)
        peer.publish("q", "behind")
        rig.set_alarms(disk=True)
    return second


@pytest.mark.usefixtures("acked_before_the_block")
def test_so_do_those_that_were_waiting_when_it_was_blocked(peer):
    assert bodies(peer.deliveries()) == ["c"]


def test_and_later_ones_do_not_overtake_them(rig, peer, acked_before_the_block):
    peer.ack(acked_before_the_block, multiple=True)
    rig.set_alarms()

    assert (peer.take(Channel.Close), peer.connection.client.held_bytes) == ([], 0)
    assert peer.drain("q") == ["blocked", "behind"]


def test_a_blocked_publisher_can_close_and_loses_nothing(rig, peer):
    peer.queue("q")
    rig.set_alarms(memory=True)

    peer.publish("q", "a")
    peer.call(CLOSE)

    assert rig.connect().drain("q") == ["a"]


def test_it_is_told_if_even_that_cannot_be_stored(rig, peer):
    peer.queue("q")
    rig.set_alarms(disk=True, exhausted=True)

    peer.publish("q", "a")
    peer.send(CLOSE)

    assert "the last messages published were not stored" in peer.refusal()


def test_a_transaction_past_its_limit_is_refused_whole(rig, peer):
    peer.queue("q")
    peer.call(Tx.Select())

    peer.fill("q", [KILOBYTE] * 10)

    assert "transaction is larger than configured max size 10000" in peer.refusal()
    assert rig.connect().count("q") == 0


def test_queues_share_a_channel_wide_limit_in_turn(rig):
    worker = rig.connect(product="py-amqp")
    for name in "abc":
        worker.consume(worker.queue(name, holding=[name] * 10), prefetch=1)

    served = []
    for _ in range(12):
        (task,) = worker.deliveries()
        served.append(task.body)
        worker.ack(task)

    assert sorted(served[-9:]) == sorted("abc" * 3)


def pass_seconds(rig, peer, seconds):
    for _ in range(round(seconds * TICKS_PER_SECOND)):
        rig.act(peer.connection.tick)


def test_heartbeats_go_out_at_half_the_interval_and_silence_ends_the_connection(rig):
    peer = rig.connect(heartbeat=10)
    pass_seconds(rig, peer, 15.25)
    assert peer.heartbeats == 3

    peer.put(frame(HEARTBEAT, b"", 0))
    pass_seconds(rig, peer, 20)
    assert not peer.is_closed
    pass_seconds(rig, peer, 1)
    assert peer.is_closed


def test_a_client_is_not_blamed_for_heartbeats_that_the_broker_is_not_reading(rig):
    peer = rig.connect(heartbeat=1)
    rig.set_alarms(memory=True)
    peer.fill("q", [KILOBYTE] * 1100)
    assert not peer.is_read

    pass_seconds(rig, peer, 10)

    assert not peer.is_closed


def test_a_client_that_never_answers_a_close_is_dropped(rig, peer):
    peer.send(Connection.Open("/"), 0)
    assert peer.heard() == ["Connection.Close"]

    pass_seconds(rig, peer, 2.5)
    assert not peer.is_closed
    pass_seconds(rig, peer, 0.5)
    assert peer.is_closed
