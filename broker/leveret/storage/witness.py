"""A second record of how many changes the catalog has had.

After a crash, SQLite takes any bad frame in its log for a torn write, and drops it and all that
follows without a word. The witness tells whether some of that had been committed.
"""

import contextlib
from pathlib import Path

_SIZE = 8


class Witness:
    """Written after each commit and never synced. So it can fall behind, but never run ahead."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.touch(0o600)
        self._file = path.open("r+b", buffering=0)

    def count(self) -> int:
        self._file.seek(0)
        return int.from_bytes(self._file.read(_SIZE), "little")

    def record(self, count: int) -> None:
        with contextlib.suppress(OSError):  # the change is stored, however full the disk is
            self._file.seek(0)
            self._file.write(count.to_bytes(_SIZE, "little"))

    def close(self) -> None:
        self._file.close()
