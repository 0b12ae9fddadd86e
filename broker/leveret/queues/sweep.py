"""Finds the messages whose time has come: expired, done waiting to be retried, or done delaying.

Each page knows its earliest deadline even while it is on disk. So a queue needs one timer, and
reads only the pages that have something due.
"""

from collections.abc import Callable
from typing import Final, final

from mypy_extensions import i64

from leveret.scheduling import NEVER, Task
from leveret.storage.backlog import Backlog
from leveret.storage.page import Page
from leveret.storage.pager import PAGE_WORK

_PAUSE_MS: Final = 2  # between sweeps, so that messages due close together share one
_PAGES_PER_MS: Final = 4096  # a longer backlog takes longer to look over, and so pauses longer
# Deadlines in no order put something due in every page, all the time. Past this many pages, a
# queue rests for a millisecond for each, which is many times what reading it took.
_FREE_REREADS: Final = 64
_PUT_OFF_MS: Final = 250
_PUT_OFF_PER_MS: Final = 200  # many messages take long to look over, and so wait longer


@final
class Sweep:
    """`on_due` must move the slot's deadline or remove it, or return False and wake the task.
    It may leave a slot that `puts_off` says yes to.

    Messages that are due together are taken in order of position. With a `stride`, time is cut
    into steps of that length, and all that was due in one step goes before anything in the next.
    """

    def __init__(
        self, backlog: Backlog, on_due: Callable[[Page, i64, Task], bool], stride: i64 = NEVER
    ) -> None:
        self.task = Task(self.run)
        self._backlog = backlog
        self._scheduler = backlog.pager.scheduler
        self._on_due = on_due
        self._due: list[Page] = []  # what is left of the current sweep, last first
        self._stride = stride
        self._horizon: i64 = NEVER  # the last moment of the current sweep's step
        self._rereads: i64 = 0  # pages of this sweep that a later one must read again
        self._rest_until: i64 = 0
        self._put_off: i64 = 0
        self._waiting: list[Task] | None = None
        self.stopped = False

    def by(self, deadline: i64) -> None:
        if deadline > self._scheduler.now:
            self._scheduler.by(max(deadline, self._rest_until), self.task)
        elif not self._due:
            self._scheduler.soon(self.task)

    def puts_off(self, must_wait: bool) -> bool:
        """Whether a message that is due stays. So do those after it, since none may overtake it.

        Once such a sweep ends, there is no other for a while.
        """
        if must_wait or self._put_off:
            self._put_off += 1
        return self._put_off > 0

    def is_behind(self) -> bool:
        is_due = self.task.queued or self.task.due <= self._scheduler.now
        return is_due or len(self._due) > 0 or self._put_off > 0

    def is_past(self, moment: i64, waiter: Task) -> bool:
        """Whether all that was due by then has been dealt with. If not, the waiter runs later."""
        if self._has_due(moment):
            self.run()
        if not self._has_due(moment):
            return True
        self._waiting = [*(self._waiting or []), waiter]
        return False

    def _has_due(self, moment: i64) -> bool:
        moment = min(moment, self._scheduler.now)  # the clock may have been set back
        return not self.stopped and _earliest_deadline(self._backlog.pages()) <= moment

    def _wake_waiting(self) -> None:
        while self._waiting:
            self._scheduler.later(self._waiting.pop())

    def stop(self) -> None:
        """For good: a sweep that is under way must not send messages on to closed queues."""
        self.stopped = True
        self._on_due = _never_due
        self.task.retire()
        self._scheduler.cancel_timer(self.task)
        self._wake_waiting()

    def run(self) -> None:
        scheduler = self._scheduler
        if self.stopped or (self._put_off and not self._due):
            return
        if not self._due:
            self._begin()
        while self._due:
            if not self._sweep(self._due[-1]):
                return
            self._due.pop()
        self._wake_waiting()
        pages = self._backlog.pages()
        earliest = _earliest_deadline(pages)
        scheduler.cancel_timer(self.task)
        rest = 0 if scheduler.is_skipping else self._rereads - _FREE_REREADS
        self._rereads = 0
        if self._put_off:
            wait = _PUT_OFF_MS + self._put_off // _PUT_OFF_PER_MS
            scheduler.by_real_time(scheduler.real_now + wait, Task(self._try_again))
        elif rest > 0 and self._stride == NEVER:
            self._rest_until = scheduler.now + rest
            scheduler.by(max(earliest, self._rest_until), self.task)
        elif earliest <= scheduler.now:
            scheduler.later(self.task)
        else:
            pause = 0 if scheduler.is_skipping else _PAUSE_MS + len(pages) // _PAGES_PER_MS
            scheduler.by(max(earliest, scheduler.now + pause), self.task)

    def _try_again(self) -> None:
        self._put_off = 0
        self.run()

    def _begin(self) -> None:
        pages, now = self._backlog.pages(), self._scheduler.now
        step = min(_earliest_deadline(pages), now) // self._stride
        self._horizon = (step + 1) * self._stride - 1
        self._due = [page for page in pages if page.deadline <= min(now, self._horizon)]
        self._due.reverse()
        self._rest_until = 0

    def _sweep(self, page: Page) -> bool:
        scheduler, on_due = self._scheduler, self._on_due
        if page.dropped:
            return True
        if not self._backlog.pager.load(page, self.task):
            return False
        scheduler.spend(PAGE_WORK)
        until = min(scheduler.now, self._horizon)
        slot: i64 = 0
        while slot < page.length and not page.dropped:
            if page.deadline_of(slot) <= until:
                if not scheduler.spend(2):
                    scheduler.later(self.task)
                    return False
                if not on_due(page, slot, self.task):
                    return False
            slot += 1
        if not page.dropped:
            page.refresh_bounds()
            self._rereads += page.deadline != NEVER
        return True


def _never_due(page: Page, slot: i64, waiter: Task) -> bool:
    return False


def _earliest_deadline(pages: list[Page]) -> i64:
    earliest: i64 = NEVER
    for page in pages:
        earliest = min(earliest, page.deadline)
    return earliest
