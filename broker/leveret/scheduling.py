"""Decides what the synchronous core does next, and for how long.

The core runs in turns. A turn starts with an outside event (bytes from a socket, a finished disk
job, a timer), and ends when the tasks that the event asked for have run. Long work takes only its
share of a turn's budget and continues in a later one, so that no client holds up another.
"""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Final, final

from mypy_extensions import i64

NEVER: Final = 1 << 60
TURN_BUDGET: Final = 8192  # in units of about one small message handled: a millisecond or two

# What a Job's steps yield.
NEXT_TURN: Final = True
UNTIL_WOKEN: Final = False
Steps = Iterator[bool]


@final
class Task:
    """A callback that runs once, however often it is asked for in the meantime."""

    def __init__(self, callback: Callable[[], None]) -> None:
        self.callback = callback
        self.queued = False
        self.due: i64 = NEVER
        self.heap_index: i64 = -1

    def retire(self) -> None:
        """Lets go of its owner, which is then freed without the collector's help."""
        self.callback = ignore


def ignore(*_: object) -> None:
    """Takes the place of a callback whose owner has ended."""


@final
class Timers:
    """Tasks by due time: a binary heap that can move or remove any of its members."""

    def __init__(self) -> None:
        self.heap: list[Task] = []

    def next_due(self) -> i64:
        return self.heap[0].due if self.heap else NEVER

    def set(self, task: Task, due: i64) -> None:
        task.due = due
        if task.heap_index < 0:
            task.heap_index = len(self.heap)
            self.heap.append(task)
        self._sift(task)

    def remove(self, task: Task) -> None:
        if not 0 <= task.heap_index < len(self.heap) or self.heap[task.heap_index] is not task:
            return
        last = self.heap.pop()
        if last is not task:
            self._place(last, task.heap_index)
            self._sift(last)
        task.heap_index = -1
        task.due = NEVER

    def _sift(self, task: Task) -> None:
        heap = self.heap
        index = task.heap_index
        while index > 0 and heap[(index - 1) >> 1].due > task.due:
            self._place(heap[(index - 1) >> 1], index)
            index = (index - 1) >> 1
        while (child := 2 * index + 1) < len(heap):
            if child + 1 < len(heap) and heap[child + 1].due < heap[child].due:
                child += 1
            if heap[child].due >= task.due:
                break
            self._place(heap[child], index)
            index = child
        self._place(task, index)

    def _place(self, task: Task, index: i64) -> None:
        self.heap[index] = task
        task.heap_index = index


@final
class Scheduler:
    """Runs turns. Times are in milliseconds.

    The host supplies the clock (in seconds), and calls `tick` once the delay that it was last
    given through `request_tick` has passed.

    `now` is the time of messages and queues. Their deadlines are stored, so it follows `clock`
    wherever that is set, and the embedded broker can skip it forward. `real_now` is the time of
    clients and housekeeping. It follows `steady_clock`, which never jumps.
    """

    def __init__(
        self,
        clock: Callable[[], float],
        request_tick: Callable[[int], None],
        on_error: Callable[[Exception], None],
        steady_clock: Callable[[], float] | None = None,
    ) -> None:
        self._steady_clock = steady_clock or clock
        self.real_now: i64 = int(self._steady_clock() * 1000)
        self.now: i64 = int(clock() * 1000)
        self.skipped: i64 = 0
        self.is_skipping = False
        self.left_to_skip: i64 = 0
        self.budget: i64 = TURN_BUDGET
        self.turns: i64 = 0
        self.timers = Timers()
        self.real_timers = Timers()
        self._clock = clock
        self._request_tick = request_tick
        self._on_error = on_error
        self._this_turn: list[Task] = []
        self._end_of_turn: list[Task] = []
        self._later_turns: deque[Task] = deque()
        self._busy = False
        self._depth: i64 = 0
        self._tick_due: i64 = NEVER  # on the steady clock

    def soon(self, task: Task) -> None:
        """Runs the task at the end of this turn."""
        if not task.queued:
            task.queued = True
            self._this_turn.append(task)

    def last(self, task: Task) -> None:
        """Like `soon`, but after all of those, so that no output waits for it."""
        if not task.queued:
            task.queued = True
            self._end_of_turn.append(task)

    def later(self, task: Task) -> None:
        """Runs the task in a turn of its own, after the sockets have been served."""
        if not task.queued:
            task.queued = True
            self._later_turns.append(task)
            self._busy = True

    def by(self, due: i64, task: Task) -> None:
        """Runs the task at `due`, unless it is already set to run before then."""
        if due < task.due:
            self.timers.set(task, due)

    def by_real_time(self, due: i64, task: Task) -> None:
        """Like `by`, on the clock of `real_now`. A task must keep to one of the two."""
        if due < task.due:
            self.real_timers.set(task, due)

    def cancel_timer(self, task: Task) -> None:
        self.timers.remove(task)
        self.real_timers.remove(task)

    def next_due(self) -> i64:
        due = self.timers.next_due()
        if self.real_timers.heap:
            due = min(due, self.real_timers.next_due() - self.real_now + self.now)
        return due

    def skip(self, milliseconds: i64) -> None:
        """Moves `now` forward, and takes a turn for what falls due."""
        self.skipped += milliseconds
        self.tick()

    def spend(self, units: i64) -> bool:
        """Charges work to this turn. False means that the caller should continue later."""
        self.budget -= units
        return self.budget > 0

    def is_idle(self) -> bool:
        return not self._this_turn and not self._later_turns

    def begin_turn(self) -> None:
        # A transport may call back while it is being written to. That joins the running turn.
        self._depth += 1
        if self._depth == 1:
            self.turns += 1
            self.now = int(self._clock() * 1000) + self.skipped
            self.real_now = int(self._steady_clock() * 1000)
            self.budget = TURN_BUDGET

    def end_turn(self) -> None:
        if self._depth == 1:
            self._finish_tasks()
        self._depth -= 1

    def _finish_tasks(self) -> None:
        self.budget = TURN_BUDGET
        while self._this_turn or self._end_of_turn:
            if self._this_turn:
                tasks, self._this_turn = self._this_turn, []
            else:
                tasks, self._end_of_turn = self._end_of_turn, []
            for task in tasks:
                self._run(task)
        due = self.next_due()
        if self._busy or due != NEVER:
            delay = 0 if self._busy else max(due - self.now, 0)
            if self.real_now + delay < self._tick_due:
                self._tick_due = self.real_now + delay if delay else 0
                self._request_tick(delay)

    def turn(self, event: Callable[[], None]) -> None:
        self.begin_turn()
        try:
            event()
        finally:
            self.end_turn()

    def tick(self) -> None:
        self._tick_due = NEVER
        self.begin_turn()
        self._take_due(self.real_timers, self.real_now)
        self._take_due(self.timers, self.now)
        self.budget = TURN_BUDGET
        for _ in range(len(self._later_turns)):
            self._run(self._later_turns.popleft())
            if not self.spend(4):
                break
        self._busy = bool(self._later_turns)
        self.end_turn()

    def _take_due(self, timers: Timers, now: i64) -> None:
        while timers.next_due() <= now and self.spend(16):
            task = timers.heap[0]
            timers.remove(task)
            self.soon(task)

    def _run(self, task: Task) -> None:
        task.queued = False
        try:
            callback = task.callback
            callback()
        except Exception as error:
            self._on_error(error)


@final
class Job:
    """Long work, written as a generator that yields NEXT_TURN or UNTIL_WOKEN.

    Scheduling `task` wakes it. A wake-up may be early, so a waiting step checks its condition in
    a loop.
    """

    def __init__(
        self, scheduler: Scheduler, steps: Callable[[Task], Steps], at_once: bool = True
    ) -> None:
        self._scheduler = scheduler
        self.task = Task(self._advance)
        self._steps = steps(self.task)
        if at_once:
            scheduler.soon(self.task)
        else:
            scheduler.later(self.task)

    def abandon(self) -> None:
        self._steps = iter(())
        self._scheduler.cancel_timer(self.task)

    def _advance(self) -> None:
        if next(self._steps, UNTIL_WOKEN) == NEXT_TURN:
            self._scheduler.later(self.task)
