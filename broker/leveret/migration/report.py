"""What a migration has done so far, and what it could not do."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class QueueReport:
    vhost: str
    name: str
    type: str
    found: int = 0  # ready messages, when it was first seen
    moved: int = 0  # confirmed by the target
    left: int = 0  # ready on the source, when it was last seen
    problem: str = ""

    def describe(self) -> str:
        return f"queue '{self.name}' in vhost '{self.vhost}'"


@dataclass
class Report:
    definitions: Counter[str] = field(default_factory=Counter)  # how many were new, by kind
    queues: dict[tuple[str, str], QueueReport] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    activity: str = "Copying definitions"
    _problems: dict[str, str] = field(default_factory=dict)

    def note(self, text: str) -> None:
        """Something that is not quite the same on the target."""
        if text not in self.notes:
            self.notes.append(text)

    def problem(self, subject: str, reason: str) -> None:
        """Something that is not on the target."""
        self._problems[subject] = reason

    def solved(self, subject: str) -> None:
        self._problems.pop(subject, None)

    def problems(self) -> list[str]:
        of_queues = [(row.describe(), row.problem) for row in self.queues.values() if row.problem]
        return [f"{subject}: {reason}" for subject, reason in (*self._problems.items(), *of_queues)]

    def moved(self) -> int:
        return sum(row.moved for row in self.queues.values())
