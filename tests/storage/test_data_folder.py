"""The data folder, and the commands that look after it."""

import contextlib
import shutil
import sqlite3
import stat

import pika
import pytest

from conformance.support.api import Api
from tests.support.clients import drain, fill, job, leveret, segments_of


def flip(file, text):
    data = bytearray(file.read_bytes())
    data[data.index(text) + 2] ^= 1
    file.write_bytes(data)


def serve(folder):
    return leveret("serve", "--port", 0, "--http-port", 0, "--data-dir", folder)


def test_only_its_owner_can_read_it(start_broker, tmp_path):
    tmp_path.chmod(0o755)
    broker = start_broker(data_dir=tmp_path)
    fill(broker, 10)
    broker.stop()

    for path in [tmp_path, *tmp_path.rglob("*")]:
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


def test_only_one_process_can_use_it(broker):
    fill(broker, 3)

    tools = [leveret(command, "--data-dir", broker.data_dir) for command in ("check", "repair")]
    for refused in [serve(broker.data_dir), *tools]:
        assert refused.returncode == 1
        assert "is in use by another Leveret" in refused.stderr
    assert drain(broker) == [0, 1, 2]


def test_a_flipped_byte_is_reported_and_then_repaired(broker):
    fill(broker, 100)
    broker.stop()
    where = "--data-dir", broker.data_dir
    assert leveret("check", *where).stdout == "Vhost '/': intact\n"
    (segment,) = segments_of(broker)
    flip(segment, job(42))
    damaged = segment.read_bytes()

    checked = leveret("check", *where)
    assert checked.returncode == 1
    assert f"{segment}: bad batch" in checked.stdout
    assert segment.read_bytes() == damaged

    broker.start()
    with pytest.raises(pika.exceptions.ConnectionClosedByBroker, match="is damaged"):
        drain(broker)
    broker.stop()
    assert f"{segment} is damaged" in broker.log()
    assert "`leveret repair`" in broker.log()
    damaged = segment.read_bytes()

    repaired = leveret("repair", *where)
    assert repaired.returncode == 0
    assert "Lost: 1 message(s) of queue 'jobs'" in repaired.stdout
    assert [kept.read_bytes() for kept in broker.data_dir.glob("damaged/*/journal-*")] == [damaged]
    assert leveret("check", *where).returncode == 0
    numbers = drain(broker.start())  # the client may have acked some before it was cut off
    assert numbers == [number for number in range(numbers[0], 100) if number != 42]
    assert numbers[0] <= 43


def test_a_vhost_whose_journal_is_gone_is_not_opened_empty(broker):
    fill(broker, 1)
    broker.stop()
    shutil.rmtree(segments_of(broker)[0].parent)

    refused = serve(broker.data_dir)

    assert refused.returncode == 1
    assert "is damaged: the file is missing" in refused.stderr
    assert "an unknown number" in leveret("repair", "--data-dir", broker.data_dir).stdout
    broker.start()


def test_a_flipped_byte_in_the_catalog_is_found_and_costs_one_entry(broker):
    fill(broker, 3)
    broker.stop()
    flip(broker.data_dir / "catalog.sqlite", b"administrator")

    assert "catalog.sqlite is damaged" in serve(broker.data_dir).stderr
    assert "Catalog: rebuilt" in leveret("repair", "--data-dir", broker.data_dir).stdout
    assert leveret("check", "--data-dir", broker.data_dir).stdout == "Vhost '/': intact\n"


def test_repair_says_when_it_undoes_the_latest_changes(broker):
    Api(broker.http_url).put("users/newcomer", {"password_hash": ""})
    broker.kill()
    flip(broker.data_dir / "catalog.sqlite-wal", b"newcomer")

    assert "its latest changes are missing" in serve(broker.data_dir).stderr
    assert "changes are undone" in leveret("repair", "--data-dir", broker.data_dir).stdout
    assert [user["name"] for user in Api(broker.start().http_url).get("users")] == ["guest"]


def test_journals_outlive_their_catalog_as_recovered_vhosts(broker):
    fill(broker, 3)
    broker.stop()
    name = f"recovered-{segments_of(broker)[0].parent.name}"
    (broker.data_dir / "catalog.sqlite").write_bytes(b"")

    assert "catalog.sqlite is damaged" in serve(broker.data_dir).stderr
    assert name in leveret("repair", "--data-dir", broker.data_dir).stdout

    broker.options += ["--default-vhost", name]
    with pika.BlockingConnection(pika.URLParameters(broker.start().url[:-3] + name)) as connection:
        assert connection.channel().basic_get("jobs")[2] == job(0)


def test_a_newer_format_is_refused_and_left_alone(broker):
    broker.stop()
    catalog = broker.data_dir / "catalog.sqlite"
    with contextlib.closing(sqlite3.connect(catalog)) as database:
        database.execute("PRAGMA user_version = 2")
    before = catalog.read_bytes()

    for refused in [serve(broker.data_dir), leveret("repair", "--data-dir", broker.data_dir)]:
        assert refused.returncode == 1
        assert "has format version 2, and this Leveret reads up to version 1" in refused.stderr
    assert catalog.read_bytes() == before


def test_a_mistyped_folder_is_not_created(tmp_path):
    refused = leveret("check", "--data-dir", tmp_path / "typo")

    assert refused.returncode == 1
    assert "is not a Leveret data folder" in refused.stderr
    assert not (tmp_path / "typo").exists()
