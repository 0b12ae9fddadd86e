"""Keeps some file descriptors from clients, so that storage and the operator still get theirs."""

import logging
import sys
import time
from collections.abc import Sized
lazy import resource

logger = logging.getLogger(__name__)

_RESERVED = 64
_RESERVED_PER_VHOST = 16
_QUIET_SECONDS = 60  # a shortage that comes back within this time is the same one


class Descriptors:
    def __init__(self, vhosts: Sized) -> None:
        self._vhosts = vhosts
        self._quiet_until = 0.0

    def can_spare(self, descriptor: int) -> bool:
        """A new descriptor has the lowest free number, so the highest numbers are the reserve."""
        if sys.platform == "win32":
            return True
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        reserve = min(_RESERVED + _RESERVED_PER_VHOST * len(self._vhosts), limit // 2)
        return limit == resource.RLIM_INFINITY or descriptor < limit - reserve

    def note_shortage(self) -> None:
        if time.monotonic() >= self._quiet_until:
            logger.warning(
                "Out of file descriptors. New connections fail until some close. "
                "Raise the limit on open files (ulimit -n) to serve more"
            )
        self._quiet_until = time.monotonic() + _QUIET_SECONDS
