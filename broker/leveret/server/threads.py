"""A pool of threads that reports back in turns. Lighter than an executor and its futures."""

import asyncio
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, final

from leveret.scheduling import Scheduler

# A job, and what to call with its result or with its error.
Work = tuple[Callable[[], Any], Callable[[Any], None], Callable[[Exception], None]]


def outcome_of(work: Work) -> tuple[Callable[[Any], None], object]:
    """Does the job. Returns what to call, and with what."""
    job, done, failed = work
    try:
        return done, job()
    except Exception as error:
        return failed, error


@final
class Threads:
    """Starts up to `most`, as they are needed."""

    def __init__(self, scheduler: Scheduler, most: int) -> None:
        self.most = most
        self.unfinished = 0
        self._loop = asyncio.get_running_loop()
        self._scheduler = scheduler
        self._queue: SimpleQueue[Work | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []

    def put(self, work: Work) -> None:
        self.unfinished += 1
        if len(self._threads) < min(self.unfinished, self.most):
            self._threads.append(threading.Thread(target=self._work, name="leveret", daemon=True))
            self._threads[-1].start()
        self._queue.put(work)

    def _work(self) -> None:
        while self._do(self._queue.get()):
            pass

    def _do(self, work: Work | None) -> bool:
        """Lets go of the work, which may hold megabytes, before the thread waits for more."""
        if work is not None:
            self._loop.call_soon_threadsafe(self._finish, *outcome_of(work))
        return work is not None

    def _finish(self, callback: Callable[[Any], None], result: object) -> None:
        self.unfinished -= 1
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
