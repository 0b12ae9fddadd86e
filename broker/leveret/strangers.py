"""TLS clients that have not logged in. Each holds a session, which cannot be made small."""

import asyncio
import logging
import time
from collections import OrderedDict

logger = logging.getLogger(__name__)

ROSTER = "strangers"  # the extra info by which a transport names the roster that it is on
_BYTES_EACH = 64 * 1024
_SECONDS_TO_STAY = 3
_SECONDS_TO_WAIT = 4
_SECONDS_BETWEEN_LOOKS = 0.005


class Strangers:
    """They fit in `memory`. The oldest makes way for a newcomer, once either has waited a while."""

    def __init__(self, memory: int) -> None:
        self._most = memory // _BYTES_EACH
        self._arrivals = OrderedDict[asyncio.Transport, float]()
        self._has_warned = False

    def add(self, transport: asyncio.Transport) -> None:
        self._arrivals[transport] = time.monotonic()

    def discard(self, transport: asyncio.Transport) -> None:
        self._arrivals.pop(transport, None)
        if len(self._arrivals) < self._most // 2:
            self._has_warned = False

    async def make_room(self, waiting_since: float) -> None:
        """A newcomer's wait has an end, or a crowd that never logs in could keep everyone out."""
        while len(self._arrivals) >= self._most:
            oldest, arrived_at = next(iter(self._arrivals.items()))
            if time.monotonic() < min(
                arrived_at + _SECONDS_TO_STAY, waiting_since + _SECONDS_TO_WAIT
            ):
                await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
            else:
                self._close(oldest)

    def _close(self, transport: asyncio.Transport) -> None:
        if not self._has_warned:
            self._has_warned = True
            logger.warning(
                "%d TLS clients have not logged in, so the oldest are being closed", self._most
            )
        self.discard(transport)
        transport.abort()


def note_login(transport: asyncio.Transport) -> None:
    """Every protocol that is served over TLS must call this."""
    if (strangers := transport.get_extra_info(ROSTER)) is not None:
        strangers.discard(transport)
