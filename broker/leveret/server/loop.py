"""Drives the synchronous core from an asyncio event loop."""

import asyncio
import logging
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, TypeVar

from leveret.scheduling import Scheduler

logger = logging.getLogger(__name__)

T = TypeVar("T")
_Work = tuple[Callable[[], Any], Callable[[Any], None], Callable[[Exception], None]]

_LONGEST_SLEEP_MS = 1000  # so that timers follow a clock that was set forward


class LoopDriver:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._loop = asyncio.get_running_loop()
        self._tick: asyncio.Handle | None = None
        self.scheduler = Scheduler(clock, self._request_tick, _log_error)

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


class ThreadWorkers:
    """Threads for blocking jobs, started as they are needed. Lighter than an executor's futures."""

    def __init__(self, scheduler: Scheduler, most: int) -> None:
        self._loop = asyncio.get_running_loop()
        self._scheduler = scheduler
        self._most = most
        self._unfinished = 0
        self._queue: SimpleQueue[_Work | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []

    def submit(
        self, job: Callable[[], T], done: Callable[[T], None], failed: Callable[[Exception], None]
    ) -> None:
        self._unfinished += 1
        if len(self._threads) < min(self._unfinished, self._most):
            self._threads.append(threading.Thread(target=self._work, name="leveret", daemon=True))
            self._threads[-1].start()
        self._queue.put((job, done, failed))

    def _work(self) -> None:
        while work := self._queue.get():
            self._run(*work)
            del work  # which may hold megabytes

    def _run(
        self, job: Callable[[], T], done: Callable[[T], None], failed: Callable[[Exception], None]
    ) -> None:
        try:
            result = job()
        except Exception as error:
            self._loop.call_soon_threadsafe(self._finish, failed, error)
        else:
            self._loop.call_soon_threadsafe(self._finish, done, result)

    def _finish(self, callback: Callable[[T], None], result: T) -> None:
        self._unfinished -= 1
        self._scheduler.begin_turn()
        try:
            callback(result)
        finally:
            self._scheduler.end_turn()

    def close(self) -> None:
        for _ in self._threads:
            self._queue.put(None)
        while self._threads:
            self._threads.pop().join()
