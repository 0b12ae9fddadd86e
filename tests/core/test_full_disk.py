"""On a full disk, messages that need a copy wait, and nothing else waits for them."""

import pytest
from pika.spec import Basic, Connection, Queue

from tests.support.peer import bodies

ONWARD = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}


def free_the_disk(rig):
    rig.disk.seems_full = False
    rig.advance(300)


def reject_on_a_full_disk(rig, peer, arguments=None, **flags):
    peer.queue("dead")
    peer.queue("jobs", ONWARD | (arguments or {}), holding="abc", **flags)
    rig.disk.seems_full = True
    peer.reject(peer.get("jobs"), requeue=False)
    assert peer.count("dead") == 0


def test_dead_letters_keep_their_order_across_the_wait(rig, peer):
    reject_on_a_full_disk(rig, peer)
    rig.advance(1100)
    rig.disk.seems_full = False

    peer.reject(peer.get("jobs"), requeue=False)
    rig.advance(300)
    peer.reject(peer.get("jobs"), requeue=False)

    assert peer.drain("dead") == ["a", "b", "c"]


def test_retries_pass_a_dead_letter_that_waits(rig, peer):
    reject_on_a_full_disk(rig, peer, {"x-delayed-retry-min": 100})

    peer.nack(peer.get("jobs"))
    rig.advance(400)

    assert peer.drain("jobs") == ["b", "c"]
    assert peer.count("dead") == 0


def test_expired_and_delayed_messages_wait_too(rig, peer):
    peer.queue("dead")
    peer.queue("jobs", ONWARD | {"x-message-ttl": 100}, holding=["expired"])
    peer.exchange("later", "x-delayed-message", {"x-delayed-type": "fanout"})
    peer.bind(peer.queue("due"), "later")
    peer.publish("", "delayed", exchange="later", headers={"x-delay": 100})
    rig.disk.seems_full = True

    rig.advance(2000)
    assert (peer.count("dead"), peer.count("due")) == (0, 0)

    free_the_disk(rig)
    assert (peer.drain("dead"), peer.drain("due")) == (["expired"], ["delayed"])


@pytest.mark.parametrize("method", [Queue.Purge, Queue.Delete])
def test_a_purge_or_deletion_is_refused_and_takes_nothing(rig, peer, method):
    reject_on_a_full_disk(rig, peer)

    peer.send(method(queue="jobs"))

    assert "no room for dead letters of queue 'jobs'" in peer.refusal()
    free_the_disk(rig)
    other = rig.connect()
    assert (other.drain("dead"), other.drain("jobs")) == (["a"], ["b", "c"])


def test_a_connection_closes_and_its_exclusive_queue_follows_its_dead_letters(rig, peer):
    reject_on_a_full_disk(rig, peer, exclusive=True)

    peer.call(Connection.Close(200, "", 0, 0), channel=0)
    free_the_disk(rig)

    assert "jobs" not in rig.vhost.queues
    assert rig.connect().drain("dead") == ["a"]


def test_a_stop_sends_nothing_on_and_loses_nothing(rig, peer):
    reject_on_a_full_disk(rig, peer)

    peer = rig.restart()
    peer.consume("dead")
    assert peer.take(Basic.Deliver) == []

    free_the_disk(rig)
    assert bodies(peer.deliveries()) == ["a"]


def test_a_dead_letter_that_arrives_with_a_far_deadline_holds_up_none_that_wait(rig, peer):
    peer.queue("retry", ONWARD | {"x-dead-letter-routing-key": "jobs"}, holding="r")
    peer.queue("dead")
    peer.queue("jobs", ONWARD | {"x-message-ttl": 3_600_000}, holding="a")
    rig.disk.seems_full = True
    for queue in "retry", "jobs":
        peer.reject(peer.get(queue), requeue=False)

    free_the_disk(rig)

    assert (peer.drain("dead"), peer.drain("jobs")) == (["a"], ["r"])


def test_a_clock_that_is_set_back_during_the_wait_holds_up_nothing_new(rig, peer):
    reject_on_a_full_disk(rig, peer)
    rig.set_clock(-3_600_000)
    free_the_disk(rig)

    peer.reject(peer.get("jobs"), requeue=False)
    peer.publish("jobs", "expired", expiration="100")
    rig.advance(200)

    assert peer.drain("dead")[-2:] == ["b", "expired"]
