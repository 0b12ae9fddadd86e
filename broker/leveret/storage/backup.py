"""A backup: a tar file of the catalog, each journal's segments, and last their checksums."""

import hashlib
import json
import re
import shutil
import tarfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, groupby, pairwise
from pathlib import Path
from typing import IO, NamedTuple

from leveret.storage.batches import FORMAT_VERSION
from leveret.storage.catalog import VHOST, Change
from leveret.storage.data_folder import CATALOG_FILE, UNFINISHED_RESTORE, DataFolder
from leveret.storage.disk import sync_folder
from leveret.storage.errors import NewerFormat, StorageError
from leveret.storage.ports import Segments
from leveret.storage.scan import Scan

_CATALOG, _CHECKSUMS = "catalog.json", "checksums.json"
_SEGMENT = re.compile(r"journals/([0-9a-f]{16})/journal-([0-9a-f]{16})")
_PIECE = 1 << 20

Keep = Callable[[str, int, bytes], None]  # takes a journal's id, and a segment's start and bytes


class JournalCopy(NamedTuple):
    """A journal up to the end of a batch. These bytes never change, but may be dropped."""

    journal_id: str
    segments: Segments
    starts: list[int]
    end: int

    def extents(self) -> list[tuple[int, int]]:
        bounds = [*(start for start in self.starts if start < self.end), self.end]
        return [(start, stop - start) for start, stop in pairwise(bounds)]


class Backup:
    def __init__(self, catalog: list[Change], journals: list[JournalCopy]) -> None:
        self._catalog = json.dumps({"format": FORMAT_VERSION, "entries": catalog}).encode()
        self._journals = journals
        self._checksums: dict[str, str] = {}

    def pieces(self) -> Iterator[bytes]:
        """The bytes of the file. Each step may block."""
        yield from self._member(_CATALOG, len(self._catalog), iter([self._catalog]))
        for journal in self._journals:
            for start, size in journal.extents():
                name = _segment_name(journal.journal_id, start)
                yield from self._member(name, size, _read(journal.segments, start, size))
        checksums = json.dumps(self._checksums).encode()
        yield from self._member(_CHECKSUMS, len(checksums), iter([checksums]))
        yield bytes(2 * tarfile.BLOCKSIZE)

    def _member(self, name: str, size: int, pieces: Iterator[bytes]) -> Iterator[bytes]:
        member, checksum = tarfile.TarInfo(name), hashlib.sha256()
        member.size, member.mode = size, 0o600
        yield member.tobuf()
        for piece in pieces:
            checksum.update(piece)
            yield piece
        if padding := -size % tarfile.BLOCKSIZE:
            yield bytes(padding)
        self._checksums[name] = checksum.hexdigest()


def _segment_name(journal_id: str, start: int) -> str:
    return f"journals/{journal_id}/journal-{start:016x}"


def _read(segments: Segments, start: int, size: int) -> Iterator[bytes]:
    for offset in range(0, size, _PIECE):
        wanted = min(_PIECE, size - offset)
        piece = segments.read(start, offset, wanted)
        if len(piece) < wanted:
            raise StorageError(f"{segments.describe(start)} is missing or cut short")
        yield piece


class BadBackup(StorageError):
    def __init__(self, problem: str) -> None:
        super().__init__(f"not a complete, intact Leveret backup: {problem}")


def verify(file: IO[bytes], keep: Keep = lambda *segment: None) -> list[Change]:
    """Returns the catalog if all is well. Meanwhile, `keep` is given each journal's segments."""
    members = _members(file)
    catalog = _parse_catalog(*next(members))
    journals = set()
    for journal_id, group in groupby(members, lambda member: member[0].split("/")[1]):
        _verify_journal(journal_id, ((int(name[-16:], 16), data) for name, data in group), keep)
        journals.add(journal_id)
    for kind, key, value in catalog:
        if kind == VHOST and (value or {}).get("journal") not in journals:
            raise BadBackup(f"it has no journal for vhost {key[0]!r}")
    return catalog


def _verify_journal(journal_id: str, segments: Iterator[tuple[int, bytes]], keep: Keep) -> None:
    first, data = next(segments)
    scan = Scan(partial(_segment_name, journal_id), bytes.fromhex(journal_id), first)
    for start, content in chain([(first, data)], segments):
        scan.skim(start, content)
        keep(journal_id, start, content)
        end = start + len(content)
    if scan.segment == end:  # the last batch closed its segment, so an empty one comes next
        scan.skim(end, b"")
        keep(journal_id, end, b"")
    scan.finish(first, end)
    if scan.gaps:
        raise BadBackup(f"{scan.gaps[0].file}: {scan.gaps[0].problem}")


def _members(file: IO[bytes]) -> Iterator[tuple[str, bytes]]:
    """The catalog and the segments. It ends only if their checksums are right."""
    checksums: dict[str, str] = {}
    try:
        with tarfile.open(fileobj=file, mode="r|", bufsize=_PIECE) as archive:
            for member in archive:
                known = _SEGMENT.fullmatch(member.name) or member.name == _CHECKSUMS
                expected = known if checksums else member.name == _CATALOG
                content = archive.extractfile(member) if member.isfile() else None
                if not expected or member.name in checksums or content is None:
                    raise BadBackup(f"it has an unexpected entry, {member.name!r}")
                data = content.read()
                if member.name == _CHECKSUMS:
                    if data != json.dumps(checksums).encode():
                        raise BadBackup("its checksums do not match")
                    return
                checksums[member.name] = hashlib.sha256(data).hexdigest()
                yield member.name, data
    except tarfile.TarError as error:
        raise BadBackup(str(error)) from None
    raise BadBackup("it ends too soon")


def _parse_catalog(name: str, data: bytes) -> list[Change]:
    try:
        document = json.loads(data)
        if document["format"] > FORMAT_VERSION:
            raise NewerFormat("the backup", document["format"], FORMAT_VERSION)
        return [Change(kind, tuple(key), value) for kind, key, value in document["entries"]]
    except ValueError, TypeError, KeyError:
        raise BadBackup(f"its {name} cannot be read") from None


def restore(file: IO[bytes], path: Path) -> list[Change]:
    """Fills a folder that holds no data. Until it is complete, no broker will start on it."""
    if (path / CATALOG_FILE).exists() or any(path.glob("journals/*")):
        raise StorageError(f"{path} already holds data. Move that away, or choose another folder")
    folder = DataFolder(path)
    try:
        (path / UNFINISHED_RESTORE).touch(0o600)
        sync_folder(path)
        catalog = verify(file, folder.write_segment)
        folder.catalog.apply(catalog)
    except BaseException:
        shutil.rmtree(path / "journals", ignore_errors=True)
        (path / CATALOG_FILE).unlink()
        raise
    finally:
        (path / UNFINISHED_RESTORE).unlink(missing_ok=True)
        sync_folder(path)
        folder.close()
    return catalog
