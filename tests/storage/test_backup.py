"""A backup is a consistent copy, and a restore takes nothing on trust."""

import contextlib
import io
import stat
import tarfile
from functools import partial

import pytest

from leveret.client.api import Api, ApiError
from leveret.client.endpoints import LocalEndpoint, find_endpoint
from leveret.storage import backup
from leveret.storage.catalog import VHOST, Change
from leveret.storage.data_folder import DataFolder
from leveret.storage.errors import NewerFormat, StorageError
from tests.storage.machine import Machine
from tests.support.clients import (
    Publisher,
    drain,
    fill,
    job,
    leveret,
    segments_of,
)
from tests.support.disk import LOG_ID, SimulatedDisk
from tests.support.process import wait_until


def test_a_backup_under_load_holds_all_that_was_confirmed_before_it(start_broker, tmp_path):
    broker = start_broker()
    Api(LocalEndpoint(broker.data_dir)).put("vhosts", "other", body={})
    publisher = Publisher(broker, size=5000)
    wait_until(lambda: publisher.confirmed > 100, "some confirms")
    confirmed = publisher.confirmed

    made = leveret("backup", tmp_path / "copy.tar", "--data-dir", broker.data_dir)
    publisher.stop()
    restored = leveret("restore", tmp_path / "copy.tar", "--data-dir", tmp_path / "new")

    assert (made.returncode, restored.returncode) == (0, 0), made.stderr + restored.stderr
    assert stat.S_IMODE((tmp_path / "copy.tar").stat().st_mode) == 0o600
    copy = start_broker(data_dir=tmp_path / "new")
    numbers = drain(copy)
    assert numbers == list(range(max(len(numbers), confirmed)))
    assert Api(LocalEndpoint(copy.data_dir)).find("vhosts", "other")


def test_compaction_waits_for_a_backup_and_then_goes_on(start_broker, tmp_path):
    broker = start_broker()
    fill(broker, 1, queue="forgotten")
    fill(broker, 50, 1_000_000)
    first = segments_of(broker)[0]

    with Api(LocalEndpoint(broker.data_dir)).stream("backup") as pieces:
        drain(broker)
        fill(broker, 20, 1_000_000)  # the end of a segment is when compaction looks for work
        drain(broker)
        assert first.exists()
        backup.restore(io.BytesIO(b"".join(pieces)), tmp_path)

    wait_until(lambda: not first.exists(), "compaction")
    copy = start_broker(data_dir=tmp_path)
    assert (drain(copy, "forgotten"), drain(copy)) == ([0], list(range(50)))


def test_a_stopped_folder_can_be_copied_and_nothing_is_overwritten(start_broker, tmp_path):
    broker, file = start_broker(), tmp_path / "copy.tar"
    fill(broker, 5)
    broker.kill()
    assert leveret("backup", file, "--data-dir", broker.data_dir).returncode == 0

    assert "exists" in leveret("backup", file, "--data-dir", broker.data_dir).stderr
    assert "already holds data" in leveret("restore", file, "--data-dir", broker.data_dir).stderr

    assert list(tmp_path.iterdir()) == [file]
    assert leveret("restore", file, "--data-dir", tmp_path / "new").returncode == 0
    assert drain(start_broker(data_dir=tmp_path / "new")) == drain(broker.start()) == [*range(5)]


def test_only_administrators_may_download_one(broker):
    watcher = {"password": "secret", "tags": "monitoring"}
    Api(LocalEndpoint(broker.data_dir)).put("users", "watcher", body=watcher)
    api = Api(find_endpoint(url=broker.http_url, user="watcher", password="secret"))

    with pytest.raises(ApiError) as refusal, api.stream("backup"):
        pass

    assert refusal.value.status == 401


def small_backup(damaged=False):
    disk = SimulatedDisk(segment_size=1024)
    machine = Machine(disk.layout).settle()
    machine.declare_queue("jobs")
    for number in range(8):
        machine.publish("", "jobs", job(number, 500))
        machine.settle()
    if damaged:
        disk.flip(disk.names("journal")[1], 200)
    journal = machine.runner.store.journal
    assert journal.starts[-1] == journal.written  # the awkward case: a segment has just ended
    copy = backup.JournalCopy(LOG_ID.hex(), journal.segments, journal.starts, journal.written)
    catalog = [Change(VHOST, ("/",), {"journal": LOG_ID.hex(), "description": "shop"})]
    return b"".join(backup.Backup(catalog, [copy]).pieces())


def with_member(name):
    member = tarfile.TarInfo(name)
    whole = small_backup()
    return whole[:1024] + member.tobuf() + whole[1024:]


BAD_BACKUPS = {
    "empty": lambda: b"",
    "text": lambda: b"not a tar file\n" * 100,
    "cut inside a segment": lambda: small_backup()[:2000],
    "cut before the checksums": lambda: small_backup()[:-2560],
    "changed message": lambda: small_backup().replace(b"<job 3>", b"<job 4>"),
    "changed catalog": lambda: small_backup().replace(b"shop", b"shoe"),
    "made from a damaged journal": lambda: small_backup(damaged=True),
    "path outside the folder": lambda: with_member("../outside"),
}


@pytest.mark.parametrize("kind", BAD_BACKUPS)
def test_a_bad_backup_is_refused_and_leaves_the_folder_fit_for_a_good_one(kind, tmp_path):
    folder = tmp_path / "data"
    with pytest.raises(StorageError, match="not a complete, intact Leveret backup"):
        backup.restore(io.BytesIO(BAD_BACKUPS[kind]()), folder)

    assert list(tmp_path.rglob("*")) == [folder]
    backup.restore(io.BytesIO(small_backup()), folder)
    with contextlib.closing(DataFolder(folder)) as restored:
        machine = Machine(partial(restored.layout, LOG_ID.hex())).settle()
        assert machine.bodies("jobs") == [job(number, 500) for number in range(8)]
        machine.stop()


def test_a_backup_of_a_newer_format_is_refused():
    with pytest.raises(NewerFormat, match="format version 2"):
        backup.verify(io.BytesIO(small_backup().replace(b'"format": 1', b'"format": 2')))
