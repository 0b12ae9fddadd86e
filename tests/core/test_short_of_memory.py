"""Half-sent messages, open transactions and unread output cannot hold memory without bound."""

import tracemalloc

import pytest
from pika.spec import Basic, Channel, Confirm, Connection, Queue, Tx

from conformance.support import frames
from leveret.connections.heartbeat import TICKS_PER_SECOND
from leveret.connections.shedding import PATIENCE_SECONDS, Shedder
from leveret.scheduling import ignore
from tests.support.peer import bodies, publication
from tests.support.rig import Rig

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


def announce(peer, size, channel=1):
    peer.put(frames.publish_frame("jobs", "", channel), frames.header_frame(size, channel=channel))
    return peer


def send_body(peer, size, channel=1, letter=b"."):
    peer.put(frames.body_frames(letter * size, channel))
    return peer


def begin(peer, size=SIZE, channel=1, left=1, letter=b"."):
    """Sends so many bytes of a message, of which more are left."""
    return send_body(announce(peer, size + left, channel), size, channel, letter)


def finish(peer, channel=1):
    send_body(peer, 1, channel)


def test_messages_wait_their_turn_for_room_whatever_their_size(rig, peer):
    first, outsider = begin(rig.connect()), begin(rig.connect())
    finish(begin(rig.connect(), 5 * ALLOWANCE, letter=b"a"))
    peer.fill("jobs", ["small", "m" * 20_000])
    assert [body[0] for body in peer.drain("jobs")] == ["s", "m"]

    outsider.drop()
    finish(first)

    assert [body[0] for body in peer.drain("jobs")] == ["a", "."]


def test_sizes_that_are_only_announced_take_no_room(rig, peer):
    for _ in range(3):
        announce(rig.connect(), 100 << 20)

    finish(begin(rig.connect(), 5 * ALLOWANCE))

    assert peer.count("jobs") == 1


@pytest.mark.parametrize("leave", ["drop", "error", "abandon"])
def test_room_comes_back_however_its_holder_leaves(rig, peer, leave):
    holder, _ = begin(rig.connect(), ALLOWANCE), begin(rig.connect())
    finish(begin(rig.connect()))
    assert peer.count("jobs") == 0

    if leave == "drop":
        holder.drop()
    elif leave == "error":
        holder.send(Tx.Select())
    else:
        rig.act(holder.connection.channels[1].abandon)

    assert (peer.count("jobs"), rig.environment.alarms.held) == (1, 0)


def test_a_client_that_interleaves_its_messages_does_not_wait_for_itself(rig, peer):
    _, outsider, other = begin(rig.connect(), ALLOWANCE), begin(rig.connect()), rig.connect()
    peer.call(Channel.Open(), 2)
    begin(announce(peer, 2 << 20, channel=2), 1000)
    begin(other)
    send_body(peer, 2 << 20, channel=2)
    finish(peer)

    outsider.drop()

    assert peer.count("jobs") == 2


def test_unless_they_are_too_large_together_and_then_it_loses_one():
    rig = Rig(max_message_size=500_000)
    rig.environment.alarms.allowance, shedder = ALLOWANCE, Shedder(rig.environment)
    peer, client = rig.connect(), rig.connect()
    peer.queue("jobs")
    client.call(Channel.Open(), 2)
    for channel in (1, 2):
        begin(client, 300_000 + 10_000 // channel, channel, left=190_000)
    for channel in (2, 1):
        send_body(client, 190_000, channel)
    assert peer.count("jobs") == 0

    for _ in range((PATIENCE_SECONDS + 1) * TICKS_PER_SECOND):
        rig.act(lambda: shedder.tick([client.connection]))

    assert "a half-sent message has held" in client.refusal()
    assert peer.count("jobs") == 1


def test_waiting_channels_do_not_each_take_a_frame_beyond_the_limit(rig, peer):
    begin(rig.connect(), ALLOWANCE)
    begin(rig.connect())
    for channel in range(2, 50):
        peer.call(Channel.Open(), channel)
        announce(peer, 2 * SIZE, channel)

    for channel in range(2, 50):
        send_body(peer, SIZE, channel)

    assert peer.connection.intake.paused
    assert peer.connection.client.held_bytes < 2 * SIZE


def test_nor_is_it_blamed_for_frames_that_the_broker_does_not_read(rig, peer, wait):
    peer.call(Channel.Open(), 2)
    begin(peer, ALLOWANCE)
    outsider = begin(rig.connect(), left=10**6)
    finish(begin(peer, 2 << 20, channel=2), channel=2)
    finish(peer)

    for _ in range(3 * PATIENCE_SECONDS):
        send_body(outsider, 20_000)
        wait(1)
    outsider.drop()

    assert (peer.heard(), peer.count("jobs")) == ([], 2)


def test_a_client_that_leaves_while_it_waits_for_room_gives_its_deliveries_back(rig, peer):
    begin(rig.connect(), ALLOWANCE)
    begin(rig.connect())
    peer.publish("jobs", "taken")
    leaver = rig.connect()
    leaver.get("jobs")
    begin(leaver, 1000)

    leaver.drop()

    assert peer.drain("jobs") == ["taken"]


def test_the_broker_stops_while_messages_wait_for_room(rig):
    for _ in range(4):
        begin(rig.connect())
    assert rig.environment.claims.waiting

    rig.stop()

    assert not rig.environment.claims.waiting


def test_a_stalled_message_makes_way_for_one_that_waits_but_a_slow_one_does_not(rig, wait):
    stalled, waiting = begin(rig.connect(), ALLOWANCE), rig.connect()
    slow = begin(rig.connect(), left=10**6)
    wait(3 * PATIENCE_SECONDS)
    waiting.call(Confirm.Select())
    finish(begin(waiting))

    wait(PATIENCE_SECONDS - 1)
    send_body(slow, 20_000)
    assert stalled.heard() == waiting.heard() == []
    wait(2)

    assert "a half-sent message has held 100000 bytes for 10 s" in stalled.refusal()
    assert (slow.heard(), waiting.heard()) == ([], ["Basic.Ack"])


@pytest.mark.parametrize(("bytes_a_second", "is_stalled"), [(1500, True), (1800, False)])
def test_bytes_count_as_progress_before_their_frame_is_whole(
    rig, peer, wait, bytes_a_second, is_stalled
):
    data = publication("jobs", "." * 1_000_000)
    peer.put(data[:140_000])
    rig.set_alarms(memory=True)

    for second in range(3 * PATIENCE_SECONDS):
        peer.put(data[140_000 + second * bytes_a_second :][:bytes_a_second])
        wait(1)

    assert peer.heard() == (["Channel.Close"] if is_stalled else [])


def test_a_publisher_that_is_always_in_the_middle_of_another_message_is_not_stalled(rig, wait):
    busy = begin(rig.connect(), 100)
    slow, _ = (begin(rig.connect(), 2 * ALLOWANCE, left=10**6) for _ in range(2))
    assert rig.environment.claims.waiting

    for _ in range(3 * PATIENCE_SECONDS):
        send_body(slow, 20_000)
        finish(busy)
        begin(busy, 1)
        wait(1)
        assert busy.heard() == []


def test_a_message_that_stalls_behind_held_ones_makes_way_too(rig, peer, wait):
    with rig.stalled_disk():
        peer.send(Queue.Declare(queue="slow", durable=True))
        peer.publish("jobs", "held")
        begin(peer, 5 * ALLOWANCE)
    begin(rig.connect(), 5 * ALLOWANCE)

    wait(PATIENCE_SECONDS + 1)

    assert "a half-sent message has held 500000 bytes" in peer.refusal()


def test_many_small_half_sent_messages_cannot_hold_an_alarm(rig, peer, wait):
    for channel in range(2, 12):
        peer.call(Channel.Open(), channel)
        begin(peer, 8000, channel)
    rig.set_alarms(memory=True)

    wait(PATIENCE_SECONDS + 1)

    assert peer.heard() == ["Channel.Close"] * 10


def test_blocked_publishers_together_are_read_only_so_far(rig, peer):
    crowd = [rig.connect() for _ in range(10)]
    rig.set_alarms(memory=True)

    for each in crowd:
        each.fill("jobs", ["." * 1000] * 100)

    assert all(each.connection.intake.paused for each in crowd)
    assert rig.environment.alarms.held < ALLOWANCE
    rig.set_alarms()
    assert (peer.count("jobs"), rig.environment.alarms.held) == (1000, 0)


def test_one_is_read_again_when_the_others_have_gone(rig, peer):
    peer.publish("jobs", "job")
    worker, flooder = rig.connect(), rig.connect()
    job = worker.get("jobs")
    rig.set_alarms(disk=True)
    flooder.fill("jobs", ["." * 1000] * 100)
    worker.fill("jobs", ["." * 1000] * 10)
    worker.ack(job)
    assert rig.vhost.queues["jobs"].tally.held == 1

    flooder.drop()
    rig.act(worker.connection.tick)

    assert rig.vhost.queues["jobs"].tally.held == 0


def test_they_are_dropped_only_if_they_hold_the_alarm_and_nobody_else_does(rig, wait):
    hoarder, flooder, modest = rig.connect(), rig.connect(), rig.connect()
    hoarder.call(Tx.Select())
    hoarder.fill("jobs", ["." * ALLOWANCE])
    rig.set_alarms(memory=True)
    flooder.connection.receive(publication("jobs", "." * 1000) * 200)
    modest.fill("jobs", ["." * 1000] * 5)

    wait(PATIENCE_SECONDS + 1)
    assert (hoarder.heard(), flooder.is_closed) == (["Channel.Close"], False)
    wait(PATIENCE_SECONDS)

    assert (flooder.is_closed, modest.is_closed) == (True, False)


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
    announce(peer, SIZE)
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
