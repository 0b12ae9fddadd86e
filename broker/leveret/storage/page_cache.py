"""Reads what the operating system has cached, and never waits for the disk.

`os.preadv` can do this only if Python was built against a recent C library, which conda's builds
are not. So the call goes to the C library that is running.
"""

import ctypes
import sys
from ctypes import c_char, c_int, c_long, c_size_t, c_ssize_t, c_void_p

_RWF_NOWAIT = 8
_IoVector = c_size_t * 2  # an address and a length

_preadv2 = getattr(ctypes.CDLL(None), "preadv2", None) if sys.platform == "linux" else None
if _preadv2 is not None:
    _preadv2.argtypes = [c_int, c_void_p, c_int, c_long, c_int]
    _preadv2.restype = c_ssize_t


def read_cached(descriptor: int, offset: int, size: int) -> bytes | None:
    """None if some of it is not in memory, or the system cannot tell."""
    if _preadv2 is None or not size:
        return None
    buffer = bytearray(size)
    vector = _IoVector(ctypes.addressof(c_char.from_buffer(buffer)), size)
    complete = _preadv2(descriptor, vector, 1, offset, _RWF_NOWAIT) == size
    return buffer.take_bytes() if complete else None
