"""Routing one message may take many turns."""

from itertools import pairwise

import pytest
from pika.spec import Basic, Channel, Confirm, Connection, Exchange, Queue, Tx

from conformance.support.frames import method_frame
from leveret.scheduling import TURN_BUDGET
from leveret.wire.errors import PreconditionFailed
from tests.support.peer import publication

LINKS = TURN_BUDGET + 100
KEY = "a." * 100 + "z"


def chain(peer):
    names = [f"x{number}" for number in range(LINKS)]
    declarations = [Exchange.Declare(0, name, "fanout", nowait=True) for name in names]
    links = [Exchange.Bind(0, b, a, nowait=True) for a, b in pairwise(names)]
    peer.put(*map(method_frame, declarations + links))
    peer.bind("q", names[-1])
    return {"exchange": names[0]}


def patterns(peer):
    starts = (".".join(f"{number:011b}").translate({48: "*", 49: "a"}) for number in range(2000))
    binds = (Queue.Bind(0, "q", "amq.topic", f"#.{each}.#.a.#.a.#.z", True) for each in starts)
    peer.put(*map(method_frame, binds))
    return {"exchange": "amq.topic"}


def copies(peer):
    peer.bind("q", "amq.direct", KEY)
    return {"exchange": "amq.direct", "headers": {"CC": [f"{n}" for n in range(LINKS + 1000)]}}


@pytest.fixture
def routing(request, rig, peer):
    """Sends "far" the long way and "near" straight to the queue, and takes one turn."""
    peer.queue("q")
    peer.call(Confirm.Select())
    way = getattr(request, "param", chain)(peer)
    peer.connection.receive(publication(KEY, "far", **way) + publication("q", "near"))
    assert rig.vhost.queues["q"].tally.ready == 0


@pytest.mark.parametrize("routing", [chain, patterns, copies], indirect=True)
@pytest.mark.usefixtures("routing")
def test_the_message_keeps_its_place_and_is_confirmed(rig, peer):
    rig.settle()

    assert peer.take(Basic.Ack)[-1].tag == 2
    assert peer.drain("q") == ["far", "near"]


@pytest.mark.parametrize(
    ("close", "channel"), [(Channel.Close(200, "", 0, 0), 1), (Connection.Close(200, "", 0, 0), 0)]
)
@pytest.mark.usefixtures("routing")
def test_a_close_waits_for_it(rig, peer, close, channel):
    peer.send(close, channel)

    assert rig.crash().drain("q") == ["far", "near"]


@pytest.mark.usefixtures("routing")
def test_a_channel_that_fails_meanwhile_confirms_nothing(rig, peer):
    rig.act(lambda: peer.connection.channels[1].fail(PreconditionFailed("timed out")))

    assert (peer.heard(), rig.connect().count("q")) == (["Channel.Close"], 0)
    assert not rig.vhost.router.under_way


def test_a_route_that_changes_meanwhile_is_not_remembered(rig, peer):
    peer.queue("q")
    peer.queue("late")
    way = chain(peer)
    binder = rig.connect()

    peer.connection.receive(publication(KEY, "first", **way))
    binder.bind("late", way["exchange"])
    peer.put(publication(KEY, "second", **way))

    assert (peer.drain("q"), peer.drain("late")) == (["first", "second"], ["second"])


@pytest.mark.parametrize("old", ["binding", "exchange"])
def test_a_route_that_is_replaced_meanwhile_is_not_missed(rig, peer, old):
    peer.queue("q")
    way, binder = chain(peer), rig.connect()
    last = f"x{LINKS - 1}"
    removal = Queue.Unbind(0, "q", last) if old == "binding" else Exchange.Delete(0, last)

    peer.connection.receive(publication(KEY, "far", **way))
    binder.connection.receive(method_frame(Queue.Bind(0, "q", "x0")) + method_frame(removal))
    rig.settle()

    assert (peer.drain("q"), rig.vhost.router.under_way) == (["far"], {})


@pytest.mark.parametrize("header", ["CC", "BCC"])
def test_a_further_key_may_be_as_long_as_the_first(peer, header):
    peer.bind(peer.queue("q"), "amq.topic", "#.z")

    peer.publish("", "fits", exchange="amq.topic", headers={header: ["." * 254 + "z"]})
    assert peer.drain("q") == ["fits"]

    peer.publish("", exchange="amq.topic", headers={header: ["." * 255 + "z"]})
    assert f"'{header}' is longer than 255 bytes" in peer.refusal()


def test_it_can_be_part_of_a_transaction(peer):
    peer.queue("q")
    way = chain(peer)
    peer.call(Tx.Select())

    peer.put(publication(KEY, "undone", **way), method_frame(Tx.Rollback()))
    peer.put(publication("other", "done", **way), method_frame(Tx.Commit()))

    assert (peer.heard(), peer.drain("q")) == (["Tx.RollbackOk", "Tx.CommitOk"], ["done"])
