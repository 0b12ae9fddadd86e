from typing import final

from mypy_extensions import i64

from leveret.scheduling import Scheduler, Task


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
        self._scheduler = scheduler
        self._waiting: dict[Task, None] = {}

    def set(self, *, memory: bool, disk: bool, exhausted: bool = False) -> None:
        self.memory, self.disk, self.exhausted = memory, disk, exhausted
        self.raised = memory or disk
        if not self.raised:
            for task in self._waiting:
                self._scheduler.later(task)
            self._waiting.clear()

    def note_intake(self, size: i64) -> None:
        self.headroom -= size
        if self.headroom < 0 and self.monitor is not None:
            self._scheduler.soon(self.monitor)

    def reason(self) -> str:
        both = self.memory and self.disk
        return "low on " + ("memory & disk" if both else "memory" if self.memory else "disk")

    def when_lifted(self, task: Task) -> None:
        self._waiting[task] = None

    def forget(self, task: Task) -> None:
        self._waiting.pop(task, None)
