"""A second record of how many changes the catalog has had.

After a crash, SQLite takes any bad frame in its log for a torn write, and drops it and all that
follows without a word. The witness tells whether some of that had been committed.
"""

import contextlib
import os
from pathlib import Path

_SIZE = 8


class Witness:
    """Written after each commit and never synced. So it can fall behind, but never run ahead."""

    def __init__(self, catalog: Path) -> None:
        self._path = Path(f"{catalog}-witness")

    def count(self) -> int:
        try:
            return int.from_bytes(self._path.read_bytes()[:_SIZE], "little")
        except FileNotFoundError:
            return 0

    def record(self, count: int) -> None:
        # The change is stored, however full the disk is.
        with contextlib.suppress(OSError), open(self._path, "r+b", 0, opener=_create) as file:
            file.write(count.to_bytes(_SIZE, "little"))

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)


def _create(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT, 0o600)
