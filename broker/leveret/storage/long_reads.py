"""Reads a long stretch of a file with many system calls, but into one piece of memory."""

import io
from collections.abc import Buffer

# A server's kernel may never take the core from a thread that is inside a system call. Two long
# reads or writes would then leave a machine of two cores with none for the event loop.
LONGEST_CALL = 4 << 20


class _ShortReads(io.FileIO):
    def readinto(self, buffer: Buffer, /) -> int | None:
        return super().readinto(memoryview(buffer)[:LONGEST_CALL])


def read_in_pieces(path: str, offset: int, size: int) -> bytes:
    with io.BufferedReader(_ShortReads(path)) as file:
        file.seek(offset)
        return file.read(size)
