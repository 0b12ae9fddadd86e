"""A second record of how many changes the catalog has had.

After a crash, SQLite takes any bad frame in its log for a torn write, and drops it and all that
follows without a word. The witness tells whether some of that had been committed.
"""

import contextlib
import os
from io import FileIO
from pathlib import Path

ENDING = "-witness"
_SIZE = 8


class Witness:
    """Written after each commit and never synced. So it can fall behind, but never run ahead."""

    def __init__(self, catalog: Path) -> None:
        self._path = Path(f"{catalog}{ENDING}")
        self._file: FileIO | None = None

    def count(self) -> int:
        try:
            return int.from_bytes(self._path.read_bytes()[:_SIZE], "little")
        except FileNotFoundError:
            return 0

    def record(self, count: int) -> None:
        with contextlib.suppress(OSError):  # the change is stored, however full the disk is
            self._file = self._file or FileIO(self._path, "r+", opener=_create)
            self._file.seek(0)
            self._file.write(count.to_bytes(_SIZE, "little"))

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)


def _create(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT, 0o600)
