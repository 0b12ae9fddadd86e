"""Half-sent messages, open transactions and unread output cannot hold memory without bound."""

import tracemalloc

import pytest
from pika.spec import Basic, Channel, Confirm, Connection, Queue, Tx

from conformance.support import frames
from leveret.connections.heartbeat import TICKS_PER_SECOND
from leveret.connections.shedding import PATIENCE_SECONDS, Shedder
from leveret.scheduling import ignore
from tests.support.peer import bodies

ALLOWANCE = 100_000
SIZE = 60_000  # one fits in the allowance, and one more may lie outside it


@pytest.fixture(autouse=True)
def small_allowance(rig, peer):
    rig.environment.alarms.allowance = ALLOWANCE
    peer.queue("jobs")


@pytest.fixture
def wait(rig):
    shedder = Shedder(rig.environment)

    def wait(seconds):
        for _ in range(seconds * TICKS_PER_SECOND):
            rig.act(lambda: shedder.tick([peer.connection for peer in rig.peers]))

    return wait


def begin(peer, size=SIZE, channel=1):
    peer.put(frames.publish_frame("jobs", "", channel), frames.header_frame(size, channel=channel))
    return peer


def send_body(peer, size=SIZE, letter=b"."):
    peer.put(frames.body_frames(letter * size))


def test_messages_wait_their_turn_for_room_whatever_their_size(rig, peer):
    first, _ = begin(rig.connect()), begin(rig.connect())
    send_body(begin(rig.connect(), 5 * ALLOWANCE), 5 * ALLOWANCE, b"a")
    send_body(begin(rig.connect()), SIZE, b"b")
    peer.fill("jobs", ["small", "m" * 20_000])
    assert [body[0] for body in peer.drain("jobs")] == ["s", "m"]

    rig.peers[2].drop()
    send_body(first)

    assert [body[0] for body in peer.drain("jobs")] == ["a", "b", "."]


@pytest.mark.parametrize("leave", ["drop", "error", "abandon"])
def test_room_comes_back_however_its_holder_leaves(rig, peer, leave):
    holder, _ = begin(rig.connect()), begin(rig.connect())
    send_body(begin(rig.connect()))

    if leave == "drop":
        holder.drop()
    elif leave == "error":
        holder.send(Tx.Select())
    else:
        rig.act(holder.connection.channels[1].abandon)

    assert peer.count("jobs") == 1


def test_one_client_may_have_messages_waiting_on_several_channels(rig, peer):
    holder, _ = begin(rig.connect(), ALLOWANCE - 2), begin(rig.connect())
    peer.call(Channel.Open(), 2)
    for channel in (1, 2):
        peer.publish("jobs", "." * 20_000, channel=channel)

    holder.drop()

    assert peer.heard() == []
    assert peer.count("jobs") == 2


def test_a_client_that_waits_for_itself_loses_only_the_stalled_message(rig, peer, wait):
    client, size = rig.connect(), 2 << 20
    client.call(Channel.Open(), 2)
    begin(begin(client, size, channel=2), size)
    send_body(client, size)
    assert peer.count("jobs") == 0

    wait(PATIENCE_SECONDS + 1)

    assert "a half-sent message has held" in client.refusal()
    assert peer.count("jobs") == 1


def test_the_broker_stops_while_messages_wait_for_room(rig):
    for _ in range(4):
        begin(rig.connect())

    rig.stop()

    assert not rig.environment.claims.waiting


def test_a_stalled_message_makes_way_for_one_that_waits_but_a_slow_one_does_not(rig, wait):
    stalled, slow, waiting = begin(rig.connect()), begin(rig.connect()), rig.connect()
    wait(3 * PATIENCE_SECONDS)
    waiting.call(Confirm.Select())
    send_body(begin(waiting))
    send_body(slow, 1)

    wait(PATIENCE_SECONDS - 1)
    send_body(slow, 20_000)
    assert stalled.heard() == waiting.heard() == []
    wait(2)

    assert "a half-sent message has held 60002 bytes for 10 s" in stalled.refusal()
    assert (slow.heard(), waiting.heard()) == ([], ["Basic.Ack"])


def test_a_publisher_that_is_always_in_the_middle_of_another_message_is_not_stalled(rig, wait):
    busy, slow, _ = (begin(rig.connect(), size) for size in (10_000, 10**6, 10**6))

    for _ in range(3 * PATIENCE_SECONDS):
        send_body(slow, 20_000)
        send_body(busy, 10_000)
        begin(busy, 10_000)
        wait(1)
        assert busy.heard() == []


def test_a_message_that_stalls_behind_held_ones_makes_way_too(rig, peer, wait):
    with rig.stalled_disk():
        peer.send(Queue.Declare(queue="slow", durable=True))
        peer.publish("jobs", "held")
        begin(peer, 5 * ALLOWANCE)
    begin(rig.connect(), 5 * ALLOWANCE)

    wait(PATIENCE_SECONDS + 1)

    assert "a half-sent message has held 500002 bytes" in peer.refusal()


def test_transactions_that_could_hold_an_alarm_for_ever_are_closed_largest_first(rig, peer, wait):
    large, small = rig.connect(), rig.connect()
    for client, count in ((large, 100), (small, 10)):
        client.call(Tx.Select())
        client.fill("jobs", ["." * 1000] * count)
    rig.set_alarms(memory=True)
    for client in (large, small):
        client.publish("jobs", "blocked")
        client.send(Tx.Commit())

    wait(PATIENCE_SECONDS + 1)

    assert "short of memory, and an open transaction has held" in large.refusal()
    rig.set_alarms()
    assert small.take(Tx.CommitOk)
    assert peer.count("jobs") == 11


@pytest.mark.parametrize("alarm", [{}, {"disk": True}])
def test_with_memory_to_spare_they_may_take_their_time(rig, peer, wait, alarm):
    peer.call(Tx.Select())
    peer.fill("jobs", ["." * 1000] * 200)
    begin(peer)
    rig.set_alarms(**alarm)

    wait(3 * PATIENCE_SECONDS)

    assert peer.heard() == []


def test_unread_output_pauses_deliveries_in_an_alarm_until_its_client_is_dropped(rig, peer, wait):
    peer.fill("jobs", ["." * 2 * ALLOWANCE, "second", "third"])
    deaf, consumer = rig.connect(), rig.connect()
    deaf.stop_reading()
    deaf.send(Basic.Get(queue="jobs", no_ack=True))
    rig.set_alarms(memory=True)

    consumer.consume("jobs", prefetch=1)
    peer.send(Basic.Get(queue="jobs"))
    wait(PATIENCE_SECONDS - 1)
    assert (consumer.heard(), peer.heard(), deaf.is_closed) == ([], [], False)
    wait(2)
    assert deaf.is_closed
    deaf.drop()

    assert sorted(bodies(consumer.take() + peer.take())) == ["second", "third"]


def memory_kept_by(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


def test_a_body_in_tiny_frames_takes_no_more_than_its_size(peer):
    begin(peer)
    crumbs = frames.frame(frames.BODY, b"..") * 10_000

    assert memory_kept_by(lambda: peer.put(crumbs)) < 2 * 20_000


def test_channels_do_not_keep_large_properties(peer):
    def publish_on_many():
        for channel in range(2, 22):
            peer.call(Channel.Open(), channel)
            peer.publish("nowhere", channel=channel, headers={"large": "." * 100_000})

    assert memory_kept_by(publish_on_many) < 500_000


WIDE = {f"{number:x}": None for number in range(700)}
WRONG_LOGIN = frames.method_frame(Connection.StartOk(WIDE, "PLAIN", "\0guest\0wrong", "en"), 0)
BEFORE_LOGIN = {
    "another protocol": [b"GET / HTTP/1.1\r\n" + bytes(250_000)],
    "a large frame": [frames.PROTOCOL_HEADER + frames.frame(frames.METHOD, bytes(250_000), 0)],
    "a frame in crumbs": [frames.PROTOCOL_HEADER, frames.PREFIX.pack(1, 0, 4096), *[b".."] * 2000],
    "many properties": [frames.PROTOCOL_HEADER, WRONG_LOGIN],
    "bytes behind a login": [frames.PROTOCOL_HEADER + WRONG_LOGIN + bytes(250_000)],
}


@pytest.mark.parametrize("kind", BEFORE_LOGIN)
def test_before_login_a_client_holds_only_a_few_kilobytes(rig, kind):
    def send():
        for client in clients:
            client.write = ignore  # what it is told does not matter, and need not be frames
            for chunk in BEFORE_LOGIN[kind]:
                client.put(bytearray(chunk))  # which copies it, as a socket would

    rig.connect()
    clients = [rig.dial() for _ in range(20)]

    assert memory_kept_by(send) / len(clients) < 12_000


def test_a_client_need_not_wait_for_the_answer_to_its_login(rig):
    client = rig.dial()
    start = Connection.StartOk({}, "PLAIN", "\0guest\0guest", "en")
    methods = [start, Connection.TuneOk(10, 4096, 0), Connection.Open("/")]

    client.put(frames.PROTOCOL_HEADER, *(frames.method_frame(method, 0) for method in methods))

    assert client.heard()[-1] == "Connection.OpenOk"
