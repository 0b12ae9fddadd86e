"""What a crash leaves of the catalog: all that was committed, or else a report of damage."""

import contextlib
import shutil

import pytest

from leveret.storage.catalog import Change, SqliteCatalog
from leveret.storage.errors import CatalogDamage
from leveret.storage.stopped_folder import rebuild_catalog

CATALOG, LOG, WITNESS = (f"catalog.sqlite{ending}" for ending in ("", "-wal", "-witness"))


def users(count):
    return [
        Change("user", (f"user {number:03}",), {"tags": ["long" * 150]}) for number in range(count)
    ]


def stored_in(folder):
    with contextlib.closing(SqliteCatalog(folder / CATALOG)) as catalog:
        return sorted(catalog.everything())


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def crashed_after(tmp_path):
    """Gives a copy of a folder whose catalog is open, and has had so many changes."""

    def copy(count):
        running = tmp_path / f"running {count}"
        running.mkdir()
        with contextlib.closing(SqliteCatalog(running / CATALOG)) as catalog:
            for change in users(count):
                catalog.apply([change])
            return shutil.copytree(running, tmp_path / f"crashed {count}")

    return copy


@pytest.mark.parametrize("count", [0, 1, 50])
def test_a_crash_loses_nothing_and_reading_changes_nothing(crashed_after, count):
    folder = crashed_after(count)
    before = files_in(folder)

    assert stored_in(folder) == users(count)
    assert files_in(folder).items() <= before.items()
    assert (LOG in files_in(folder)) == (LOG in before)


def test_a_clean_stop_after_a_change_leaves_one_plain_file(crashed_after):
    folder = crashed_after(2)

    with contextlib.closing(SqliteCatalog(folder / CATALOG)) as catalog:
        catalog.apply(users(3)[2:])

    assert list(files_in(folder)) == [CATALOG]
    assert files_in(folder)[CATALOG][18:20] == b"\1\1"  # SQLite's mark for "no log"
    assert stored_in(folder) == users(3)


def flips_in_log(crashed, scratch):
    """Copies of a folder, each with one bit wrong in another frame of its log."""
    log = (crashed / LOG).read_bytes()
    for at in [0, 20, *range(40, len(log), 3 * 4099)]:
        folder = shutil.copytree(crashed, scratch / f"flipped at {at}")
        (folder / LOG).write_bytes(log[:at] + bytes([log[at] ^ 1]) + log[at + 1 :])
        yield folder


@pytest.mark.parametrize("count", [3, 19, 20, 21, 22, 30])
def test_a_flipped_bit_in_its_log_costs_only_the_latest_changes_and_never_in_silence(
    crashed_after, tmp_path, count
):
    everyone, refusals = users(count), 0

    for folder in flips_in_log(crashed_after(count), tmp_path):
        before = files_in(folder)
        try:
            assert stored_in(folder) == everyone
        except CatalogDamage:
            refusals += 1
            assert files_in(folder) == before
            is_behind = rebuild_catalog(folder, {}).is_behind
            saved = stored_in(folder)
            assert saved == everyone[: len(saved)]
            assert is_behind == (saved != everyone)

    assert refusals


def test_a_damaged_log_that_has_been_merged_already_costs_nothing(tmp_path):
    running = tmp_path / "running"
    running.mkdir()
    with contextlib.closing(SqliteCatalog(running / CATALOG, synced=False)) as catalog:
        for count in (1, 2, 3, 500):  # the last is so long that it is merged at once
            catalog.apply(users(count))
        crashed = shutil.copytree(running, tmp_path / "crashed")

    for folder in flips_in_log(crashed, tmp_path):
        rebuilt = rebuild_catalog(folder, {})
        assert (sorted(rebuilt.saved), rebuilt.is_behind) == (users(500), False)


def test_a_lost_log_is_damage(crashed_after):
    folder = crashed_after(3)
    (folder / LOG).unlink()

    with pytest.raises(CatalogDamage, match="its latest changes are missing"):
        stored_in(folder)


@pytest.mark.parametrize("unsynced", [b"", bytes(8), (2).to_bytes(8, "little")])
def test_a_change_that_a_power_cut_tore_is_not(crashed_after, unsynced):
    folder = crashed_after(3)
    (folder / LOG).write_bytes((folder / LOG).read_bytes()[:-100])
    (folder / WITNESS).write_bytes(unsynced)

    assert stored_in(folder) == users(2)


def test_repair_saves_what_precedes_the_damage_and_keeps_the_log(crashed_after):
    folder = crashed_after(3)
    shortened = (folder / LOG).read_bytes()[:-100]
    (folder / LOG).write_bytes(shortened)

    saved, _, _, original = rebuild_catalog(folder, {})

    assert sorted(saved) == stored_in(folder) == users(2)
    assert original.with_name(f"{original.name}-wal").read_bytes() == shortened


def test_a_bad_page_costs_its_own_entries_and_undoes_no_deletion(tmp_path):
    running, everyone = tmp_path / "running", users(100)
    running.mkdir()
    for changes in (everyone, [everyone[0]._replace(value=None)]):
        with contextlib.closing(SqliteCatalog(running / CATALOG)) as catalog:
            catalog.apply(changes)
            crashed = shutil.copytree(running, tmp_path / f"after {len(changes)}")
    data = bytearray((crashed / CATALOG).read_bytes())
    page = data.index(b'user 050"]{') // 4096 * 4096
    data[page : page + 4096] = bytes(4096)
    (crashed / CATALOG).write_bytes(data)

    rebuilt = rebuild_catalog(crashed, {})

    assert everyone[0] not in rebuilt.saved
    assert 90 < len(rebuilt.saved) < 99
    assert not rebuilt.is_behind


def test_a_new_catalog_owes_nothing_to_the_files_of_a_deleted_one(crashed_after):
    folder = crashed_after(3)
    (folder / CATALOG).unlink()

    assert stored_in(folder) == []
