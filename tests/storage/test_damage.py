"""Damage is never delivered or skipped, and a repair saves all that it can vouch for."""

import random
import zlib

import pytest

from leveret.storage.checking import check_journal
from leveret.storage.errors import Damage, NewerFormat
from leveret.storage.repair import repair_journal
from tests.storage.machine import Machine, Worker
from tests.support.disk import SimulatedDisk

BODIES = [b"<job %03d>" % number + bytes(100) for number in range(120)]


def filled_disk(stop=True, **arguments):
    """Six segments or so, with three messages to a batch."""
    disk = SimulatedDisk(segment_size=4096)
    machine = Machine(disk.layout).settle()
    machine.declare_queue("jobs", **arguments)
    for number, body in enumerate(BODIES):
        if number % 3 == 0:
            machine.settle(100)
        machine.publish("", "jobs", body)
    machine.settle().settle(100)
    if stop:
        machine.stop()
    return disk


def find(disk, text):
    (place,) = [
        (name, disk.files[name].cached.find(text))
        for name in disk.names("journal")
        if text in disk.files[name].cached
    ]
    return place


def check(disk):
    return check_journal(disk.layout(), lambda size: None)


def repaired(disk):
    new = SimulatedDisk(segment_size=4096)
    new.remove(*new.names("journal"))
    report = repair_journal(disk.layout(), check(disk), new.layout(), lambda size: None)
    new.cut_power(lambda: False)
    assert not check(new).gaps
    return Machine(new.layout).settle(), report


def problem_of(disk):
    machine = Machine(disk.layout).settle()
    if machine.runner.vhost is not None:
        machine.bodies("jobs")
    return machine.runner.problem


@pytest.mark.parametrize("stop", [True, False])
@pytest.mark.parametrize("number", [0, 61, 119])
def test_a_flipped_byte_in_a_message_stops_the_vhost_and_costs_only_that_message(number, stop):
    disk = filled_disk(stop)
    name, offset = find(disk, BODIES[number])
    disk.flip(name, offset + 20)

    problem = problem_of(disk)
    assert isinstance(problem, Damage)
    assert name in str(problem)
    assert "leveret repair" in str(problem)

    machine, report = repaired(disk)
    assert machine.bodies("jobs") == BODIES[:number] + BODIES[number + 1 :]
    assert (sum(report.lost.values()), report.homeless, report.unreadable_bytes) == (1, 0, 0)


def test_whichever_byte_flips_check_finds_it_and_repair_loses_at_most_one_message():
    pristine, choose = filled_disk(), random.Random(1)
    starts = list(check(pristine).sizes)
    for _ in range(60):
        disk, segment = pristine.synced_copy(), choose.randrange(len(starts) - 1)
        name = disk.names("journal")[segment]
        disk.flip(name, choose.randrange(starts[segment + 1] - starts[segment]))

        assert [gap.file for gap in check(disk).gaps] == [name]
        machine, report = repaired(disk)
        saved = [body for queue in machine.vhost.queues for body in machine.bodies(queue)]
        assert len(saved) == len(set(saved) & set(BODIES)) >= len(BODIES) - 1
        assert len(saved) == len(BODIES) or report.lost or report.unreadable_bytes
        assert machine.bodies("jobs") == sorted(machine.bodies("jobs"))


def test_messages_whose_batch_cannot_be_trusted_go_to_a_queue_of_their_own():
    disk = filled_disk()
    name, offset = find(disk, BODIES[31])
    disk.flip(name, offset + len(BODIES[31]) + 12)  # in the record that gives it its place

    machine, report = repaired(disk)

    assert machine.bodies("jobs") == BODIES[:30] + BODIES[33:]
    assert machine.bodies("recovered.1") == BODIES[30:33]
    assert report.homeless == 3


def test_a_damaged_declaration_comes_back_from_the_checkpoint():
    disk = filled_disk(x_max_priority=3)
    disk.flip(*find(disk, b"x-max-priority"))

    machine, _ = repaired(disk)

    assert machine.vhost.queues["jobs"].settings.max_priority == 3
    assert machine.bodies("jobs") == BODIES


def test_without_a_checkpoint_its_messages_are_saved_under_another_name():
    disk = filled_disk(x_max_priority=3)
    disk.flip(*find(disk, b"x-max-priority"))
    disk.remove("checkpoint")

    machine, _ = repaired(disk)

    assert list(machine.vhost.queues) == ["recovered.1"]
    assert machine.bodies("recovered.1") == BODIES


def test_a_repaired_stream_keeps_its_offsets_and_is_read_across_the_hole():
    disk = filled_disk(x_queue_type="stream")
    disk.flip(*find(disk, BODIES[5]))
    machine, _ = repaired(disk)
    read = []

    stream = machine.vhost.queues["jobs"]
    Worker(stream, 999, lambda _, message, *rest: read.append(message.body), x_stream_offset=4)
    machine.settle()

    assert read == [BODIES[4], *BODIES[6:]]


@pytest.mark.parametrize("stop", [True, False])
@pytest.mark.parametrize("missing", ["first", "middle", "two", "last", "all"])
def test_missing_segments_are_damage(missing, stop):
    disk = filled_disk(stop)
    names = disk.names("journal")
    gone = {"first": names[:1], "middle": names[2:3], "two": names[1:3], "last": names[-1:]}
    for name in gone.get(missing, names):
        disk.remove(name)
    left = [body for body in BODIES if any(body in disk.files[n].cached for n in disk.names("j"))]

    problem = Machine(disk.layout).settle().runner.problem
    assert isinstance(problem, Damage)
    assert f"{gone.get(missing, names)[0]} is damaged: the file is missing" in str(problem)
    assert check(disk).gaps

    machine, report = repaired(disk)
    assert [body for queue in machine.vhost.queues for body in machine.bodies(queue)] == left
    assert report.unreadable_bytes or report.ends_early


@pytest.mark.parametrize("segment", [0, 2, -1])
def test_a_segment_that_is_cut_short_is_damage(segment):
    disk = filled_disk()
    del disk.files[disk.names("journal")[segment]].cached[60:]

    assert isinstance(Machine(disk.layout).settle().runner.problem, Damage)
    assert check(disk).gaps


def test_a_torn_last_write_is_set_aside_and_logged(caplog):
    disk = filled_disk(stop=False)
    machine = Machine(disk.layout).settle()
    machine.publish("", "jobs", b"never confirmed")
    machine.settle()
    disk.flip(*find(disk, b"never confirmed"))

    assert (check(disk).torn, check(disk).gaps) == (True, [])
    assert Machine(disk.layout).settle().bodies("jobs") == BODIES
    assert disk.names("torn")[0] in caplog.text


@pytest.mark.parametrize("harm", ["flip", "remove"])
@pytest.mark.parametrize("prefix", ["index", "checkpoint"])
def test_damage_to_a_cache_loses_nothing(prefix, harm):
    pristine = filled_disk()
    for name in pristine.names(prefix):
        disk = pristine.synced_copy()
        disk.flip(name, 100) if harm == "flip" else disk.remove(name)

        machine = Machine(disk.layout).settle().settle(250)
        machine.bodies("jobs")  # which may come upon the damage, and restart the vhost

        assert machine.settle(250).bodies("jobs") == BODIES


def test_a_journal_of_a_newer_format_is_refused():
    disk = filled_disk()
    disk.remove("checkpoint")
    first = disk.files[disk.names("journal")[0]].cached
    first[40] = 2
    first[52:56] = zlib.crc32(first[:52]).to_bytes(4, "little")

    assert isinstance(problem_of(disk), NewerFormat)
    with pytest.raises(NewerFormat, match="format version 2"):
        check(disk)
