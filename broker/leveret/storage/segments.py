"""Segments as files in a folder."""

import contextlib

from mypy_extensions import mypyc_attr

from leveret.storage.batches import length_of
from leveret.storage.ports import Chunk, File, Folder

_SPARES = 2
_GROWTH = 256 * 1024


@mypyc_attr(allow_interpreted_subclasses=True)
class SegmentFiles:
    """Files named `KIND-POSITION`.

    Syncing is much faster when no file has to grow. So a synced log lengthens its files ahead of
    need, and one that `recycles` writes over dropped segments.
    """

    def __init__(
        self, folder: Folder, kind: str, segment_size: int, *, synced: bool, recycles: bool = False
    ) -> None:
        self._folder = folder
        self._kind = kind
        self._synced = synced
        self._recycle_below = 2 * segment_size if recycles else 0
        self._growth = min(_GROWTH, segment_size // 8)
        self._spares: list[str] = []
        self._file: File | None = None
        self._file_segment = -1
        self._file_size = 0

    def _name(self, segment: int) -> str:
        return f"{self._kind}-{segment:016x}"

    def sizes(self) -> dict[int, int]:
        files = self._folder.sizes()
        self._spares = [name for name in files if name.startswith(f"spare-{self._kind}-")]
        found = {}
        for name, size in sorted(files.items()):
            kind, _, position = name.partition("-")
            if kind == self._kind and len(position) == 16:
                found[int(position, 16)] = size
        return found

    def append(self, segment: int, offset: int, chunks: list[Chunk], last: bool) -> None:
        file = self._open(segment)
        end = offset + length_of(chunks)
        if last:
            self._create(segment + end)
        elif self._synced and end > self._file_size and end - offset < self._growth // 4:
            padding = b"" if self._folder.is_full() else bytes(-end % self._growth)
            chunks, end = [*chunks, padding], end + len(padding)
        file.write(offset, chunks)
        self._file_size = max(self._file_size, end)

    def is_quick_to(self, segment: int, end: int) -> bool:
        return segment == self._file_segment and (end <= self._file_size or not self._synced)

    def _open(self, segment: int) -> File:
        if self._file is None or segment != self._file_segment:
            first = self._file is None
            self.close()
            self._file = self._folder.open(self._name(segment), syncs_writes=self._synced)
            self._file_segment, self._file_size = segment, self._file.size()
            if first:  # any later one was created, and synced, by `_create`
                self._sync_folder()
        return self._file

    def _create(self, segment: int) -> None:
        if self._spares:
            self._folder.rename(self._spares.pop(), self._name(segment))
        else:
            self._folder.open(self._name(segment)).close()
        self._sync_folder()

    def read(self, segment: int, offset: int, size: int) -> bytes:
        return self._folder.read(self._name(segment), offset, size)

    def read_cached(self, segment: int, offset: int, size: int) -> bytes | None:
        return self._folder.read_cached(self._name(segment), offset, size)

    def uncache(self, segment: int, offset: int, size: int) -> None:
        self._folder.uncache(self._name(segment), offset, size)

    def drop(self, segment: int) -> None:
        name = self._name(segment)
        recycle = (
            len(self._spares) < _SPARES
            and self._recycle_below > 0
            and f"spare-{name}" not in self._spares
            and not self._folder.read(name, self._recycle_below, 1)
        )
        if recycle:
            self._folder.rename(name, f"spare-{name}")
        else:
            self._folder.remove(name)
        # Segments must vanish oldest first, or a message could outlive its settlement.
        self._sync_folder()
        if recycle:
            self._spares.append(f"spare-{name}")

    def _sync_folder(self) -> None:
        if self._synced:
            self._folder.sync()

    def describe(self, segment: int) -> str:
        return self._folder.describe(self._name(segment))

    def close_readers(self) -> None:
        self._folder.close_readers()

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None


def write_whole(folder: Folder, name: str, parts: list[bytes]) -> None:
    """Replaces a file so that a crash leaves either the old or the new one."""
    draft = f"{name}.new"
    folder.remove(draft)
    file = folder.open(draft)
    try:
        with contextlib.closing(file):
            for part in parts:
                file.write(file.size(), [part])
            file.sync()
    except OSError:
        folder.remove(draft)  # the disk may be full
        raise
    folder.rename(draft, name)
    folder.sync()
