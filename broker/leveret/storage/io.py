"""A store's link to its workers, and the single place where it fails."""

from collections.abc import Callable
from functools import partial
from typing import final

from leveret.scheduling import UNTIL_WOKEN, Scheduler, Steps, Task
from leveret.storage.ports import Workers


@final
class Io:
    """After the first failure nothing more is written, and no waiting caller is answered."""

    def __init__(
        self, scheduler: Scheduler, workers: Workers, on_failure: Callable[[Exception], None]
    ) -> None:
        self.scheduler = scheduler
        self.stopped = False
        self._workers = workers
        self._on_failure = on_failure
        self._running = 0
        self._on_quiet: Callable[[], None] | None = None

    def run[T](self, job: Callable[[], T], done: Callable[[T], None]) -> None:
        if not self.stopped:
            self._running += 1
            self._workers.submit(job, partial(self._finished, done), self._failed)

    def wait_for[T](self, job: Callable[[], T], task: Task, results: list[T]) -> Steps:
        """For a Job: runs a blocking call and appends its result to `results`."""
        count = len(results)
        self.run(job, partial(self._collect, task, results))
        while len(results) == count:
            yield UNTIL_WOKEN

    def _collect[T](self, task: Task, results: list[T], result: T) -> None:
        results.append(result)
        self.scheduler.soon(task)

    def fail(self, error: Exception) -> None:
        if not self.stopped:
            self.stopped = True
            self.scheduler.soon(Task(partial(self._on_failure, error)))

    def stop(self, on_quiet: Callable[[], None]) -> None:
        """Starts no more jobs, and calls back once none is running."""
        self.stopped = True
        self._on_quiet = on_quiet
        self._check_quiet()

    def _finished[T](self, done: Callable[[T], None], result: T) -> None:
        self._running -= 1
        if self.stopped:
            self._check_quiet()
        else:
            done(result)

    def _failed(self, error: Exception) -> None:
        self._running -= 1
        self.fail(error)
        self._check_quiet()

    def _check_quiet(self) -> None:
        on_quiet = self._on_quiet
        if on_quiet is not None and not self._running:
            self._on_quiet = None
            on_quiet()
