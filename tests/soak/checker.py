"""Judges a soak by what its clients report, and by what the broker uses over time."""

import contextlib
import statistics
from collections import Counter
from typing import NamedTuple

import psutil

from tests.support.ledger import Ledger

MIB = 1 << 20


class Checker:
    def __init__(self):
        self.events = Counter()
        self.progress = Counter()  # messages done, by queue
        self._arrivals = Ledger()  # for order and repeats
        self._completions = Ledger()  # for loss: what was sent back for a retry is still owed
        self._reported = []

    def read(self, line):
        event, *words = line.split()
        self.events[event] += 1
        if event == "confirmed":
            self._completions.on_confirmed(words[0], int(words[1]))
        elif event in ("done", "returned"):
            delivery = words[0], int(words[1]), words[2] == "1"
            self.events["redelivered"] += delivery[2]
            self._arrivals.on_delivered(*delivery)
            if event == "done":
                self._completions.on_delivered(*delivery)
                self.progress[words[0].partition("/")[0]] += 1
        elif event == "churned":
            self.progress["churn"] += 1
        else:
            self._reported.append(line.strip())

    def missing(self):
        return self._completions.missing()

    def faults(self):
        lost = [f"{run} {number} was confirmed and lost" for run, number in self.missing()]
        return self._reported + self._arrivals.faults + lost


class Usage(NamedTuple):
    memory: float  # MiB
    descriptors: float
    disk: float  # MiB

    @classmethod
    def of(cls, broker):
        process, disk = psutil.Process(broker.process.pid), 0
        for path in broker.data_dir.rglob("*"):
            with contextlib.suppress(FileNotFoundError):
                disk += path.stat().st_size
        return cls(process.memory_info().rss / MIB, process.num_fds(), disk / MIB)

    @classmethod
    def median(cls, samples):
        return cls(*map(statistics.median, zip(*samples, strict=True)))

    def __str__(self):
        return (
            f"{self.memory:.1f} MiB of memory, {self.descriptors:.0f} descriptors, "
            f"{self.disk:.0f} MiB on disk"
        )


# Files opened for reading are kept, and the disk is filled and freed in segments of 16 MiB.
_SLACK = Usage(memory=12, descriptors=8, disk=48)


def early_and_late(samples):
    third = max(len(samples) // 3, 1)
    return Usage.median(samples[:third]), Usage.median(samples[-third:])


def growth(samples):
    """Names whatever has not stayed level."""
    figures = zip(Usage._fields, *early_and_late(samples), _SLACK, strict=True)
    return [
        f"{name} grew from {early:.0f} to {late:.0f}"
        for name, early, late, slack in figures
        if late > early + slack
    ]
