"""The few things that belong to no vhost's journal: vhosts, users, permissions and policies."""

import json
import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from leveret.storage.batches import FORMAT_VERSION
from leveret.storage.errors import NewerFormat, StorageError

Key = tuple[str, ...]


class Change(NamedTuple):
    kind: str
    key: Key
    value: dict[str, Any] | None  # None removes the entry


class Catalog(Protocol):
    """Its methods block."""

    def entries(self, kind: str) -> dict[Key, dict[str, Any]]: ...

    def apply(self, changes: Iterable[Change]) -> None:
        """Stores all the changes for good, or none."""

    def close(self) -> None: ...


class SqliteCatalog:
    """Holds the file's lock for as long as it is open, which keeps a folder to one broker."""

    def __init__(self, path: Path) -> None:
        self._database = sqlite3.connect(path, timeout=0, check_same_thread=False)
        try:
            self._prepare(path)
        except BaseException:
            self.close()
            raise

    def _prepare(self, path: Path) -> None:
        run = self._database.execute
        try:
            run("PRAGMA locking_mode = EXCLUSIVE")
            run("PRAGMA synchronous = EXTRA")
            run("PRAGMA fullfsync = ON")
            with self._database:
                run("BEGIN EXCLUSIVE")
                (version,) = run("PRAGMA user_version").fetchone()
                if version > FORMAT_VERSION:
                    raise NewerFormat(str(path.parent), version, FORMAT_VERSION)
                if version == 0:
                    run("CREATE TABLE entries (kind, key, value, PRIMARY KEY (kind, key))")
                    run(f"PRAGMA user_version = {FORMAT_VERSION}")
                (verdict,) = run("PRAGMA quick_check(1)").fetchone()
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise StorageError(
                    f"{path.parent} is in use by another Leveret. Stop that one, or choose "
                    "another --data-dir"
                ) from None
            verdict = str(error)
        if verdict != "ok":
            raise StorageError(f"cannot use {path}: {verdict}")

    def entries(self, kind: str) -> dict[Key, dict[str, Any]]:
        rows = self._database.execute("SELECT key, value FROM entries WHERE kind = ?", [kind])
        return {tuple(json.loads(key)): json.loads(value) for key, value in rows}

    def apply(self, changes: Iterable[Change]) -> None:
        with self._database as database:
            for kind, key, value in changes:
                row = [kind, json.dumps(key)]
                if value is None:
                    database.execute("DELETE FROM entries WHERE kind = ? AND key = ?", row)
                else:
                    database.execute(
                        "REPLACE INTO entries VALUES (?, ?, ?)", [*row, json.dumps(value)]
                    )

    def close(self) -> None:
        self._database.close()
