"""Drives the synchronous core from an asyncio event loop."""

import asyncio
import logging
import time
from collections.abc import Callable

from leveret.scheduling import Scheduler

logger = logging.getLogger(__name__)


_LONGEST_SLEEP_MS = 1000  # so that timers follow a clock that was set forward
_NOTABLE_JUMP_MS = 5000


class LoopDriver:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._loop = asyncio.get_running_loop()
        self._tick: asyncio.Handle | None = None
        self.scheduler = Scheduler(clock, self._request_tick, _log_error, time.monotonic)
        self._lead = self._lead_of_clock()

    def _lead_of_clock(self) -> int:
        return self.scheduler.now - self.scheduler.skipped - self.scheduler.real_now

    def report_clock_jump(self) -> None:
        """Call it in a turn."""
        earlier, self._lead = self._lead, self._lead_of_clock()
        if abs(jump := self._lead - earlier) >= _NOTABLE_JUMP_MS:
            logger.warning(
                "The clock has jumped %s by %d s. Expiry, retries and delays follow it",
                "forward" if jump > 0 else "back",
                round(abs(jump) / 1000),
            )

    def _request_tick(self, delay: int) -> None:
        self.stop()
        if delay:
            seconds = min(delay, _LONGEST_SLEEP_MS) / 1000
            self._tick = self._loop.call_later(seconds, self.scheduler.tick)
        else:
            self._tick = self._loop.call_soon(self.scheduler.tick)

    def stop(self) -> None:
        if self._tick is not None:
            self._tick.cancel()


def _log_error(error: Exception) -> None:
    logger.error("Internal error", exc_info=error)
