"""Writing to many consumers is work too, and one free place wakes one of them."""

import pytest
from pika.spec import Basic, Queue

from conformance.support.frames import method_frame
from tests.support.peer import bodies, publication


def served(crowd):
    return sum(bool(each.inbox) for each in crowd)


def test_a_large_body_is_fanned_out_in_slices(rig, peer):
    crowd, body = [rig.connect() for _ in range(100)], "x" * 200_000
    for number, each in enumerate(crowd):
        each.bind(each.queue(f"q{number}"), "amq.fanout")
        each.consume(f"q{number}")

    peer.connection.receive(publication("", body, "amq.fanout"))
    assert 0 < served(crowd) < len(crowd)

    rig.settle()
    assert all(bodies(each.deliveries()) == [body] for each in crowd)


@pytest.mark.parametrize(("kind", "messages"), [("classic", 800), ("stream", 1)])
def test_many_connections_are_written_to_in_slices(rig, peer, kind, messages):
    peer.queue("q", {"x-queue-type": kind})
    crowd, counts = [rig.connect() for _ in range(800)], set()
    for each in crowd:
        each.consume("q", prefetch=1)

    peer.connection.receive(publication("q") * messages)
    while rig.workers.step() or not rig.scheduler.is_idle():
        counts.add(served(crowd))
        rig.scheduler.tick()

    assert served(crowd) == len(crowd)
    assert counts - {0, len(crowd)}


@pytest.fixture
def waiting(peer):
    """Ten consumers share a limit of one, each with two messages. Returns the one delivery."""
    peer.call(Basic.Qos(prefetch_count=1, global_qos=True))
    for number in range(10):
        peer.queue(f"q{number}", holding=[f"{number}"] * 2)
        peer.send(Basic.Consume(queue=f"q{number}", nowait=True))
    [delivery] = peer.deliveries()
    return delivery


def test_consumers_that_share_a_limit_take_turns(peer, waiting):
    order = [waiting]
    for _ in range(19):
        peer.ack(order[-1])
        order += peer.deliveries()

    assert sorted(bodies(order)) == sorted("0123456789" * 2)
    assert len(set(bodies(order[:11]))) == 10


def test_a_place_that_one_has_no_use_for_goes_to_the_next(peer, waiting):
    peer.put(*(method_frame(Queue.Purge(0, f"q{number}", True)) for number in range(9)))

    peer.ack(waiting)

    assert bodies(peer.deliveries()) == ["9"]
