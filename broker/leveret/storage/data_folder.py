"""The folder given as --data-dir: a catalog, and a folder for each vhost's journal."""

import contextlib
import os
import shutil
from functools import partial
from pathlib import Path

from leveret.storage.ballast import Ballast
from leveret.storage.catalog import Change, SqliteCatalog
from leveret.storage.contents import Layout, create_journal, local_layout
from leveret.storage.disk import DiskFolder, make_folder
from leveret.storage.errors import CatalogDamage, CatalogFull, StorageError

CATALOG_FILE = "catalog.sqlite"
UNFINISHED_RESTORE = "restoring"
_MIB = 1 << 20
_SEGMENT_SIZE = 16 * _MIB
_ROOM_FOR_CATALOG = 64 * 1024  # a small change, in its log


class DataFolder:
    """One that is not `synced` survives its broker, but not a crash of the machine."""

    def __init__(self, path: Path, synced: bool = True) -> None:
        self.path = path
        self._synced = synced
        self._journals = path / "journals"
        try:
            make_folder(path, synced)
            if (path / UNFINISHED_RESTORE).exists():
                raise StorageError(
                    f"{path} holds a restore that did not finish. Empty it, and restore again"
                )
            if not (path / CATALOG_FILE).exists() or not (path / CATALOG_FILE).stat().st_size:
                self._start_catalog()
            self.catalog = SqliteCatalog(path / CATALOG_FILE, synced)
        except OSError as error:
            raise StorageError(f"cannot use {path} for data: {error.strerror}") from None
        # A small disk gets small segments, so that compaction has room to work.
        self.segment_size = min(_SEGMENT_SIZE, shutil.disk_usage(path).total // 64)
        self.ballast = Ballast(path / "ballast", self.segment_size if synced else 0)

    def _start_catalog(self) -> None:
        if self.journal_ids():
            raise CatalogDamage(str(self.path / CATALOG_FILE), "it is missing or empty")
        with contextlib.suppress(PermissionError):  # a mounted volume may belong to someone else
            self.path.chmod(0o700)
        # Opening and closing a file would give up a lock that this process has on it.
        with contextlib.suppress(FileExistsError):
            (self.path / CATALOG_FILE).touch(0o600, exist_ok=False)
        DiskFolder(self.path, self._synced).sync()

    def change_catalog(self, changes: list[Change]) -> None:
        """Also on a full disk, since deleting a vhost is one way to free it."""
        apply = partial(self.catalog.apply, changes)
        try:
            apply()
        except CatalogFull as error:
            self.ballast.retry(error, _ROOM_FOR_CATALOG, apply)

    def journal_ids(self) -> list[str]:
        return [entry.name for entry in self._journals.glob("?" * 16)]

    def journal_path(self, journal_id: str) -> Path:
        return self._journals / journal_id

    def create_journal(self) -> str:
        journal_id = self.make_journal_folder()
        create_journal(self.layout(journal_id))
        return journal_id

    def make_journal_folder(self) -> str:
        journal_id = os.urandom(8).hex()
        make_folder(self.journal_path(journal_id), self._synced)
        return journal_id

    def write_segment(self, journal_id: str, start: int, data: bytes) -> None:
        make_folder(self.journal_path(journal_id), self._synced)
        with contextlib.closing(self.layout(journal_id).journal) as segments:
            segments.append(start, 0, [data], last=False)

    def remove_journal(self, journal_id: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(self.journal_path(journal_id))
            DiskFolder(self._journals, self._synced).sync()

    def layout(self, journal_id: str) -> Layout:
        folder = DiskFolder(self.journal_path(journal_id), self._synced, self.ballast)
        return local_layout(bytes.fromhex(journal_id), folder, self.segment_size)

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.path).free

    def close(self) -> None:
        self.catalog.close()
