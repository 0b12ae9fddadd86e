"""The journal in PostgreSQL, and the connections beneath it, without a broker around them."""

import asyncio
import contextlib
import shutil
import threading
from functools import partial

import pytest

from leveret.cluster.catalog import SharedCatalog
from leveret.cluster.database import UPKEEP, Database, set_up
from leveret.cluster.errors import DatabaseAway
from leveret.cluster.journal import extents, shared_layout
from leveret.management.entries import Entries
from leveret.storage.catalog import VHOST, Change
from leveret.storage.disk import DiskFolder
from leveret.storage.errors import NotOwner, StorageError
from tests.storage.machine import Machine
from tests.support.process import wait_until

pytestmark = pytest.mark.postgres


class EndlessLease:
    member_id = "only"

    def is_held(self):
        return True


@pytest.fixture
def database(empty_cluster):
    with contextlib.closing(Database(empty_cluster.url, False)) as database:
        database.submit(set_up).result()
        yield database


class Journal:
    """Several segments of messages, in a queue named jobs."""

    BODIES = tuple(bytes([number]) * 1000 for number in range(20))

    def __init__(self, database, cache):
        catalog = SharedCatalog(database, Entries())
        journal_id = asyncio.run(catalog.create_journal())
        asyncio.run(catalog.apply([Change(VHOST, ("/",), {"journal": journal_id})]))
        database.value_blocking("SELECT leveret.take_lease('only', '', 0, false, '1 hour')")
        database.value_blocking("SELECT leveret.survey()")
        self.cache, self.given_up = cache, threading.Event()
        self.extents = lambda: database.submit(partial(extents, journal_id)).result()
        folder = DiskFolder(cache, synced=False)
        self.layout = partial(
            shared_layout, database, EndlessLease(), journal_id, folder, 4096, self.given_up
        )
        machine = Machine(self.layout).settle()
        machine.declare_queue("jobs")
        for body in self.BODIES:
            machine.publish("", "jobs", body)
            machine.settle()
        machine.stop()


@pytest.fixture
def journal(database, tmp_path):
    return Journal(database, tmp_path / "cache")


@pytest.mark.parametrize("lost", [1, 3], ids=["the last segment", "several segments"])
def test_a_cache_that_fails_during_recovery_costs_the_database_nothing(journal, lost):
    stored, layout = journal.extents(), journal.layout()
    layout.journal.sizes()
    for file in sorted(journal.cache.glob("journal-*"))[-lost:]:
        file.write_bytes(b"")

    machine = Machine(lambda: layout).settle()

    assert "changed while it was being read" in str(machine.runner.problem)
    assert journal.extents() == stored
    assert tuple(Machine(journal.layout).settle().bodies("jobs")) == journal.BODIES


def test_a_cache_whose_folder_is_gone_is_fetched_again(journal):
    shutil.rmtree(journal.cache)

    assert tuple(Machine(journal.layout).settle().bodies("jobs")) == journal.BODIES


def test_a_takeover_ends_early_when_its_vhost_is_given_up(journal):
    shutil.rmtree(journal.cache)
    journal.given_up.set()

    with pytest.raises(NotOwner):
        journal.layout().journal.sizes()

    assert len(list(journal.cache.glob("journal-*"))) < len(journal.extents())


def test_many_waiting_commits_take_few_connections_and_none_from_the_lease(database, empty_cluster):
    def sleepers():
        count = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = "
        return asyncio.run(database.value(count + "current_database()", use=UPKEEP))

    calls = [database.submit(lambda c: c.fetchval("SELECT pg_sleep(20)")) for _ in range(200)]
    wait_until(lambda: sleepers() == 8, "the connections to fill")

    database.start_afresh()

    assert all(isinstance(call.exception(10), DatabaseAway) for call in calls)
    assert sleepers() == 8


def test_a_connection_keeps_the_synchronous_commit_that_it_checked(database):
    source = "SELECT source FROM pg_settings WHERE name = 'synchronous_commit'"

    assert database.value_blocking(source) == "session"


def test_a_schema_that_was_made_in_advance_is_used(empty_cluster):
    empty_cluster.sql("CREATE SCHEMA leveret")

    with contextlib.closing(Database(empty_cluster.url, False)) as database:
        assert len(database.submit(set_up).result()) == 32


@pytest.mark.parametrize("mark", ["/", "?", "#", "@", "[", "]"])
def test_a_password_that_breaks_its_url_is_refused_without_being_repeated(mark):
    with pytest.raises(StorageError, match="%2F") as refusal:
        Database(f"postgresql://ada:hunter{mark}two@127.0.0.1/leveret", False)

    assert "hunter" not in str(refusal.value)


@pytest.mark.parametrize("login", ["leveret:a,b:c%2F!$", "leveret:"])
def test_other_odd_urls_work(postgres, login):
    url = postgres.url("postgres").replace("leveret@", f"{login}@") + "?sslmode=disable"

    with contextlib.closing(Database(url, False)) as database:
        assert database.value_blocking("SELECT 1") == 1


def test_a_deleted_journal_goes_in_steps_that_each_lock_few_tables(database):
    def segments():
        return database.value_blocking("SELECT count(*) FROM leveret.segments")

    fill = "SELECT count(leveret.put_segment('long', n, 'x')) FROM generate_series(0, 39) AS n"
    database.value_blocking(fill)
    database.value_blocking("SELECT leveret.list_journals('{}')")

    assert database.value_blocking("SELECT leveret.sweep()")
    assert segments() == 24
    asyncio.run(SharedCatalog(database, {}).sweep())
    assert segments() == database.value_blocking("SELECT count(*) FROM leveret.journals") == 0
