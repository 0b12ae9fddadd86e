"""Copies a stopped broker's data into a cluster, and a stopped cluster's back out.

Both go by way of a backup's bytes, which are verified on the way.
"""

import asyncio
import io
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import IO, Any, cast

from leveret.cluster.catalog import SharedCatalog
from leveret.cluster.database import Database, set_up
from leveret.cluster.journal import extents, read_segment
from leveret.management.entries import Entries
from leveret.storage.backup import Backup, JournalCopy, restore, verify
from leveret.storage.catalog import VHOST, Change
from leveret.storage.errors import StorageError
from leveret.storage.ports import Segments

Progress = Callable[[int], None]  # is told each number of bytes copied

_LIVE_NODES = "SELECT count(*) FROM leveret.nodes WHERE lease_until > clock_timestamp()"
_SECONDS_PER_SEGMENT = 600


def copy_in(backup: Backup, database: Database, progress: Progress) -> list[Change]:
    """The cluster's catalog stays empty until everything is there. Returns what it then holds."""
    database.submit(set_up).result()
    catalog = SharedCatalog(database, Entries())
    if asyncio.run(catalog.news()):
        raise StorageError(
            "the database already holds a cluster. Use an empty one, or add to the running "
            "cluster with: leveret migrate"
        )
    database.value_blocking("SELECT leveret.list_journals('{}')")  # left by an interrupted copy
    asyncio.run(catalog.sweep())

    def keep(journal_id: str, start: int, data: bytes) -> None:
        put = "SELECT leveret.put_segment($1, $2, $3)"
        asyncio.run(database.value(put, journal_id, start, data, seconds=_SECONDS_PER_SEGMENT))

    entries = verify(_as_file(backup, progress), keep)
    if not asyncio.run(catalog.apply(entries)):
        raise StorageError("a node was started on the database in the meantime. Use an empty one")
    return entries


def copy_out(database: Database, path: Path, progress: Progress) -> list[Change]:
    database.submit(set_up).result()
    _require_stopped(database)
    entries = asyncio.run(SharedCatalog(database, Entries()).news())
    if not entries:
        raise StorageError("the database holds no cluster")
    journals = [_copy_of(database, value or {}) for kind, _, value in entries if kind == VHOST]
    return restore(_as_file(Backup(entries, journals), progress), path)


def _require_stopped(database: Database) -> None:
    if running := database.value_blocking(_LIVE_NODES):
        raise StorageError(f"{running} node(s) are running. Stop them all first")


def _copy_of(database: Database, vhost: dict[str, Any]) -> JournalCopy:
    sizes = database.submit(partial(extents, vhost["journal"])).result()
    reader = cast(Segments, _SegmentReader(database, vhost["journal"]))
    return JournalCopy(vhost["journal"], reader, list(sizes), min(sizes) + sum(sizes.values()))


class _SegmentReader:
    """As much of the Segments port as a backup uses."""

    def __init__(self, database: Database, journal_id: str) -> None:
        self._database = database
        self._journal_id = journal_id
        self._whole = lru_cache(maxsize=1)(self._fetch)

    def _fetch(self, segment: int) -> bytes:
        _require_stopped(self._database)
        job = partial(read_segment, self._journal_id, segment)
        return self._database.submit(job, _SECONDS_PER_SEGMENT).result()

    def read(self, segment: int, offset: int, size: int) -> bytes:
        whole = self._whole(segment)
        if offset + size >= len(whole):
            self._whole.cache_clear()
        return whole[offset : offset + size]

    def describe(self, segment: int) -> str:
        return f"table leveret.segment_{self._journal_id}_{segment:x}"


class _Pieces(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes], progress: Progress) -> None:
        self._pieces = pieces
        self._progress = progress
        self._left = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._left = self._left or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(self._left))
        buffer[:size], self._left = self._left[:size], self._left[size:]
        self._progress(size)
        return size


def _as_file(backup: Backup, progress: Progress) -> IO[bytes]:
    return io.BufferedReader(_Pieces(backup.pieces(), progress))
