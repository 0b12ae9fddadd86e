"""Room on the disk that is kept for consumers to drain in, should something else fill it."""

import contextlib
import errno
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path

_LEAST = 2 << 20
_MOST_SEGMENTS = 4  # covers the index that a replay writes, and acks until a segment comes free
_BLOCK = 4096
_ATTEMPTS = 16


class Ballast:
    """A file that shrinks when a write finds the disk full, and only by what that write takes.

    Whatever filled the disk is likely to be writing still, and would take any more.
    """

    def __init__(self, path: Path, segment_size: int) -> None:
        self.is_needed = False  # the disk is full, and publishers are blocked
        self._path = path
        self._least = min(segment_size, _LEAST)
        self._most = _MOST_SEGMENTS * segment_size
        self._full_size = 0
        self._changing = threading.Lock()

    def lack(self, stored: int, spare: int) -> int:
        """By how much it should grow. Acks, one by one, take as much room as small messages do.

        Beyond its least size it takes only `spare` room, so that it does not raise the alarm.
        """
        size = self._full_size = self._size()
        lack = min(self._least + stored, self._most, max(size + spare, self._least)) - size
        return lack if lack > self._least // 2 else 0

    def grow(self, size: int) -> None:
        """Blocks. If it fails, `lack` still asks for it."""
        with self._changing, contextlib.suppress(OSError):
            self._path.touch(0o600)
            with self._path.open("ab") as file:
                if sys.platform == "linux":
                    os.posix_fallocate(file.fileno(), self._size(), size)
                else:
                    file.write(bytes(size))

    def retry(self, error: OSError, size: int, write: Callable[[], None]) -> None:
        """Repeats a write that failed for lack of room. It must write and sync all anew."""
        for _ in range(_ATTEMPTS):  # another program may get to the room first
            if error.errno != errno.ENOSPC or not self._give_up(size + -size % _BLOCK):
                break
            try:
                return write()
            except OSError as next_error:
                error = next_error
        raise error

    def _give_up(self, size: int) -> bool:
        with self._changing, contextlib.suppress(OSError):
            # Until publishers are blocked, it may be they who are writing.
            if (left := self._size() - size) >= (0 if self.is_needed else self._full_size // 2):
                os.truncate(self._path, left)
                return True
        return False

    def _size(self) -> int:
        try:
            return self._path.stat().st_size
        except FileNotFoundError:
            return 0
