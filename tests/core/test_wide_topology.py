"""Very many bindings or destinations are worked through over several turns."""

import pytest
from pika.spec import Basic, Confirm, Exchange, Queue, Tx

from conformance.support.frames import method_frame
from leveret.management import topology
from leveret.scheduling import Task, ignore
from leveret.vhost.spread import QUEUES_PER_TURN
from tests.support.peer import publication
from tests.support.rig import Rig

BINDINGS = 2500
QUEUES = [f"q{number}" for number in range(2 * QUEUES_PER_TURN + 1)]
DELETIONS = pytest.mark.parametrize(
    "deletion", [Queue.Delete(queue="q"), Exchange.Delete(exchange="x")], ids=["queue", "exchange"]
)


@pytest.fixture
def deleting(rig, peer, deletion):
    """One end of many bindings is gone, and some of the bindings are not."""
    peer.queue("q")
    peer.exchange("x")
    peer.put(*(method_frame(Queue.Bind(0, "q", "x", f"{n}", nowait=True)) for n in range(BINDINGS)))
    rig.advance(1000)
    other = rig.connect()
    peer.connection.receive(method_frame(deletion))
    assert 0 < bindings(rig) < BINDINGS
    return other


def bindings(rig):
    sources = rig.vhost.exchanges | rig.vhost._removed_exchanges
    return sum(len(each.bindings) for each in sources.values())


@DELETIONS
def test_a_deletion_is_answered_once_all_its_bindings_are_gone(rig, peer, deleting, deletion):
    while rig.workers.step():
        pass
    assert peer.heard() == []

    rig.settle()

    assert (peer.heard(), bindings(rig)) == ([f"{deletion.NAME}Ok"], 0)
    rig.crash()
    assert len(rig.vhost.store.definitions()) == 1


@DELETIONS
def test_bindings_that_are_on_their_way_out_are_not_listed(rig, deleting):
    vhost = rig.vhost
    listed = [*topology.bindings_from(vhost, vhost.exchanges.get("x", vhost.exchanges[""]))]
    for queue in vhost.queues.values():
        listed += topology.bindings_to(vhost, queue)

    assert [binding for binding in listed if binding.source] == []


@DELETIONS
def test_a_name_that_is_used_again_at_once_has_only_its_new_bindings(rig, deleting):
    again = [Queue.Declare(0, "q", durable=True), Exchange.Declare(0, "x", durable=True)]

    deleting.put(*map(method_frame, [*again, Queue.Bind(0, "q", "x", "0")]))

    assert bindings(rig) == 1
    peer = rig.crash()
    for key in "012":
        peer.publish(key, key, exchange="x")
    assert peer.drain("q") == ["0"]


@DELETIONS
def test_bindings_that_a_crash_left_behind_never_come_back(rig, deleting):
    rig.scheduler.turn(rig.vhost.store.journal.commit)
    while rig.workers.step():
        pass
    assert bindings(rig)

    peer = rig.crash()
    peer.queue("q")
    peer.exchange("x")
    rig.restart()

    assert bindings(rig) == 0


@pytest.fixture
def losing_its_queue(rig, peer):
    """Some bindings of the auto-delete exchange "x" still lead to a queue that is gone."""
    peer.queue("q")
    peer.exchange("x", "fanout", auto_delete=True)
    peer.put(*(method_frame(Queue.Bind(0, "q", "x", f"{n}", nowait=True)) for n in range(BINDINGS)))
    onward = {"x-dead-letter-exchange": "x", "x-dead-letter-strategy": "at-least-once"}
    other = rig.connect()
    other.get(other.queue("source", onward, holding=["a"]))
    rig.advance(1000)
    peer.connection.receive(method_frame(Queue.Delete(queue="q")))
    return other


def test_a_dead_letter_that_must_arrive_is_not_given_to_a_deleted_queue(rig, losing_its_queue):
    losing_its_queue.send(Basic.Reject(1, False))

    assert rig.vhost.queues["source"].tally.live == 1


@pytest.mark.usefixtures("losing_its_queue")
def test_an_auto_delete_exchange_goes_although_a_crash_interrupts_its_unbinding(rig):
    rig.scheduler.turn(rig.vhost.store.journal.commit)
    while rig.workers.step():
        pass
    assert "x" in rig.vhost.exchanges

    rig.crash()

    assert ("q" in rig.vhost.queues, "x" in rig.vhost.exchanges) == (False, False)


@pytest.fixture
def fanned_out(peer):
    for name in QUEUES:
        declare = Queue.Declare(0, name, durable=True, nowait=True)
        peer.put(method_frame(declare), method_frame(Queue.Bind(0, name, "amq.fanout", "", True)))
    peer.rig.advance(1000)


def reached(rig):
    return sum(rig.vhost.queues[name].tally.ready > 0 for name in QUEUES)


@pytest.mark.usefixtures("fanned_out")
def test_a_message_for_many_queues_keeps_its_place_and_is_confirmed_when_all_have_it(rig, peer):
    peer.call(Confirm.Select())

    peer.connection.receive(
        publication("", "wide", exchange="amq.fanout") + publication(QUEUES[-1], "next")
    )
    while rig.workers.step():
        pass
    assert 0 < reached(rig) < len(QUEUES)
    assert peer.heard() == []

    rig.settle()
    assert peer.take(Basic.Ack)[-1].tag == 2
    peer = rig.crash()
    assert (reached(rig), peer.drain(QUEUES[-1])) == (len(QUEUES), ["wide", "next"])


@pytest.mark.usefixtures("fanned_out")
def test_such_messages_from_many_clients_share_one_budget(rig):
    def copies():
        return sum(rig.vhost.queues[name].tally.ready for name in QUEUES)

    for publisher in [rig.connect() for _ in range(5)]:
        publisher.connection.receive(publication("", exchange="amq.fanout", delivery_mode=1))
    before = copies()

    rig.scheduler.tick()
    assert copies() - before == QUEUES_PER_TURN

    rig.settle()
    assert copies() == 5 * len(QUEUES)


@pytest.mark.usefixtures("fanned_out")
def test_a_refusal_by_the_last_of_many_queues_is_reported(peer):
    peer.bind(peer.queue("full", {"x-max-length": 0, "x-overflow": "reject-publish"}), "amq.fanout")
    peer.call(Confirm.Select())

    peer.publish("", exchange="amq.fanout")

    assert peer.heard() == ["Basic.Nack"]


@pytest.mark.usefixtures("fanned_out")
def test_a_commit_to_many_queues_is_sliced_but_stored_whole(rig, peer):
    peer.call(Tx.Select())
    peer.publish("", exchange="amq.fanout")

    peer.connection.receive(method_frame(Tx.Commit()))
    while rig.workers.step():
        pass
    assert 0 < reached(rig) < len(QUEUES)

    rig.crash()
    assert reached(rig) == 0


@pytest.fixture(params=["dead letters", "delayed messages"])
def broadcasting(request, rig, peer, fanned_out):
    """The first of two messages has left its source, and has reached only some of its queues."""
    if request.param == "dead letters":
        peer.queue("source", {"x-dead-letter-exchange": "amq.fanout"})
        peer.fill("source", ["first", "second"], expiration="500")
    else:
        peer.exchange("later", "x-delayed-message", {"x-delayed-type": "fanout"})
        peer.call(Exchange.Bind(destination="amq.fanout", source="later"))
        peer.fill("", ["first", "second"], exchange="later", headers={"x-delay": 500})
    rig.advance(300)
    rig.now += 200
    while not reached(rig):
        rig.scheduler.tick()
    assert reached(rig) < len(QUEUES)


def depths(rig):
    return {rig.vhost.queues[name].tally.ready for name in QUEUES}


@pytest.mark.usefixtures("broadcasting")
def test_what_the_broker_sends_to_many_queues_arrives_in_order(rig, peer):
    rig.settle()

    assert (depths(rig), peer.drain(QUEUES[-1])) == ({2}, ["first", "second"])


@pytest.mark.usefixtures("broadcasting")
@pytest.mark.parametrize("turns", range(7))
@pytest.mark.parametrize("interrupt", [Rig.crash, Rig.restart])
def test_and_is_moved_whole_or_not_at_all(rig, turns, interrupt):
    for _ in range(turns):
        rig.scheduler.turn(rig.vhost.store.journal.commit)
        while rig.workers.step():
            pass
        rig.scheduler.tick()

    peer = interrupt(rig)
    rig.advance(1000)

    assert (depths(rig), peer.drain(QUEUES[-1])) == ({2}, ["first", "second"])


@pytest.fixture
def slow_to_stop(peer):
    peer.put(*(method_frame(Queue.Declare(0, f"idle{n}", nowait=True)) for n in range(5000)))


@pytest.mark.usefixtures("slow_to_stop", "broadcasting")
def test_also_if_its_vhost_is_stopped_at_once(rig):
    rig.scheduler.turn(rig.runner.stop)
    rig.settle()

    rig.crash()
    rig.advance(1000)

    assert depths(rig) == {2}


@pytest.mark.usefixtures("fanned_out")
def test_a_dead_letter_that_must_arrive_keeps_the_room_that_it_found(rig, peer):
    peer.bind(peer.queue("one", {"x-max-length": 1, "x-overflow": "reject-publish"}), "amq.fanout")
    onward = {"x-dead-letter-exchange": "amq.fanout", "x-dead-letter-strategy": "at-least-once"}
    peer.get(peer.queue("source", onward, holding=["letter"]))

    peer.put(method_frame(Basic.Reject(1, False)), publication("one", "rival"))

    assert peer.drain("one") == ["letter"]


@pytest.mark.usefixtures("fanned_out")
def test_a_run_of_transient_broadcasts_needs_no_sync_and_lets_others_through(rig, peer):
    peer.queue("busy", {"x-dead-letter-exchange": "amq.fanout"})
    peer.fill("busy", "abcdefghij", delivery_mode=1)
    peer.consume("busy")
    onward = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": QUEUES[0]}
    other = rig.connect()
    other.get(other.queue("quiet", onward, holding=["other"]))

    with rig.stalled_disk():
        peer.connection.receive(method_frame(Basic.Nack(10, True, False)))
        other.send(Basic.Reject(1, False))
        assert rig.vhost.queues[QUEUES[-1]].tally.ready == 10

    assert peer.drain(QUEUES[0])[:3] == ["a", "other", "b"]


def test_keys_that_are_slow_to_match_are_read_in_slices(rig, peer):
    peer.queue("q")
    for number in range(20):
        peer.bind("q", "amq.topic", "a." * number + "#." + "a." * 50 + "*")
    keys = ["a." * 120 + f"{number}" for number in range(20)]

    peer.connection.receive(b"".join(publication(key, exchange="amq.topic") for key in keys))
    assert 0 < rig.vhost.queues["q"].tally.ready < len(keys)

    rig.settle()
    assert peer.count("q") == len(keys)


@pytest.fixture
def stopping(rig, peer):
    """Its vhost has begun to stop, with messages that expire from the last queue into the first."""
    names = [f"q{number}" for number in range(3000)]
    peer.put(*(method_frame(Queue.Declare(0, name, durable=True, nowait=True)) for name in names))
    onward = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "q0"}
    peer.bind(peer.queue("last", onward | {"x-message-ttl": 10}, holding="ab"), "amq.fanout")
    peer.drop()
    vhost = rig.vhost
    rig.scheduler.turn(rig.runner.stop)
    return vhost


def test_a_vhost_stops_and_is_freed_in_slices(rig, stopping):
    assert 0 < sum(queue.exits.sweep.stopped for queue in stopping.queues.values()) < 3000

    left = {len(stopping.queues)}
    while rig.workers.step() or not rig.scheduler.is_idle():
        rig.scheduler.tick()
        left.add(len(stopping.queues))

    assert (min(left), len(left) > 3, rig.runner.store) == (0, True, None)


@pytest.mark.usefixtures("stopping")
def test_what_expires_while_a_vhost_stops_is_not_lost(rig):
    rig.now += 10
    rig.scheduler.tick()
    rig.settle()

    assert rig.crash().drain("q0") == ["a", "b"]


def test_nor_is_what_a_get_finds_expired_then(rig, stopping):
    rig.now += 10
    rig.act(lambda: stopping.queues["last"].prepare_get(Task(ignore)))

    assert rig.crash().drain("q0") == ["a", "b"]
