"""Work that a client can make long is spread over turns, and nothing recurses on its input."""

import random
from functools import partial
from itertools import pairwise

import pytest
from pika.spec import Basic, Channel, Connection, Exchange, Queue, Tx

from conformance.support.fields import Field, nested_table
from conformance.support.frames import PROTOCOL_HEADER, method_frame
from leveret.connections.connection import tick_some
from leveret.scheduling import TURN_BUDGET
from tests.support.peer import bodies, publication
from tests.support.rig import CRAMPED, Rig

MANY = 2 * TURN_BUDGET + 100
CLOSE = Channel.Close(200, "", 0, 0)


def flood(peer, count=MANY, **properties):
    properties.setdefault("delivery_mode", 1)
    peer.put(publication("q", **properties) * count)


def one_turn(peer, *methods):
    peer.connection.receive(b"".join(map(method_frame, methods)))


def ready(rig):
    return rig.vhost.queues["q"].tally.ready


def test_reading_a_burst(rig, peer):
    peer.queue("q")

    peer.connection.receive(publication("q", delivery_mode=1) * MANY)
    assert 0 < ready(rig) < MANY

    rig.settle()
    assert ready(rig) == MANY


def test_a_socket_that_keeps_filling_the_buffer_makes_way_for_the_others(rig, peer):
    bulk = publication("nowhere", "x" * 250_000)
    was_read = []

    for _ in range(3):
        peer.connection.receive(bulk)
        was_read.append(peer.is_read)
    rig.settle()

    assert [*was_read, peer.is_read] == [True, True, False, True]


@pytest.mark.parametrize("size", [1000, 20_000, 65_540, 131_071, 256_000])
def test_a_large_body_arrives_whole_however_it_is_cut(peer, size):
    body = random.Random(size).randbytes(200_000).hex()
    stream = publication(peer.queue("q"), body) * 2

    for at in range(0, len(stream), size):
        peer.put(stream[at : at + size])

    assert peer.drain("q") == [body, body]


def test_a_large_body_with_a_bad_end_marker_is_not_published(rig, peer):
    stream = publication(peer.queue("q"), "x" * 100_000)

    for piece in (stream[:50_000], stream[50_000:-1], b"\0"):
        peer.put(piece)

    assert ("invalid frame end marker" in peer.refusal(), ready(rig)) == (True, 0)


def test_delivering_and_requeueing_a_backlog(rig, peer):
    peer.queue("q")
    flood(peer)

    one_turn(peer, Basic.Consume(queue="q"))
    assert 0 < ready(rig) < MANY
    rig.settle()
    assert len(peer.take()) == 1 + MANY

    one_turn(peer, CLOSE)
    assert 0 < ready(rig) < MANY
    rig.settle()
    assert (ready(rig), peer.heard()) == (MANY, ["Channel.CloseOk"])


def test_expiring_a_backlog(rig, peer):
    peer.queue("q", {"x-message-ttl": 10})
    flood(peer)

    rig.now += 10
    rig.scheduler.tick()
    assert 0 < ready(rig) < MANY

    rig.settle()
    assert ready(rig) == 0


def test_cancelling_a_channels_consumers(rig, peer):
    consumers = rig.vhost.queues[peer.queue("q")].consumers
    peer.put(method_frame(Basic.Consume(queue="q", nowait=True)) * 1000)

    one_turn(peer, CLOSE)
    assert 0 < len(consumers) < 1000

    rig.settle()
    assert (len(consumers), peer.heard()) == (0, ["Channel.CloseOk"])


def test_opening_and_closing_channels(rig, peer):
    channels, numbers = peer.connection.channels, range(2, 1001)

    peer.connection.receive(b"".join(method_frame(Channel.Open(), each) for each in numbers))
    assert 1 < len(channels) < 1000
    rig.settle()

    peer.connection.receive(b"".join(method_frame(CLOSE, each) for each in numbers[:500]))
    assert 500 < len(channels) < 1000
    rig.settle()

    peer.connection.receive(method_frame(Connection.Close(200, "", 0, 0), 0))
    assert 0 < len(channels) < 500
    rig.settle()
    assert (channels, peer.heard()[-1]) == ({}, "Connection.CloseOk")


def test_a_successor_starts_only_when_all_that_its_predecessor_held_is_back(rig, peer):
    peer.queue("q", {"x-single-active-consumer": True})
    peer.consume("q", prefetch=MANY)
    successor = rig.connect()
    successor.consume("q")
    flood(peer)
    peer.publish("q", "newest")

    peer.send(CLOSE)

    assert bodies(successor.deliveries()).index("newest") == MANY


@pytest.fixture
def committing(rig, peer):
    """In the middle of a large commit that acks "old" and publishes to "q"."""
    peer.queue("q")
    peer.queue("old", holding=["acked"])
    peer.call(Tx.Select())
    peer.ack(peer.get("old"))
    flood(peer, TURN_BUDGET * 2, delivery_mode=2)
    one_turn(peer, Tx.Commit())
    assert 0 < ready(rig) < TURN_BUDGET * 2


@pytest.mark.usefixtures("committing")
def test_no_part_of_a_large_commit_is_stored_before_the_rest(rig):
    while rig.workers.step():
        pass
    assert ready(rig) < TURN_BUDGET * 2

    peer = rig.crash()

    assert (peer.count("q"), peer.count("old")) == (0, 1)


@pytest.mark.usefixtures("committing")
def test_a_large_commit_is_finished_although_its_client_has_gone(rig, peer):
    peer.drop()

    peer = rig.crash()

    assert (peer.count("q"), peer.count("old")) == (TURN_BUDGET * 2, 0)


def test_large_commits_at_the_same_time_are_all_answered(rig):
    peers = [rig.connect() for _ in range(3)]
    for peer in peers:
        peer.queue("q")
        peer.call(Tx.Select())
        flood(peer, TURN_BUDGET // 2 + 1, delivery_mode=2)

    for peer in peers:
        one_turn(peer, Tx.Commit())
    rig.settle()

    assert [peer.heard() for peer in peers] == [["Tx.CommitOk"]] * 3
    assert rig.crash().count("q") == 3 * (TURN_BUDGET // 2 + 1)


def test_a_long_chain_of_exchanges_is_routed_in_slices_and_deleted(rig, peer):
    names = [f"x{number}" for number in range(3000)]
    declarations = [Exchange.Declare(0, name, auto_delete=True, nowait=True) for name in names]
    links = [Exchange.Bind(0, b, a, nowait=True) for a, b in pairwise(names)]
    peer.put(*map(method_frame, declarations + links))
    peer.bind(peer.queue("q"), names[-1])

    peer.connection.receive(publication("", exchange="x0", headers={"CC": ["other"]}) * 10)
    assert ready(rig) < 10
    rig.settle()

    assert peer.call(Queue.Delete(queue="q")).message_count == 10
    assert not set(names) & set(rig.vhost.exchanges)


def test_a_long_chain_of_dead_letter_queues_is_followed(rig, peer):
    for number in range(300):
        onward = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": f"q{number + 1}"}
        peer.queue(f"q{number}", onward | {"x-max-length": 0}, durable=False)
    peer.queue("q300")

    peer.publish("q0")

    assert len(peer.get("q300").headers["x-death"]) == 300


def test_headers_of_any_depth_are_routed_and_dead_lettered(rig, peer):
    peer.queue("dead")
    onward = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}
    peer.bind(peer.queue("q", onward | {"x-message-ttl": 0}), "amq.headers", "", {"deep": None})

    peer.publish("", exchange="amq.headers", typed={"deep": Field("F", nested_table(3000))})

    assert peer.count("dead") == 1


@pytest.mark.parametrize("limit", [3, 64])
def test_arguments_may_be_nested_as_deeply_as_the_setting_says(limit):
    peer = Rig(max_table_nesting=limit).connect()

    peer.queue("q", {"note": Field("F", nested_table(limit - 1))})
    peer.send(Queue.Declare(queue="r"), arguments={"note": Field("F", nested_table(limit))})

    assert f"nested more than {limit} deep" in peer.refusal()


def test_connections_are_ticked_in_slices_unless_they_have_ended(rig):
    ended, *peers = [rig.dial() for _ in range(400)]
    live = dict.fromkeys(peer.connection for peer in peers)
    turns_per_tick = []

    while not any(peer.is_closed for peer in peers):  # for not shaking hands
        waiting, turns = [ended.connection, *live], rig.scheduler.turns
        while waiting:
            rig.scheduler.turn(partial(tick_some, waiting, live, rig.scheduler))
        turns_per_tick.append(rig.scheduler.turns - turns)

    assert min(turns_per_tick) > 1
    assert [peer.is_closed for peer in (ended, *peers)] == [False] + [True] * len(peers)


def test_a_crowd_comes_and_goes_in_slices(rig):
    crowd = [rig.dial() for _ in range(200)]

    for peer in crowd:
        peer.connection.receive(PROTOCOL_HEADER)
    rig.scheduler.tick()
    assert 0 < sum(bool(peer.inbox) for peer in crowd) < len(crowd)
    rig.settle()
    assert all(peer.heard() == ["Connection.Start"] for peer in crowd)

    for peer in crowd:
        rig.scheduler.turn(peer.connection.on_socket_closed)
    rig.scheduler.tick()
    assert 0 < sum(peer.connection.has_let_go() for peer in crowd) < len(crowd)
    rig.settle()
    assert all(peer.connection.has_let_go() for peer in crowd)


def test_a_backlog_with_ttls_in_no_order_is_not_read_for_each_of_them():
    rig = Rig(CRAMPED)
    peer = rig.connect()
    peer.queue("q")
    ttls = random.Random(0).choices(range(1, 300), k=1200)
    peer.put(*(publication("q", expiration=f"{ttl}") for ttl in [*ttls, 10_000]))
    rig.now += 100
    rig.advance(0)
    left = ready(rig)
    assert left == 1 + sum(ttl > 100 for ttl in ttls)

    rig.advance(50)
    assert ready(rig) == left

    rig.advance(500)
    assert ready(rig) == 1
