from collections.abc import Callable
from itertools import islice
from typing import final

from leveret.scheduling import Task


@final
class WaitingLine:
    """Consumers that are held up by a limit which they share, each as the task that wakes it."""

    def __init__(self) -> None:
        self.members: dict[Task, None] = {}

    def join(self, member: Task) -> None:
        self.members[member] = None

    def leave(self, member: Task) -> None:
        self.members.pop(member, None)

    def wake(self, count: int) -> None:
        """Those that have waited longest."""
        for member in list(islice(self.members, count)):
            del self.members[member]
            wake: Callable[[], None] = member.callback
            wake()

    def wake_all(self) -> None:
        if not self.members:
            return
        members = list(self.members)
        self.members = {}
        # Whoever is woken first may use all the room, and so be first in line again.
        for member in members[1:] + members[:1]:
            wake: Callable[[], None] = member.callback
            wake()
