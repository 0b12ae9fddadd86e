"""The real disk, behind the Folder port."""

import contextlib
import errno
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from leveret.body import first_bytes
from leveret.storage import page_cache
from leveret.storage.ballast import Ballast
from leveret.storage.batches import length_of
from leveret.storage.long_reads import LONGEST_CALL, read_in_pieces
from leveret.storage.ports import Chunk, File

NO_DESCRIPTORS = (errno.EMFILE, errno.ENFILE)
_SECONDS_FOR_DESCRIPTOR = 60
_OPEN_READERS = 8
_CHUNKS_PER_WRITE = 1024  # IOV_MAX
# With this, one system call both writes and syncs. Elsewhere it may stop at the drive's cache.
_WRITE_THROUGH = os.O_DSYNC if sys.platform == "linux" else 0


def _patiently[T](opening: Callable[[], T]) -> T:
    """Waits for a free descriptor, since their lack says nothing against the disk."""
    deadline = time.monotonic() + _SECONDS_FOR_DESCRIPTOR
    while True:
        try:
            return opening()
        except OSError as error:
            if error.errno not in NO_DESCRIPTORS or time.monotonic() > deadline:
                raise
        time.sleep(0.05)


def sync_descriptor(descriptor: int) -> None:
    if sys.platform == "linux":
        os.fdatasync(descriptor)
    elif sys.platform == "darwin":
        import fcntl

        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)  # fsync stops at the drive's cache there
    else:
        os.fsync(descriptor)


def sync_folder(path: Path) -> None:
    if sys.platform != "win32":  # which cannot open a folder, and journals its entries itself
        descriptor = _patiently(partial(os.open, path, os.O_RDONLY))
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def make_folder(path: Path, synced: bool = True) -> None:
    """Creates a folder that only its owner can read. If synced, it survives a crash."""
    if not path.is_dir():
        make_folder(path.parent, synced)
        path.mkdir(mode=0o700, exist_ok=True)
        if synced:
            sync_folder(path.parent)


class DiskFile:
    def __init__(
        self, path: Path, synced: bool, syncs_writes: bool, ballast: Ballast | None
    ) -> None:
        self._ballast = ballast
        self._synced = synced
        self._sync_after_write = syncs_writes and not _WRITE_THROUGH
        opener = partial(_create_private, _WRITE_THROUGH if synced and syncs_writes else 0)
        self._file = open(path, "r+b", buffering=0, opener=opener)  # noqa: SIM115
        self._descriptor = self._file.fileno()
        self._offset = 0

    def size(self) -> int:
        return os.fstat(self._descriptor).st_size

    def write(self, offset: int, chunks: list[Chunk]) -> None:
        try:
            self._write(offset, chunks)
        except OSError as error:
            if self._ballast is None:
                raise
            self._ballast.retry(error, length_of(chunks), partial(self._write, offset, chunks))

    def _write(self, offset: int, chunks: list[Chunk]) -> None:
        # Each system call hands over the interpreter lock, so an append makes only one.
        if offset != self._offset:
            self._file.seek(offset)
        self._offset = -1
        end = offset + length_of(chunks)
        while offset < end:
            some = chunks if end - offset <= LONGEST_CALL else first_bytes(LONGEST_CALL, chunks)
            written = _write_some(self._descriptor, some)
            if (offset := offset + written) < end:
                chunks = _without_first(written, chunks)
        self._offset = end
        if self._sync_after_write:
            self.sync()

    def sync(self) -> None:
        if self._synced:
            sync_descriptor(self._descriptor)

    def close(self) -> None:
        self._descriptor = -1  # its number may soon be another file's
        self._file.close()


def _write_some(descriptor: int, chunks: list[Chunk]) -> int:
    if sys.platform == "win32":
        return os.write(descriptor, next(filter(None, chunks)))
    return os.writev(descriptor, chunks[:_CHUNKS_PER_WRITE])


def _without_first(size: int, chunks: list[Chunk]) -> list[Chunk]:
    index = 0
    while size >= len(chunks[index]):
        size -= len(chunks[index])
        index += 1
    return [memoryview(chunks[index])[size:], *chunks[index + 1 :]]


def _create_private(extra_flags: int, path: str, flags: int) -> int:
    return _patiently(partial(os.open, path, flags | extra_flags | os.O_CREAT, 0o600))


def _read_piece(path: str, offset: int, size: int) -> bytes:
    if sys.platform == "win32" or size > LONGEST_CALL:
        return read_in_pieces(path, offset, size)
    # A backlog spread over many queues takes a read for each message. A file object would make
    # three times the system calls, and hand over the interpreter lock for each.
    descriptor = os.open(path, os.O_RDONLY)
    try:
        pieces: list[bytes] = []
        while size and (piece := os.pread(descriptor, size, offset)):
            pieces.append(piece)
            offset, size = offset + len(piece), size - len(piece)
        return b"".join(pieces)  # copies nothing if there is one; compiled, `+` always would
    finally:
        os.close(descriptor)


class DiskFolder:
    def __init__(self, path: Path, synced: bool = True, ballast: Ballast | None = None) -> None:
        self.path = path
        self._ballast = ballast
        self._synced = synced
        self._readers: dict[str, int] = {}  # used on the event loop only

    def sizes(self) -> dict[str, int]:
        try:
            names = _patiently(partial(os.listdir, self.path))
        except FileNotFoundError:
            return {}
        return {name: (self.path / name).stat().st_size for name in names}

    def is_full(self) -> bool:
        return self._ballast is not None and self._ballast.is_needed

    def open(self, name: str, *, syncs_writes: bool = False) -> File:
        return DiskFile(self.path / name, self._synced, syncs_writes, self._ballast)

    def read(self, name: str, offset: int, size: int) -> bytes:
        try:
            return _patiently(partial(_read_piece, f"{self.path}/{name}", offset, size))
        except FileNotFoundError:
            return b""

    def read_cached(self, name: str, offset: int, size: int) -> bytes | None:
        try:
            return page_cache.read_cached(self._reader(name), offset, size)
        except OSError:  # the file would not open; a worker tries again, and reports it
            return None

    def _reader(self, name: str) -> int:
        if name not in self._readers:
            if len(self._readers) >= _OPEN_READERS:
                os.close(self._readers.pop(next(iter(self._readers))))
            self._readers[name] = os.open(self.path / name, os.O_RDONLY)
        return self._readers[name]

    def uncache(self, name: str, offset: int, size: int) -> None:
        if sys.platform == "linux":
            with contextlib.suppress(OSError), open(self.path / name, "rb", buffering=0) as file:
                os.posix_fadvise(file.fileno(), offset, size, os.POSIX_FADV_DONTNEED)

    def rename(self, name: str, new_name: str) -> None:
        (self.path / name).replace(self.path / new_name)

    def remove(self, name: str) -> None:
        (self.path / name).unlink(missing_ok=True)

    def sync(self) -> None:
        if self._synced:
            sync_folder(self.path)

    def describe(self, name: str) -> str:
        return str(self.path / name)

    def close_readers(self) -> None:
        """Lets go of the files kept open for reading, so that removed ones free their space."""
        while self._readers:
            os.close(self._readers.popitem()[1])
