"""A real broker refuses what is too large without first taking it in."""

import contextlib
import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from pika.spec import Basic, Channel, Confirm, Connection, Queue, Tx

from conformance.support import frames
from tests.support.clients import MIB, fill, memory_of
from tests.support.process import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")


@contextlib.contextmanager
def growing_less_than(size, broker):
    process = Path("/proc", str(broker.process.pid))
    before = memory_of(broker)
    yield
    peak = int(re.search(r"VmHWM:\s*(\d+)", (process / "status").read_text())[1]) * 1024
    assert peak - before < size


def nested(depth):
    return b"".join(b"\1aF" + (7 * level).to_bytes(4) for level in reversed(range(depth)))


def test_each_limit_is_refused_by_name_in_little_memory(start_broker, wire_to):
    broker = start_broker("--max-transaction-size", "2MiB")
    wire = wire_to(broker).open()

    with growing_less_than(12 * MIB, broker):
        for size in (128 * MIB + 1, 1 << 63, (1 << 64) - 1):
            wire.write(frames.publish_frame("jobs"), frames.header_frame(size))
            wire.write(frames.body_frames(bytes(16 * MIB)))
            wire.expect_channel_error(406, Basic.Publish, f"{size} is larger", str(128 * MIB))

        wire.call(Tx.Select())
        for _ in range(30):
            wire.publish("jobs", bytes(MIB))
        wire.expect_channel_error(406, Basic.Publish, "transaction is larger", str(2 * MIB))

        wire.write(frames.PREFIX.pack(frames.BODY, 1, (1 << 32) - 1), bytes(1000))
        wire.expect_connection_error(501, None, "frame too large", "131072")

        wire = wire_to(broker).open()
        wire.send(Channel.Open(), 2048)
        wire.expect_connection_error(530, Channel.Open, "channel_max 2047")

        wire, deep = wire_to(broker).open(), nested(18_000)
        wire.send(Queue.Declare(queue="deep"), arguments=len(deep).to_bytes(4) + deep)
        wire.expect_connection_error(501, Queue.Declare, "nested more than 64")

        wire = wire_to(broker)
        wire.start()
        wire.write(frames.PREFIX.pack(frames.METHOD, 0, 4097))
        wire.expect_connection_error(501, None, "frame too large", "4096")

        wire = wire_to(broker)
        wire.log_in()
        wire.tune(frame_max=1 << 30)
        wire.expect_connection_error(530, Connection.TuneOk, "frame_max", "131072")


def restarted_with_limit(size, broker):
    broker.options += ["--memory-limit", f"{size // MIB}MiB"]
    broker.stop()
    return broker.start()


def test_many_large_messages_at_once_take_turns_and_all_arrive(broker, wire_to):
    restarted_with_limit(memory_of(broker) + 80 * MIB, broker)
    wires = [wire_to(broker).open() for _ in range(30)]
    body, all_begun = frames.body_frames(bytes(10 * MIB)), threading.Barrier(len(wires))

    def publish(wire):
        wire.call(Confirm.Select())
        wire.write(frames.publish_frame("nowhere"), frames.header_frame(10 * MIB))
        all_begun.wait()
        wire.socket.sendall(body)
        return wire.expect_confirms(1)

    with growing_less_than(80 * MIB, broker), ThreadPoolExecutor(len(wires)) as threads:
        assert list(threads.map(publish, wires)) == [[Basic.Ack]] * len(wires)


def test_clients_that_do_not_read_cannot_pull_a_backlog_into_memory(broker, wire_to):
    idle = memory_of(broker)
    fill(broker, 30, 10 * MIB)
    bystander = wire_to(restarted_with_limit(idle + 60 * MIB, broker)).open()

    with growing_less_than(140 * MIB, broker):
        deaf = [wire_to(broker).open() for _ in range(30)]
        for wire in deaf:
            wire.send(Basic.Get(queue="jobs", no_ack=True))
        wait_until(lambda: "Low on memory" in broker.log(), "the alarm")
        assert bystander.count("jobs") > 10

    for wire in deaf:
        wire.close()
    wait_until(lambda: "No longer low on memory" in broker.log(), "the alarm to lift")
