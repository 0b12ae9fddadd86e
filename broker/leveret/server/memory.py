"""How much memory the process may have, and giving back what it has freed."""

import contextlib
import ctypes
import sys
from pathlib import Path

lazy import psutil


def available_memory(root: Path = Path("/")) -> int:
    """The machine's memory, or the lowest limit of the control groups that this process is in."""
    limits = [psutil.virtual_memory().total]
    groups = root / "sys/fs/cgroup"
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            group = Path(path.lstrip("/"))
            for level in (group, *group.parents):
                if not controllers:
                    limits += _limit_in(groups / level / "memory.max")
                elif "memory" in controllers.split(","):
                    limits += _limit_in(groups / "memory" / level / "memory.limit_in_bytes")
    return min(limits)


def _limit_in(file: Path) -> list[int]:
    try:
        return [int(file.read_text())]
    except OSError, ValueError:  # no such level, or "max"
        return []


def return_freed_memory() -> None:
    """glibc keeps what is freed below the top of its heap, which could hold an alarm for ever."""
    if sys.platform == "linux":
        with contextlib.suppress(AttributeError):  # another C library
            ctypes.CDLL(None).malloc_trim(0)
