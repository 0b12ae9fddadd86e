"""A clock that jumps, and a bug in the handling of one connection."""

import asyncio
import contextlib
import logging
from functools import partial

import pytest
from pika.spec import Basic, Connection, Queue

from conformance.support import frames
from leveret.connections.connection import tick_some
from leveret.connections.shedding import Shedder
from leveret.server.broker import Broker
from leveret.server.loop import LoopDriver
from leveret.server.settings import Settings
from tests.support.peer import bodies

DAY = 86_400_000
either_way = pytest.mark.parametrize("jump", [DAY, -DAY], ids=["forward", "back"])


@either_way
def test_a_consumer_times_out_by_the_time_that_has_really_passed(rig, peer, jump):
    peer.consume(peer.queue("jobs", {"x-consumer-timeout": 1000}, holding=["a"]))

    rig.set_clock(jump)
    rig.advance(999)
    assert peer.heard() == ["Basic.Deliver"]

    rig.advance(1)
    assert "timed out" in peer.refusal()


@either_way
def test_a_refused_login_still_waits_half_a_second(rig, jump):
    client, hears = rig.dial(), {"capabilities": {"authentication_failure_close": True}}
    client.put(frames.PROTOCOL_HEADER)
    client.send(Connection.StartOk(hears, "PLAIN", "\0guest\0wrong", "en"), 0)

    rig.set_clock(jump)
    rig.advance(499)
    assert client.heard() == ["Connection.Start"]

    rig.advance(1)
    assert "ACCESS_REFUSED" in client.refusal()


@either_way
def test_acks_still_reach_the_disk_unasked(rig, peer, jump):
    peer.ack(peer.get(peer.queue("jobs", holding=["a"])))

    rig.set_clock(jump)
    rig.advance(2000)

    assert rig.crash().count("jobs") == 0


@either_way
def test_messages_published_after_a_jump_expire_on_time(rig, peer, jump):
    peer.queue("jobs", {"x-message-ttl": 1000}, holding=["earlier"])
    rig.set_clock(jump)
    peer.publish("jobs", "later")
    left = ["earlier"] if jump < 0 else []

    rig.advance(999)
    assert peer.count("jobs") == len(left) + 1

    rig.advance(1)
    assert peer.drain("jobs") == left


@pytest.mark.parametrize(("jump", "words"), [(3600, "forward by 3600 s"), (-60, "back by 60 s")])
async def test_a_jump_is_logged_once(caplog, jump, words):
    seconds = [1_800_000_000]
    driver = LoopDriver(lambda: seconds[0])

    seconds[0] += jump
    for _ in range(3):
        driver.scheduler.turn(driver.report_clock_jump)

    (message,) = caplog.messages
    assert words in message


def fail(*_):
    raise ZeroDivisionError


def bug_in_a_method(rig, victim, peer):
    peer.queue("other", holding=["a"])
    victim.connection.output.max_payload = 0
    victim.write = lambda data: None  # it would not understand half a message
    victim.send(Basic.Get(queue="other"))


def bug_in_a_delivery(rig, victim, peer):
    victim.consume(peer.queue("other"))
    victim.connection.output.max_payload = 0
    peer.publish("other", "a")


def bug_in_a_write(rig, victim, peer):
    victim.write = fail
    victim.send(Queue.Declare(queue="jobs", passive=True))


def bug_in_a_tick(rig, victim, peer):
    victim.abort = fail
    live = {each.connection: None for each in (peer, victim)}
    for _ in range(12):
        rig.act(partial(tick_some, list(live), live, rig.scheduler))


@pytest.mark.parametrize("bug", [bug_in_a_method, bug_in_a_delivery, bug_in_a_write, bug_in_a_tick])
def test_a_bug_costs_only_its_connection_and_is_logged_once(rig, peer, caplog, bug):
    victim, errors = rig.connect(heartbeat=1), []
    victim.get(peer.queue("jobs", holding=["held"]))
    rig.on_error = errors.append

    bug(rig, victim, peer)

    assert victim.is_closed or victim.connection.has_let_go()
    victim.drop()
    assert len(errors + [r for r in caplog.records if r.levelno >= logging.ERROR]) == 1
    caplog.clear()
    assert bodies(peer.take_all("jobs")) == ["held"]


@pytest.mark.parametrize("politely", [True, False])
def test_a_bug_in_winding_up_is_logged_and_the_connection_still_ends(rig, peer, caplog, politely):
    peer.get(peer.queue("jobs", holding=["held"]))
    peer.consume(peer.queue("other"))
    rig.vhost.queues["jobs"].exits.close()  # so that requeueing raises

    if politely:
        peer.send(Connection.Close(200, "", 0, 0), 0)
        assert "INTERNAL_ERROR" in peer.refusal()
    else:
        peer.drop()

    assert (peer.connection.has_let_go(), rig.vhost.queues["other"].consumers) == (True, {})
    assert len([r for r in caplog.records if r.levelno >= logging.ERROR]) == 1
    caplog.clear()
    assert rig.restart().drain("jobs") == ["held"]


def test_a_bug_that_escapes_a_read_still_ends_the_turn(rig, peer):
    victim = rig.connect()
    victim.pause_reading = fail

    with pytest.raises(ZeroDivisionError):  # for the event loop, which logs it and hangs up
        victim.send(Connection.Close(200, "", 0, 0), 0)

    assert peer.count(peer.queue("jobs", holding=["a"])) == 1


async def test_time_outs_outlive_a_bug_in_housekeeping(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(Shedder, "tick", fail)
    broker = Broker(Settings(port=0, http_port=0, data_dir=tmp_path, handshake_timeout=1.5))
    await broker.start()
    try:
        reader, writer = await asyncio.open_connection("127.0.0.1", broker.listener("amqp").port)
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            assert await asyncio.wait_for(reader.read(), 30) == b""
    finally:
        await broker.stop()

    assert caplog.text.count("Internal error in the broker's housekeeping") == 1
    caplog.clear()
