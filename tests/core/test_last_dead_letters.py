"""A purge or deletion does not take along dead letters that have yet to leave the queue."""

import pytest
from pika.spec import Basic, Connection, Queue

from conformance.support.frames import method_frame
from leveret.vhost.spread import QUEUES_PER_TURN
from leveret.wire.errors import ConnectionForced
from tests.support.rig import Rig

LETTERS = [letter * 3000 for letter in "abc"]
ONWARD = {"x-dead-letter-exchange": "amq.fanout"}
ENDINGS = {
    "purge": ({}, method_frame(Queue.Purge(0, "source"))),
    "delete": ({}, method_frame(Queue.Delete(0, "source"))),
    "auto-delete": ({"auto_delete": True}, method_frame(Basic.Cancel("worker"))),
    "exclusive": ({"exclusive": True}, method_frame(Connection.Close(200, "", 0, 0), 0)),
}


@pytest.fixture(params=["bodies on disk", "many queues"])
def peer(request):
    """Dead letters take several turns, for one reason or the other."""
    is_wide = request.param == "many queues"
    peer = Rig().connect() if is_wide else Rig({"max_bytes": 1000}).connect()
    peer.rig.disk.cache_hits = 0
    for number in range(QUEUES_PER_TURN + 1 if is_wide else 1):
        peer.bind(peer.queue(f"q{number}"), "amq.fanout")
    return peer


@pytest.mark.parametrize("ending", ENDINGS)
def test_rejected_messages_leave_first(peer, ending):
    flags, last_frame = ENDINGS[ending]
    peer.consume(peer.queue("source", ONWARD, LETTERS, **flags), consumer_tag="worker")

    peer.put(method_frame(Basic.Nack(3, True, False)), last_frame)

    assert ("source" in peer.rig.vhost.queues) == (ending == "purge")
    assert peer.rig.connect().drain("q0") == LETTERS


def test_messages_that_expire_before_their_queue_leave_first(peer):
    peer.queue("source", ONWARD | {"x-message-ttl": 1000, "x-expires": 1010}, LETTERS)
    peer.rig.advance(999)

    with peer.rig.stalled_disk():
        peer.rig.advance(20)

    assert ("source" in peer.rig.vhost.queues, peer.drain("q0")) == (False, LETTERS)


def test_a_queue_that_is_used_again_meanwhile_stays(peer):
    peer.queue("source", ONWARD | {"x-message-ttl": 1000, "x-expires": 1010}, LETTERS)
    peer.rig.advance(999)

    with peer.rig.stalled_disk():
        peer.rig.advance(20)
        peer.send(Queue.Declare(0, "source", passive=True))

    assert ("source" in peer.rig.vhost.queues, peer.drain("q0")) == (True, LETTERS)


@pytest.mark.parametrize("name", ["source", "source\n"])
def test_an_auto_delete_queue_that_is_declared_anew_is_a_new_one(peer, name):
    peer.queue("source", ONWARD, [*LETTERS, "old"], auto_delete=True)
    peer.bind("source", "amq.direct", "old key")
    peer.consume("source", prefetch=3, consumer_tag="worker")
    again = Queue.Declare(0, name, durable=True, auto_delete=True, arguments=ONWARD)

    with peer.rig.stalled_disk():
        peer.put(method_frame(Basic.Nack(3, True, False)), ENDINGS["auto-delete"][1])
        peer.send(again)
        peer.publish("old key", "by the old binding", exchange="amq.direct")
        peer.publish("source", "new")

    assert (peer.drain("source"), peer.drain("q0")) == (["new"], LETTERS)


def test_a_connection_that_is_abandoned_does_not_wait(peer):
    peer.consume(peer.queue("source", ONWARD, LETTERS, exclusive=True))
    peer.rig.advance(1000)

    with peer.rig.stalled_disk():
        peer.put(method_frame(Basic.Nack(3, True, False)), ENDINGS["exclusive"][1])
        assert not peer.connection.has_let_go()
        peer.rig.act(lambda: peer.connection.abandon(ConnectionForced("its vhost has moved")))

        assert peer.connection.has_let_go()
