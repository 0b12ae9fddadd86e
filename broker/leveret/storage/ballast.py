"""Room on the disk that is kept for consumers to drain in, should something else fill it."""

import contextlib
import os
import shutil
import threading
from pathlib import Path

_SLACK = 8 * 1024  # files grow by whole blocks
_LARGEST_SHARE = 4  # no one write gets more than a quarter


class Ballast:
    """A file that shrinks just before a write that would not fit, and only by what that lacks.

    Whatever filled the disk is likely to be writing still, and would take any more.
    """

    def __init__(self, path: Path, size: int) -> None:
        self.is_needed = False  # only while publishers are blocked, or they would use it up
        self._path = path
        self._size = size
        self._shrinking = threading.Lock()

    def refill(self) -> None:
        if missing := max(self._size - self._left(), 0):
            self._path.touch(0o600)
            with self._path.open("ab") as file:
                file.write(bytes(missing))

    def make_room(self, size: int) -> None:
        """If it cannot, the write that follows reports the full disk."""
        with self._shrinking, contextlib.suppress(OSError):
            lack = size + _SLACK - shutil.disk_usage(self._path).free
            if 0 < lack <= self._size // _LARGEST_SHARE:
                os.truncate(self._path, max(self._left() - lack, 0))

    def _left(self) -> int:
        try:
            return self._path.stat().st_size
        except FileNotFoundError:
            return 0
