"""Memory and disk: what a backlog costs, and what happens when either runs short."""

import contextlib
import signal
import subprocess

import pika
import pytest

from conformance.support.api import Api
from leveret.server.memory import available_memory
from leveret.storage.ballast import Ballast
from leveret.storage.disk import DiskFolder
from tests.support.clients import (
    MIB,
    PERSISTENT,
    Publisher,
    channel_to,
    connect,
    count_of,
    drain,
    fill,
    job,
    leveret,
    memory_of,
    number_of,
    segments_of,
)
from tests.support.process import wait_until


@pytest.mark.parametrize("properties", [PERSISTENT, None], ids=["persistent", "transient"])
def test_a_backlog_stays_on_disk_even_unacked_and_leaves_it_when_acked(broker, properties):
    idle = memory_of(broker)
    fill(broker, 2000, 100_000, properties=properties)
    assert memory_of(broker) < idle + 100 * MIB

    with channel_to(broker) as channel:
        for method, *_ in channel.consume("jobs"):  # with no prefetch limit
            if method.delivery_tag == 2000:
                break
        assert memory_of(broker) < idle + 100 * MIB
        channel.basic_ack(2000, multiple=True)

    wait_until(lambda: len(segments_of(broker) + segments_of(broker, "spill")) <= 3, "free disk")


def test_a_memory_alarm_blocks_publishers_but_not_consumers_and_lifts_by_itself(broker):
    fill(broker, 10, queue="earlier")
    broker.options += ["--memory-limit", f"{memory_of(broker) // MIB + 40}MiB"]
    broker.stop()
    publisher = Publisher(broker.start())

    hoarder = connect(broker)
    transaction, other = hoarder.channel(), hoarder.channel()
    transaction.tx_select()
    while "Low on memory" not in broker.log():
        transaction.basic_publish("", "jobs", bytes(50_000))
        count_of(other, "jobs")  # keeps in step, or its close could lie behind unread messages
    wait_until(lambda: publisher.blocked, "connection.blocked")
    assert publisher.blocked[0] == "low on memory"
    assert drain(broker, "earlier") == list(range(10))

    confirmed = publisher.confirmed
    hoarder.close()
    wait_until(lambda: publisher.confirmed > confirmed + 1, "publishing to go on")
    assert publisher.blocked[-1] is None
    publisher.stop()


def test_a_disk_alarm_blocks_publishers_but_not_consumers(broker):
    fill(broker, 10)
    broker.options += ["--disk-reserve", "1000TiB"]
    broker.stop()
    publisher = Publisher(broker.start())

    wait_until(lambda: publisher.blocked, "connection.blocked")

    assert publisher.blocked == ["low on disk"]
    assert drain(broker) == list(range(10))
    assert publisher.confirmed == 0


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/", {"memory.max": 64 * MIB}),
        ("0::/pod/app", {"pod/memory.max": 64 * MIB, "pod/app/memory.max": "max"}),
        ("5:cpu:/x\n4:memory:/docker/id", {"memory/memory.limit_in_bytes": 64 * MIB}),
    ],
)
def test_the_memory_limit_follows_the_container(tmp_path, membership, limits):
    files = {f"sys/fs/cgroup/{name}": limit for name, limit in limits.items()}
    for name, content in {"proc/self/cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")

    assert available_memory(tmp_path) == 64 * MIB


@pytest.fixture
def small_disk(tmp_path):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", tmp_path], check=True)
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def fill_up(disk):
    with contextlib.suppress(OSError), (disk / "someone else's").open("ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))


def block_by_filling(disk, broker):
    """Returns how many jobs were confirmed by then."""
    publisher = Publisher(broker, size=20_000)
    wait_until(lambda: publisher.confirmed > 200, "some confirms")
    fill_up(disk)
    wait_until(lambda: "Low on disk" in broker.log(), "the alarm")
    wait_until(lambda: publisher.blocked or not publisher.is_alive(), "publishing to stop")
    publisher.stopping = True
    fill_up(disk)  # as a runaway log would, it takes whatever has come free
    return publisher.confirmed


@pytest.mark.system
def test_publishers_are_blocked_before_the_disk_fills_and_go_on_after_a_drain(
    small_disk, start_broker
):
    broker = start_broker(data_dir=small_disk / "data")
    publisher = Publisher(broker, size=20_000)
    wait_until(lambda: publisher.blocked, "connection.blocked")
    assert publisher.confirmed * 20_000 > 20 * MIB

    numbers = drain(broker)
    wait_until(lambda: None in publisher.blocked, "connection.unblocked")
    publisher.stop()

    assert numbers + drain(broker) == list(range(publisher.confirmed))
    assert "No space left" not in broker.log()


@pytest.mark.system
@pytest.mark.parametrize("killed", [False, True])
def test_a_disk_that_something_else_fills_loses_nothing_and_can_be_drained(
    small_disk, start_broker, killed
):
    broker = start_broker(data_dir=small_disk / "data")
    confirmed = block_by_filling(small_disk, broker)
    if killed:
        broker.kill()
        fill_up(small_disk)
        broker.start()

    def drain_once_it_runs():
        with contextlib.suppress(pika.exceptions.AMQPConnectionError):
            return drain(broker)

    assert wait_until(drain_once_it_runs)[:confirmed] == list(range(confirmed))
    (small_disk / "someone else's").unlink()
    wait_until(lambda: "No longer low on disk" in broker.log(), "the alarm to lift")
    fill(broker, 3, queue="afterwards")
    assert drain(broker, "afterwards") == [0, 1, 2]


@pytest.mark.system
def test_what_keeps_filling_the_disk_does_not_get_the_room_to_drain_in(small_disk, start_broker):
    broker = start_broker(data_dir=small_disk / "data")
    Api(broker.http_url).put("vhosts/spare")
    fill(broker, 1500)
    fill_up(small_disk)
    wait_until(lambda: "Low on disk" in broker.log(), "the alarm")

    with channel_to(broker) as channel:
        channel.tx_select()  # a batch for each ack, so that the journal has to grow
        for number in range(1500):
            fill_up(small_disk)
            method, _, body = channel.basic_get("jobs")
            assert number_of(body) == number
            channel.basic_ack(method.delivery_tag)
            channel.tx_commit()
    fill_up(small_disk)
    Api(broker.http_url).delete("vhosts/spare")

    fill_up(small_disk)
    assert broker.stop() == 0
    assert "No space left" not in broker.log()
    fill_up(small_disk)
    assert drain(broker.start()) == []
    assert [vhost["name"] for vhost in Api(broker.http_url).get("vhosts")] == ["/"]


@pytest.mark.system
def test_a_write_that_finds_the_disk_full_before_the_alarm_does_costs_nothing(small_disk):
    ballast = Ballast(small_disk / "ballast", 1 * MIB)
    ballast.grow(ballast.lack(0, 0))
    assert ballast.lack(0, 0) == 0
    file = DiskFolder(small_disk, ballast=ballast).open("segment", syncs_writes=True)
    fill_up(small_disk)

    with contextlib.closing(file):
        file.write(0, [bytes(400_000)])
        with pytest.raises(OSError, match="No space"):  # half is kept from publishers
            file.write(400_000, [bytes(400_000)])
        ballast.is_needed = True
        file.write(400_000, [b"x" * 400_000])

    assert (small_disk / "segment").read_bytes() == bytes(400_000) + b"x" * 400_000


@pytest.mark.system
def test_the_index_of_a_long_backlog_is_rebuilt_on_a_full_disk(small_disk, start_broker):
    broker = start_broker(data_dir=small_disk / "data")
    fill(broker, 25_000)
    ballast = small_disk / "data" / "ballast"
    wait_until(lambda: ballast.stat().st_size > 1.5 * MIB, "the ballast to grow")
    broker.kill()
    for path in (small_disk / "data").glob("journals/*/index-*"):
        path.unlink()
    fill_up(small_disk)

    assert drain(broker.start()) == list(range(25_000))


@pytest.mark.system
def test_dead_letters_wait_for_room_and_hold_up_no_other_queue(small_disk, start_broker):
    broker = start_broker(data_dir=small_disk / "data")
    fill(broker, 10, queue="other")
    with channel_to(broker) as channel:
        onward = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}
        channel.queue_declare("dead", durable=True)
        channel.queue_declare("jobs", durable=True, arguments=onward)
        channel.confirm_delivery()
        for number in range(100):
            channel.basic_publish("", "jobs", job(number, 50_000), PERSISTENT)
    fill_up(small_disk)
    api = Api(broker.http_url)
    wait_until(lambda: api.get("nodes")[0]["disk_free"] < 100_000, "the broker to notice")

    with channel_to(broker) as channel:
        for _ in range(100):
            channel.basic_reject(channel.basic_get("jobs")[0].delivery_tag, requeue=False)
    refusal = api.call("DELETE", "queues/%2F/jobs")
    assert (refusal.status, "no room for dead letters" in refusal.reason) == (503, True)
    assert drain(broker, "other") == list(range(10))
    assert "No space left" not in broker.log()

    (small_disk / "someone else's").unlink()
    with channel_to(broker) as channel:
        wait_until(lambda: count_of(channel, "dead") == 100, "the dead letters")
    assert drain(broker, "dead") == list(range(100))


def test_the_ballast_grows_with_the_journals_but_only_into_spare_room(tmp_path):
    ballast, sizes = Ballast(tmp_path / "ballast", 2 * MIB), []

    for stored, spare in (0, 0), (5 * MIB, 0), (5 * MIB, 2 * MIB), (4 * MIB, 50 * MIB), (0, 0):
        ballast.grow(ballast.lack(stored, spare))
        sizes.append((tmp_path / "ballast").stat().st_size // MIB)

    assert sizes == [2, 2, 4, 6, 6]


@pytest.mark.system
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_a_folder_on_a_read_only_disk_is_checked_and_backed_up(
    start_broker, small_disk, tmp_path_factory, how
):
    broker, elsewhere = start_broker(data_dir=small_disk / "data"), tmp_path_factory.mktemp("copy")
    fill(broker, 3)
    broker.stop(how)
    subprocess.run(["mount", "-o", "remount,ro", small_disk], check=True)

    assert leveret("check", "--data-dir", broker.data_dir).stdout == "Vhost '/': intact\n"
    assert leveret("backup", elsewhere / "a.tar", "--data-dir", broker.data_dir).returncode == 0
    assert leveret("restore", elsewhere / "a.tar", "--data-dir", elsewhere / "new").returncode == 0
    assert drain(start_broker(data_dir=elsewhere / "new")) == [0, 1, 2]
