from typing import Final, final

from mypy_extensions import i64

from leveret.scheduling import Scheduler, Task

LEAST_ALLOWANCE: Final = 16 << 20


@final
class Alarms:
    """Whether the broker is short of memory or disk. While it is, publishers wait."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.raised = False
        self.memory = False
        self.disk = False
        self.exhausted = False  # not even the last messages of a closing channel can be taken
        self.monitor: Task | None = None
        self.headroom: i64 = 0  # the bytes that publishers may send before it must look again
        self.allowance: i64 = LEAST_ALLOWANCE  # for half-sent messages, and again for unread output
        self.choked = False  # memory is short and unread output is past that: deliveries wait too
        self.held: i64 = 0  # bytes of frames that wait, on all connections
        self._unread: i64 = 0
        self._waiting_to_deliver: dict[Task, None] = {}
        self._scheduler = scheduler
        self._waiting: dict[Task, None] = {}

    def set(self, *, memory: bool, disk: bool, exhausted: bool = False) -> None:
        self.memory, self.disk, self.exhausted = memory, disk, exhausted
        self.raised = memory or disk
        if not self.raised:
            self._wake(self._waiting)
        self.note_unread(0)

    def _wake(self, tasks: dict[Task, None]) -> None:
        for task in tasks:
            self._scheduler.later(task)
        tasks.clear()

    def note_unread(self, change: i64) -> None:
        self._unread += change
        self.choked = self.memory and self._unread > self.allowance
        if not self.choked:
            self._wake(self._waiting_to_deliver)
        if change > 0:
            self.note_intake(change)

    def note_intake(self, size: i64) -> None:
        self.headroom -= size
        if self.headroom < 0 and self.monitor is not None:
            self._scheduler.soon(self.monitor)

    def reason(self) -> str:
        both = self.memory and self.disk
        return "low on " + ("memory & disk" if both else "memory" if self.memory else "disk")

    def when_lifted(self, task: Task) -> None:
        self._waiting[task] = None

    def when_unchoked(self, task: Task) -> None:
        self._waiting_to_deliver[task] = None

    def forget(self, task: Task) -> None:
        self._waiting.pop(task, None)
