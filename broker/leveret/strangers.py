"""TLS clients that have not logged in. Each holds a session, which cannot be made small."""

import asyncio
import logging
from collections import OrderedDict

logger = logging.getLogger(__name__)

ROSTER = "strangers"  # the extra info by which a transport names the roster that it is on
_BYTES_EACH = 64 * 1024


class Strangers:
    """They fit in `memory`, since the one that has been here longest makes way for the newest."""

    def __init__(self, memory: int) -> None:
        self._most = memory // _BYTES_EACH
        self._transports = OrderedDict[asyncio.Transport, None]()
        self._has_warned = False

    def add(self, transport: asyncio.Transport) -> None:
        if len(self._transports) >= self._most:
            self._close_oldest()
        elif len(self._transports) < self._most // 2:
            self._has_warned = False
        self._transports[transport] = None

    def discard(self, transport: asyncio.Transport) -> None:
        self._transports.pop(transport, None)

    def _close_oldest(self) -> None:
        if not self._has_warned:
            self._has_warned = True
            logger.warning(
                "%d TLS clients have not logged in, so the oldest are being closed", self._most
            )
        oldest, _ = self._transports.popitem(last=False)
        oldest.abort()


def note_login(transport: asyncio.Transport) -> None:
    """Every protocol that is served over TLS must call this."""
    if (strangers := transport.get_extra_info(ROSTER)) is not None:
        strangers.discard(transport)
