"""The cycle collector is spared what lives long, and is not needed to free it."""

import gc
import sys
import weakref
from collections import Counter
from itertools import count

import pytest
from pika.spec import Channel, Confirm, Connection, Exchange, Queue, Tx

from leveret.server.collector import Collector
from leveret.wire.errors import ConnectionForced


@pytest.fixture
def no_collections():
    gc.collect()
    gc.freeze()
    gc.disable()
    yield
    gc.set_debug(0)
    gc.garbage.clear()
    gc.unfreeze()
    gc.enable()


@pytest.mark.parametrize("end", ["closed", "dropped", "abandoned"])
def test_queues_channels_and_connections_leave_no_cycles(rig, no_collections, end):
    peer = rig.connect()
    peer.call(Confirm.Select())
    peer.exchange("x", "x-delayed-message", {"x-delayed-type": "topic"})
    for kind in ("classic", "quorum", "stream"):
        limit = {} if kind == "stream" else {"x-expires": 1000, "x-message-ttl": 1000}
        peer.bind(peer.queue(kind, {"x-queue-type": kind} | limit, holding="ab"), "x", "#")
        peer.consume(kind, prefetch=1)
    peer.call(Channel.Open(), 2)
    peer.call(Tx.Select(), 2)
    peer.consume(peer.queue("own", exclusive=True, holding="a"), channel=2)
    for kind in ("classic", "quorum", "stream"):
        peer.call(Queue.Delete(queue=kind))
    peer.call(Exchange.Delete(exchange="x"))
    if end == "closed":
        peer.call(Connection.Close(200, "", 0, 0), 0)
    elif end == "abandoned":
        peer.call(Queue.Delete(queue="own"))
        rig.act(lambda: peer.connection.abandon(ConnectionForced("its vhost is down")))
    peer.drop()
    rig.advance(2000)

    gc.set_debug(gc.DEBUG_SAVEALL)
    del peer.connection
    gc.collect()

    kinds = Counter(type(each) for each in gc.garbage)
    assert [kind for kind in kinds if kind.__module__.startswith("leveret")] == []


@pytest.fixture
def collector_with(no_collections):
    """Makes a collector to which every collection seems to take so many seconds."""
    made = []

    def make(seconds, memory_is_short=lambda: False, things=0):
        made.append(Collector(memory_is_short, lambda: things, count(0, seconds).__next__))
        gc.callbacks.append(made[-1].observe)
        return made[-1]

    yield make
    for collector in made:
        gc.callbacks.remove(collector.observe)


def is_frozen(thing):
    return not any(each is thing for each in gc.get_objects())


@pytest.mark.parametrize(("seconds", "frozen"), [(0.002, False), (0.02, True)])
def test_only_what_survives_a_slow_collection_is_frozen(collector_with, seconds, frozen):
    survivor = []

    collector_with(seconds).collect()

    assert is_frozen(survivor) == frozen


def test_many_quick_collections_bring_on_a_full_one(collector_with):
    collector, full_ones = collector_with(0.0007), []

    for _ in range(10):
        before = gc.get_stats()[-1]["collections"]
        collector.collect()
        full_ones.append(gc.get_stats()[-1]["collections"] - before)

    assert full_ones == [0, 0, 0, 0, 1] * 2


class Knot:
    def __init__(self):
        self.itself = self


def test_frozen_cycles_are_freed_when_memory_is_short(collector_with):
    freed, shortage, knot = [], [], Knot()
    weakref.finalize(knot, freed.append, True)
    collector = collector_with(0.02, lambda: bool(shortage))
    collector.collect()
    del knot
    collector.collect()
    assert not freed

    shortage.append(True)
    collector.collect()

    assert freed


@pytest.mark.parametrize(("things", "thawed"), [(0, True), (1_000_000, False)])
def test_and_when_the_brokers_contents_do_not_explain_its_objects(collector_with, things, thawed):
    collector = collector_with(0.02, things=things)
    freed, knot = [], Knot()
    knot.load = [object() for _ in range(2 * sys.getallocatedblocks())]
    weakref.finalize(knot, freed.append, True)
    collector.collect()
    del knot

    for _ in range(10 * 60 * 10):
        collector.collect()

    assert bool(freed) == thawed


def test_so_are_those_that_end_during_the_shortage(collector_with):
    freed, knot = [], Knot()
    weakref.finalize(knot, freed.append, True)
    collector = collector_with(0.002, lambda: True)
    gc.freeze()
    del knot

    for _ in range(30 * 10):
        assert not freed
        collector.collect()

    assert freed


@pytest.mark.parametrize(("cpu_seconds", "looks"), [(0.001, 0), (0.09, 5)], ids=["idle", "busy"])
async def test_a_busy_loop_has_its_new_objects_looked_at_often(monkeypatch, cpu_seconds, looks):
    collections = []
    monkeypatch.setattr(gc, "collect", collections.append)

    await Collector(bool, int, lambda: cpu_seconds)._pass_period()

    assert len(collections) == looks
