"""Threads for blocking jobs."""

import asyncio
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, Final, final

from leveret.scheduling import Scheduler, Task
from leveret.server.bystanders import Bystanders
from leveret.storage.ports import Brief

_Work = tuple[Callable[[], Any], Callable[[Any], None], Callable[[Exception], None]]

_QUICK_SECONDS: Final = 0.001
_SLOW_SECONDS: Final = 0.02  # shorter hitches are common on a virtual machine, and harm nobody
_QUICK_JOBS_TO_FORGET: Final = 4  # that the loop had other work
_QUICK_JOBS_TO_TRUST: Final = 32
_QUICK_JOBS_TO_FORGIVE: Final = 1000
_LOCKSTEP_TURNS: Final = 4  # between two syncs: the last one's end, a request, an ack and a timer


@final
class ThreadWorkers:
    """Starts threads as they are needed. Lighter than an executor and its futures.

    On a fast disk, handing a small sync to a thread and back takes as long as the sync. So the
    loop does it itself while the disk has been quick for many syncs, and the loop has had nothing
    to do between them but serve the clients that wait for the disk anyway.
    """

    def __init__(
        self, scheduler: Scheduler, most: int, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._clock = clock
        self._loop = asyncio.get_running_loop()
        self._scheduler = scheduler
        self.bystanders = Bystanders(scheduler)
        self._most = most
        self._may_run_here = True
        self._unfinished = 0
        self._work_for_here: _Work | None = None
        self._task_here = Task(self._run_here)
        self._sockets_have_waited = False
        self._queue: SimpleQueue[_Work | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._distrust = _QUICK_JOBS_TO_TRUST
        self._turn_of_last_brief = 0

    def prepare_for_network(self, most: int) -> None:
        """A job that waits for another machine may take any time, so the loop never does one."""
        self._most, self._may_run_here = most, False

    def submit[T](
        self, job: Callable[[], T], done: Callable[[T], None], failed: Callable[[Exception], None]
    ) -> None:
        self._unfinished += 1
        if isinstance(job, Brief) and self._may_run_here and self._is_in_lockstep():
            self._work_for_here = job, done, failed
            self._scheduler.last(self._task_here)
            return
        if len(self._threads) < min(self._unfinished, self._most):
            self._threads.append(threading.Thread(target=self._work, name="leveret", daemon=True))
            self._threads[-1].start()
        self._queue.put((job, done, failed))

    def is_idle(self) -> bool:
        return not self._unfinished

    def threads_are_idle(self) -> bool:
        return self._unfinished == (0 if self._work_for_here is None else 1)

    def _is_in_lockstep(self) -> bool:
        turns, self._turn_of_last_brief = self._turn_of_last_brief, self._scheduler.turns
        if self._unfinished > 1:
            self._distrust = max(self._distrust, _QUICK_JOBS_TO_TRUST)
        elif self._scheduler.turns - turns > _LOCKSTEP_TURNS:
            # Once is only the broker's housekeeping. Other clients make it add up.
            grown = min(self._distrust + _QUICK_JOBS_TO_FORGET, _QUICK_JOBS_TO_TRUST)
            self._distrust = max(self._distrust, grown)
        return not self._distrust and not self.bystanders.are_about()

    def _run_here(self) -> None:
        """Once for each pass over the sockets. Or else many clients would never share a sync."""
        if self._sockets_have_waited:
            self._scheduler.later(self._task_here)
            return
        assert self._work_for_here is not None
        (job, done, failed), self._work_for_here = self._work_for_here, None
        self._sockets_have_waited = True
        self._loop.call_soon(self._begin_pass)
        callback, result = self._run(job, done, failed)
        self._finish(callback, result)

    def _begin_pass(self) -> None:
        self._sockets_have_waited = False

    def _work(self) -> None:
        while self._do(self._queue.get()):
            pass

    def _do(self, work: _Work | None) -> bool:
        """Lets go of the work, which may hold megabytes, before the thread waits for more."""
        if work is not None:
            self._loop.call_soon_threadsafe(self._finish, *self._run(*work))
        return work is not None

    def _run[T](
        self, job: Callable[[], T], done: Callable[[T], None], failed: Callable[[Exception], None]
    ) -> tuple[Callable[[Any], None], object]:
        started = self._clock()
        try:
            return done, job()
        except Exception as error:
            return failed, error
        finally:
            if isinstance(job, Brief):
                self._judge_disk(self._clock() - started)

    def _judge_disk(self, seconds: float) -> None:
        if seconds > _SLOW_SECONDS:
            self._distrust = _QUICK_JOBS_TO_FORGIVE
        elif seconds > _QUICK_SECONDS:
            self._distrust = min(self._distrust + 2, _QUICK_JOBS_TO_FORGIVE)
        elif self._distrust:
            self._distrust -= 1

    def _finish(self, callback: Callable[[Any], None], result: object) -> None:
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
