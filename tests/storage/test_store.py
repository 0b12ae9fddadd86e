"""Particular cases in the life of a store, on the simulated disk."""

import pytest

from leveret.scheduling import Task
from leveret.storage.compaction import Space
from leveret.storage.ports import Brief
from tests.storage.machine import Machine, Worker, properties
from tests.support.disk import SimulatedDisk


@pytest.fixture
def disk():
    return SimulatedDisk(segment_size=4096)


@pytest.fixture
def machine(disk):
    machine = Machine(disk.layout).settle()
    machine.declare_queue("jobs")
    return machine.settle(200)


def after_power_cut(disk):
    return Machine(disk.synced_copy().layout).settle()


def churn(machine):
    """Leaves about fifty segments of garbage."""
    machine.declare_queue("busy")
    for _ in range(200):
        machine.publish("", "busy", bytes(1000))
        machine.vhost.purge_queue("busy", None)
        machine.settle()


def test_a_message_for_many_queues_is_stored_once_even_after_compaction(disk, machine):
    body = b"announcement".ljust(500)
    for name in "abc":
        machine.vhost.bind("amq.fanout", machine.declare_queue(name), "", {})
    machine.publish("amq.fanout", "", body)
    churn(machine)

    assert sum(disk.files[name].cached.count(body) for name in disk.names("journal")) == 1
    assert [after_power_cut(disk).bodies(name) for name in "abc"] == [[body]] * 3


def test_a_forgotten_message_pins_no_disk(disk, machine):
    machine.publish("", "jobs", b"forgotten")
    churn(machine)

    assert len(disk.names("journal")) <= 4
    assert after_power_cut(disk).bodies("jobs") == [b"forgotten"]


def test_compaction_does_not_begin_a_copy_that_would_not_fit(disk, machine):
    machine.publish("", "jobs", bytes(2000))
    machine.runner.store.space = Space(free=1000, is_short=True)
    churn(machine)
    assert "journal-0000000000000000" in disk.files

    machine.runner.store.space = Space()
    machine.settle(1000)

    assert "journal-0000000000000000" not in disk.files


def test_an_ack_starts_no_sync_but_is_on_disk_within_200_ms(disk, machine):
    machine.publish("", "jobs", b"done")
    machine.settle().settle(200)
    Worker(machine.vhost.queues["jobs"], 0, lambda *delivery: None)

    machine.settle()
    assert after_power_cut(disk).bodies("jobs") == [b"done"]
    machine.settle(200)
    assert after_power_cut(disk).bodies("jobs") == []


def test_a_held_batch_is_stored_whole_or_not_at_all(disk, machine):
    journal = machine.runner.store.journal
    assert journal.hold(Task(lambda: None))
    for body in (b"one", b"two"):
        machine.publish("", "jobs", body)
        machine.settle(200)
    assert after_power_cut(disk).bodies("jobs") == []

    journal.release()
    machine.settle()

    assert after_power_cut(disk).bodies("jobs") == [b"one", b"two"]


@pytest.mark.parametrize("stops", [False, True], ids=["running", "stopped meanwhile"])
def test_a_message_larger_than_the_cache_is_dead_lettered_from_disk(disk, machine, stops):
    disk.cache_hits = 0
    machine.declare_queue("timed", x_dead_letter_exchange="", x_dead_letter_routing_key="jobs")
    machine.publish("", "timed", bytes(50_000), properties(expiration=500))
    machine.settle().settle(400)

    machine.now += 100
    machine.scheduler.tick()  # it is due, and is being read
    if stops:
        machine.stop()
        machine = Machine(disk.layout, machine.now)

    assert machine.settle().bodies("jobs") == [bytes(50_000)]


def test_a_stop_does_not_wait_for_recovery(disk, machine):
    machine.publish("", "jobs", b"kept")
    machine.settle()
    opened = []

    starting = Machine(disk.layout, on_change=lambda runner: opened.append(runner.vhost))
    starting.stop()

    assert opened == [None]
    assert after_power_cut(disk).bodies("jobs") == [b"kept"]


def test_a_backlog_that_nobody_reads_keeps_only_its_ends_in_memory(disk):
    machine = Machine(disk.layout, cache=(1 << 20, 64, 2)).settle()
    queue = machine.declare_queue("jobs")
    for _ in range(40):
        machine.publish("", "jobs", b"waiting")
    machine.settle()

    assert [page.resident for page in queue.backlog.pages()] == [True] + [False] * 8 + [True]


def test_a_vhost_that_a_full_disk_stopped_comes_back_to_be_drained(disk, machine):
    machine.publish("", "jobs", b"confirmed")
    machine.settle()
    disk.capacity = disk.used() + 1000
    machine.publish("", "jobs", b"too large" * 300)
    assert machine.settle().runner.problem.strerror == "No space left on device"

    assert machine.settle(250).bodies("jobs") == [b"confirmed"]


@pytest.mark.parametrize("prefetch", [0, 1], ids=["auto-ack", "manual ack"])
@pytest.mark.parametrize("move", ["delay", "expiry"])
def test_a_delivery_that_repeats_because_a_crash_undid_a_move_is_marked(
    disk, machine, move, prefetch
):
    def marks_when_due(machine):
        marks = []
        queue = machine.vhost.queues["jobs"]
        Worker(queue, prefetch, lambda worker, message, mark, page, slot: marks.append(mark))
        machine.settle(1000)
        return marks

    if move == "delay":
        machine.declare_exchange("later", "x-delayed-message", x_delayed_type="fanout")
        machine.vhost.bind("later", machine.vhost.queues["jobs"], "", {})
        machine.publish("later", "", b"job", properties(delay=900))
    else:
        machine.declare_queue("waiting", x_message_ttl=900, x_dead_letter_exchange="amq.fanout")
        machine.vhost.bind("amq.fanout", machine.vhost.queues["jobs"], "", {})
        machine.publish("", "waiting", b"job")
    machine.settle(200)
    before_the_move, then = disk.synced_copy(), machine.now

    assert marks_when_due(machine) == [False]
    assert marks_when_due(Machine(before_the_move.layout, then).settle()) == [True]


def test_only_a_write_within_its_file_may_be_done_on_the_loop(monkeypatch):
    disk = SimulatedDisk()
    machine = Machine(disk.layout).settle()
    machine.declare_queue("jobs")
    submit, kinds = machine.workers.submit, set()

    def note(job, done, failed):
        def run():
            before, result = disk.used(), job()
            kinds.add((isinstance(job, Brief), disk.used() > before))
            return result

        submit(run, done, failed)

    monkeypatch.setattr(machine.workers, "submit", note)
    for _ in range(150):
        machine.publish("", "jobs", bytes(2000))
        machine.settle()

    assert {(True, False), (False, True)} <= kinds
    assert (True, True) not in kinds
