"""The few things that belong to no vhost's journal: vhosts, users, permissions and policies."""

import contextlib
import json
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from leveret.storage.batches import FORMAT_VERSION
from leveret.storage.errors import (
    CatalogDamage,
    CatalogFull,
    FolderInUse,
    NewerFormat,
    StorageError,
)
from leveret.storage.witness import Witness

Key = tuple[str, ...]

VHOST = "vhost"  # the kind of entry whose "journal" names a journal

SIDE_FILES = ("-wal", "-shm", "-journal", "-witness")  # what their names add to the catalog's

_KEEP_LOG_ON_CLOSE = sqlite3.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE
_PAGES_OF_LOG = 64
_MOST_BYTES_OF_LOG = 1 << 20  # that are kept after a large change
_ALL_ROWS = "SELECT kind, key, value, crc FROM entries"


class Change(NamedTuple):
    kind: str
    key: Key
    value: dict[str, Any] | None  # None removes the entry


class SqliteCatalog:
    """Holds the file's lock for as long as it is open, which keeps a folder to one broker."""

    def __init__(self, path: Path, synced: bool = True) -> None:
        self._path = path
        self._database = sqlite3.connect(path, timeout=0, check_same_thread=False)
        self._database.text_factory = bytes  # damaged text would not decode
        with contextlib.ExitStack() as unless_open:
            unless_open.callback(self._database.close)
            with _explaining_failure(path):
                self._open(synced, unless_open)
            unless_open.pop_all()

    def _open(self, synced: bool, unless_open: contextlib.ExitStack) -> None:
        database, run = self._database, self._database.execute
        database.setconfig(_KEEP_LOG_ON_CLOSE, True)  # if it is refused, it stays as it was found
        run("PRAGMA locking_mode = EXCLUSIVE")
        run(f"PRAGMA synchronous = {'EXTRA' if synced else 'OFF'}")
        run("PRAGMA fullfsync = ON")
        with database:
            run("BEGIN EXCLUSIVE")
            (version,) = run("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise NewerFormat(str(self._path.parent), version, FORMAT_VERSION)
            self._witness = Witness(Path(f"{self._path}-witness"))
            unless_open.callback(self._witness.close)
            if version == 0:
                run("CREATE TABLE entries (kind, key, value, crc, PRIMARY KEY (kind, key))")
                run(f"PRAGMA user_version = {FORMAT_VERSION}")
                self._witness.record(0)
            run("CREATE TABLE IF NOT EXISTS changes AS SELECT 0 AS count")
            self._check()
        # A change then takes one sync rather than four. A short log is soon written over, which
        # syncs faster than one that grows.
        run("PRAGMA journal_mode = WAL")
        run(f"PRAGMA wal_autocheckpoint = {_PAGES_OF_LOG}")
        run(f"PRAGMA journal_size_limit = {_MOST_BYTES_OF_LOG}")
        database.setconfig(_KEEP_LOG_ON_CLOSE, False)

    def _check(self) -> None:
        run = self._database.execute
        (verdict,) = run("PRAGMA integrity_check(1)").fetchone()
        counts = [count for (count,) in run("SELECT count FROM changes") if type(count) is int]
        if verdict != b"ok" or len(counts) != 1 or not all(map(_is_intact, run(_ALL_ROWS))):
            raise CatalogDamage(str(self._path), "it fails its checks")
        if counts[0] < self._witness.count():
            raise CatalogDamage(str(self._path), "its latest changes are missing")

    def entries(self, kind: str) -> dict[Key, dict[str, Any]]:
        rows = self._database.execute("SELECT key, value FROM entries WHERE kind = ?", [kind])
        return {tuple(json.loads(key)): json.loads(value) for key, value in rows}

    def everything(self) -> list[Change]:
        return [_change_of(row) for row in self._database.execute(_ALL_ROWS)]

    def apply(self, changes: Iterable[Change]) -> None:
        try:
            with self._database as database:
                for kind, key, value in changes:
                    row = [kind, json.dumps(key)]
                    if value is None:
                        database.execute("DELETE FROM entries WHERE kind = ? AND key = ?", row)
                    else:
                        row.append(json.dumps(value))
                        crc = zlib.crc32("".join(row).encode())
                        database.execute("REPLACE INTO entries VALUES (?, ?, ?, ?)", [*row, crc])
                ((count,),) = database.execute(
                    "UPDATE changes SET count = count + 1 RETURNING count"
                )
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_FULL:
                raise CatalogFull from None
            raise StorageError(f"cannot write to the catalog: {error}") from None
        self._witness.record(count)

    def close(self) -> None:
        self._database.close()
        self._witness.close()
        if not Path(f"{self._path}-wal").exists():  # all is in the one file, which can be moved
            self._witness.path.unlink(missing_ok=True)


@contextlib.contextmanager
def _explaining_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        code = error.sqlite_errorcode & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            raise FolderInUse(str(path.parent)) from None
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
            raise CatalogDamage(str(path), str(error)) from None
        raise StorageError(f"cannot use {path}: {error}") from None


def intact_entries(path: Path) -> list[Change]:
    """What can still be read of a damaged catalog."""
    found = []
    with contextlib.suppress(sqlite3.Error):
        database = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)
        with contextlib.closing(database):
            database.text_factory = bytes
            for row in filter(_is_intact, database.execute(_ALL_ROWS)):
                found.append(_change_of(row))
    return found


def _is_intact(row: tuple[Any, ...]) -> bool:
    *fields, crc = row
    return all(isinstance(field, bytes) for field in fields) and zlib.crc32(b"".join(fields)) == crc


def _change_of(row: tuple[Any, ...]) -> Change:
    return Change(row[0].decode(), tuple(json.loads(row[1])), json.loads(row[2]))
