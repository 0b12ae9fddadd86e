"""Decides where each blocking job is done."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import Final, final

from leveret.scheduling import Scheduler, Task
from leveret.server.bystanders import Bystanders
from leveret.server.threads import Threads, Work, outcome_of
from leveret.storage.ports import Brief

_THREADS_FOR_BRIEF_JOBS: Final = 16
_QUICK_SECONDS: Final = 0.001
_SLOW_SECONDS: Final = 0.02  # shorter hitches are common on a virtual machine, and harm nobody
_QUICK_JOBS_TO_FORGET: Final = 4  # that the loop had other work
_QUICK_JOBS_TO_TRUST: Final = 32
_QUICK_JOBS_TO_FORGIVE: Final = 1000
_LOCKSTEP_TURNS: Final = 4  # between two syncs: the last one's end, a request, an ack and a timer


@final
class ThreadWorkers:
    """Small syncs have threads of their own, so that they never wait behind bulk work.

    There are many of those, since the kernel merges the syncs of vhosts that it gets at one time.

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
        self._threads = Threads(scheduler, most)
        self._brief_threads = Threads(scheduler, _THREADS_FOR_BRIEF_JOBS)
        self._disk_is_local = True
        self._work_for_here: Work | None = None
        self._task_here = Task(self._run_here)
        self._sockets_have_waited = False
        self._distrust = _QUICK_JOBS_TO_TRUST
        self._turn_of_last_brief = 0

    def prepare_for_network(self, most: int) -> None:
        """A job that waits for another machine may take any time, so the loop never does one."""
        self._threads.most, self._disk_is_local = most, False

    def submit[T](
        self, job: Callable[[], T], done: Callable[[T], None], failed: Callable[[Exception], None]
    ) -> None:
        if not (isinstance(job, Brief) and self._disk_is_local):
            self._threads.put((job, done, failed))
        elif self._is_in_lockstep():
            self._work_for_here = partial(self._time, job), done, failed
            self._scheduler.last(self._task_here)
        else:
            self._brief_threads.put((partial(self._time, job), done, failed))

    def is_idle(self) -> bool:
        return self._work_for_here is None and self.threads_are_idle()

    def threads_are_idle(self) -> bool:
        return not self._threads.unfinished and not self._brief_threads.unfinished

    def _is_in_lockstep(self) -> bool:
        turns, self._turn_of_last_brief = self._turn_of_last_brief, self._scheduler.turns
        if not self.is_idle():
            self._distrust = max(self._distrust, _QUICK_JOBS_TO_TRUST)
            return False
        if self._scheduler.turns - turns > _LOCKSTEP_TURNS:
            # Once is only the broker's housekeeping. Other clients make it add up.
            grown = min(self._distrust + _QUICK_JOBS_TO_FORGET, _QUICK_JOBS_TO_TRUST)
            self._distrust = max(self._distrust, grown)
        return not self._distrust and not self.bystanders.are_about()

    def _run_here(self) -> None:
        """Once for each pass over the sockets. Or else many clients would never share a sync."""
        if self._sockets_have_waited:
            self._scheduler.later(self._task_here)
            return
        work, self._work_for_here = self._work_for_here, None
        assert work is not None
        self._sockets_have_waited = True
        self._loop.call_soon(self._begin_pass)
        callback, result = outcome_of(work)
        callback(result)

    def _begin_pass(self) -> None:
        self._sockets_have_waited = False

    def _time[T](self, job: Callable[[], T]) -> T:
        started = self._clock()
        try:
            return job()
        finally:
            self._judge_disk(self._clock() - started)

    def _judge_disk(self, seconds: float) -> None:
        if seconds > _SLOW_SECONDS:
            self._distrust = _QUICK_JOBS_TO_FORGIVE
        elif seconds > _QUICK_SECONDS:
            self._distrust = min(self._distrust + 2, _QUICK_JOBS_TO_FORGIVE)
        elif self._distrust:
            self._distrust -= 1

    def close(self) -> None:
        self._threads.close()
        self._brief_threads.close()
