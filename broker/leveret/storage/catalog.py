"""The few things that belong to no vhost's journal: vhosts, users, permissions and policies."""

import contextlib
import json
import os
import sqlite3
import sys
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from leveret.storage import witness
from leveret.storage.batches import FORMAT_VERSION
from leveret.storage.errors import (
    CatalogDamage,
    CatalogFull,
    FolderInUse,
    NewerFormat,
    StorageError,
)

Key = tuple[str, ...]

VHOST = "vhost"  # the kind of entry whose "journal" names a journal

LOG_ENDING = "-wal"
SIDE_FILES = (LOG_ENDING, "-journal", witness.ENDING)  # what their names add to the catalog's

_WITHOUT_LOCKS = f"mode=ro&vfs={'win32' if sys.platform == 'win32' else 'unix'}-none"
_PAGES_OF_LOG = 64
_MOST_BYTES_OF_LOG = 1 << 20  # that are kept after a large change
_ALL_ROWS = "SELECT kind, key, value, crc FROM entries"
_COUNT_CHANGE = "UPDATE changes SET count = count + 1 RETURNING count"


class Change(NamedTuple):
    kind: str
    key: Key
    value: dict[str, Any] | None  # None removes the entry


class SqliteCatalog:
    """Holds the file's lock for as long as it is open, which keeps a folder to one broker.

    It writes nothing until it is changed. From then on, SQLite keeps a write-ahead log.
    """

    def __init__(self, path: Path, synced: bool = True) -> None:
        self._path = path
        self._synced = synced
        self._witness = witness.Witness(path)
        self._keeps_log = False
        try:
            try:
                self._open("mode=rwc")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode == sqlite3.SQLITE_BUSY or os.access(path, os.W_OK):
                    raise
                self._open(_WITHOUT_LOCKS)  # on a read-only disk, a log can be read only so
        except sqlite3.Error as error:
            raise _explained(error, path) from None

    def _open(self, options: str) -> None:
        database = self._database = _connect(self._path, options)
        run = database.execute
        try:
            run(f"PRAGMA synchronous = {'EXTRA' if self._synced else 'OFF'}")
            run("PRAGMA fullfsync = ON")
            with database:
                run("BEGIN EXCLUSIVE")
                (version,) = run("PRAGMA user_version").fetchone()
                if version > FORMAT_VERSION:
                    raise NewerFormat(str(self._path.parent), version, FORMAT_VERSION)
                if version == 0:
                    run("CREATE TABLE entries (kind, key, value, crc, PRIMARY KEY (kind, key))")
                    run(f"PRAGMA user_version = {FORMAT_VERSION}")
                    self._witness.remove()
                if not _is_sound(database):
                    raise CatalogDamage(str(self._path), "it fails its checks")
                if _changes_in(database) < self._witness.count():
                    raise CatalogDamage(str(self._path), "its latest changes are missing")
        except BaseException:
            database.close()
            raise

    def entries(self, kind: str) -> dict[Key, dict[str, Any]]:
        rows = self._database.execute("SELECT key, value FROM entries WHERE kind = ?", [kind])
        return {tuple(json.loads(key)): json.loads(value) for key, value in rows}

    def everything(self) -> list[Change]:
        return [_change_of(row) for row in self._database.execute(_ALL_ROWS)]

    def apply(self, changes: Iterable[Change]) -> None:
        try:
            if not self._keeps_log:
                self._begin_log()
            with self._database as database:
                for kind, key, value in changes:
                    row = [kind, json.dumps(key)]
                    if value is None:
                        database.execute("DELETE FROM entries WHERE kind = ? AND key = ?", row)
                    else:
                        row.append(json.dumps(value))
                        crc = zlib.crc32("".join(row).encode())
                        database.execute("REPLACE INTO entries VALUES (?, ?, ?, ?)", [*row, crc])
                ((count,),) = database.execute(_COUNT_CHANGE)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_FULL:
                raise CatalogFull from None
            raise StorageError(f"cannot write to the catalog: {error}") from None
        self._witness.record(count)

    def _begin_log(self) -> None:
        """A change then takes one sync rather than four."""
        run = self._database.execute
        run("PRAGMA journal_mode = WAL").fetchall()
        # A short log is soon written over, which syncs faster than one that grows.
        run(f"PRAGMA wal_autocheckpoint = {_PAGES_OF_LOG}")
        run(f"PRAGMA journal_size_limit = {_MOST_BYTES_OF_LOG}")
        run("CREATE TABLE IF NOT EXISTS changes AS SELECT 0 AS count")
        self._keeps_log = True

    def close(self) -> None:
        self._witness.close()
        if self._keeps_log:
            with contextlib.suppress(sqlite3.Error):  # on a full disk, the log stays
                self._database.execute("PRAGMA journal_mode = DELETE").fetchall()
                self._witness.remove()
        self._database.close()


class Remains(NamedTuple):
    """What can still be read of a damaged catalog."""

    changes: int  # how many it has had, or -1 if that cannot be read
    is_sound: bool
    entries: list[Change]


def remains_of(path: Path) -> Remains:
    """The file may be newer than the part of its log that is intact, so it is also read alone."""
    both = [_read_remains(path, options) for options in (_WITHOUT_LOCKS, "immutable=1")]
    return max(both, key=lambda each: (each.changes, each.is_sound))


def _read_remains(path: Path, options: str) -> Remains:
    is_sound, changes, rows = False, -1, {}
    with contextlib.suppress(sqlite3.Error), contextlib.closing(_connect(path, options)) as found:
        with contextlib.suppress(sqlite3.Error):
            changes = _changes_in(found)
        for order in ("ASC", "DESC"):  # a scan ends at the first bad page
            with contextlib.suppress(sqlite3.Error):
                for row in filter(_is_intact, found.execute(f"{_ALL_ROWS} ORDER BY rowid {order}")):
                    rows[row[:2]] = _change_of(row)
        is_sound = _is_sound(found)
    return Remains(changes, is_sound, list(rows.values()))


def _connect(path: Path, options: str) -> sqlite3.Connection:
    address = f"file:{quote(os.fsencode(path), safe='')}?{options}"
    database = sqlite3.connect(address, timeout=0, check_same_thread=False, uri=True)
    database.text_factory = bytes  # damaged text would not decode
    database.setconfig(sqlite3.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, True)
    database.execute("PRAGMA locking_mode = EXCLUSIVE")
    return database


def _explained(error: sqlite3.Error, path: Path) -> StorageError:
    code = error.sqlite_errorcode & 0xFF
    if code == sqlite3.SQLITE_BUSY:
        return FolderInUse(str(path.parent))
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
        return CatalogDamage(str(path), str(error))
    return StorageError(f"cannot use {path}: {error}")


def _changes_in(database: sqlite3.Connection) -> int:
    if not database.execute("PRAGMA table_info(changes)").fetchall():
        return 0
    counts = database.execute("SELECT count FROM changes WHERE typeof(count) = 'integer'")
    return sum(count for (count,) in counts)


def _is_sound(database: sqlite3.Connection) -> bool:
    (verdict,) = database.execute("PRAGMA integrity_check(1)").fetchone()
    return verdict == b"ok" and all(map(_is_intact, database.execute(_ALL_ROWS)))


def _is_intact(row: tuple[Any, ...]) -> bool:
    *fields, crc = row
    return all(isinstance(field, bytes) for field in fields) and zlib.crc32(b"".join(fields)) == crc


def _change_of(row: tuple[Any, ...]) -> Change:
    return Change(row[0].decode(), tuple(json.loads(row[1])), json.loads(row[2]))
