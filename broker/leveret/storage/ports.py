"""What storage needs from outside. Tests and other back ends supply their own."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

Chunk = bytes | memoryview


class Brief[T](partial[T]):
    """Marks a job that usually takes little longer than handing it to a thread and back."""


class Workers(Protocol):
    def submit[T](
        self, job: Callable[[], T], done: Callable[[T], None], failed: Callable[[Exception], None]
    ) -> None:
        """Runs a blocking job elsewhere, then `done` or `failed` in a turn of the scheduler."""


class Segments(Protocol):
    """The bytes of one log, in segments named by the position of their first byte.

    `sizes`, `append`, `read`, `uncache` and `drop` may block, and are called by a worker.
    """

    def sizes(self) -> dict[int, int]:
        """The size of each segment, oldest first. It may exceed what was appended."""

    def append(self, segment: int, offset: int, chunks: list[Chunk], last: bool) -> None:
        """Stores a batch for good. If it is its segment's `last`, the next one exists too."""

    def is_quick_to(self, segment: int, end: int) -> bool:
        """Whether an append up to that offset need neither open nor lengthen a synced file."""

    def read(self, segment: int, offset: int, size: int) -> bytes:
        """Returns less than was asked for if the segment is shorter, or gone."""

    def read_cached(self, segment: int, offset: int, size: int) -> bytes | None:
        """Like `read`, but returns None rather than wait."""

    def uncache(self, segment: int, offset: int, size: int) -> None:
        """A hint that these bytes will not be read soon."""

    def drop(self, segment: int) -> None: ...

    def describe(self, segment: int) -> str:
        """Names the segment for an operator."""

    def close_readers(self) -> None:
        """Lets go of whatever `read_cached` keeps open, which may pin a dropped segment."""

    def close(self) -> None: ...


class File(Protocol):
    def size(self) -> int: ...
    def write(self, offset: int, chunks: list[Chunk]) -> None: ...
    def sync(self) -> None: ...
    def close(self) -> None: ...


class Folder(Protocol):
    """A flat folder of files. Nothing survives a crash until it has been synced."""

    def sizes(self) -> dict[str, int]: ...

    def is_full(self) -> bool:
        """Whether the disk has room only for what must be written. It does not block."""

    def open(self, name: str, *, syncs_writes: bool = False) -> File:
        """Creates the file if need be. Each write may be made to sync what it wrote."""

    def read(self, name: str, offset: int, size: int) -> bytes: ...
    def read_cached(self, name: str, offset: int, size: int) -> bytes | None: ...
    def uncache(self, name: str, offset: int, size: int) -> None: ...
    def rename(self, name: str, new_name: str) -> None: ...
    def remove(self, name: str) -> None: ...
    def sync(self) -> None: ...
    def describe(self, name: str) -> str: ...
    def close_readers(self) -> None: ...
