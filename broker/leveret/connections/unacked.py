"""A channel's deliveries that have not been settled."""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from leveret.queues.consumer import Consumer
from leveret.scheduling import NEVER
from leveret.storage.page import Page
from leveret.wire.errors import PreconditionFailed

_SLACK: Final = 16
_RUN_LENGTH: Final = 1024
_CACHED_RUNS: Final = 16  # by the processor


class Recipient(Consumer):
    """A consumer on a channel, or a basic.get."""

    def settle(self, page: Page | None, slot: i64, outcome: i64) -> None:
        raise NotImplementedError


@final
@mypyc_attr(acyclic=True)
class Delivery:
    """The collector does not see these: the cycles that they are in end when they are settled."""

    def __init__(self, tag: i64, recipient: Recipient, page: Page | None, slot: i64, due: i64):
        self.tag = tag
        self.recipient = recipient
        self.page = page
        self.slot = slot
        self.due = due
        self.is_hole = False  # it was taken singly, and is still in its run's list

    def copy(self) -> Delivery:
        """For use elsewhere, since a batch that is still being settled may have it as a hole."""
        return Delivery(self.tag, self.recipient, self.page, self.slot, self.due)


# Deliveries in order, with holes among them, in lists that are each quick to go through.
Batches = list[list[Delivery]]


@final
class Run:
    """Deliveries in order of tag. One taken singly leaves a hole, until holes are the majority."""

    def __init__(self) -> None:
        self.count: i64 = 0
        self.last_tag: i64 = 0
        self.due: i64 = NEVER  # a lower bound
        self._deliveries: list[Delivery] = []
        self._start: i64 = 0  # all before this index are taken

    def add(self, delivery: Delivery) -> None:
        self._deliveries.append(delivery)
        self.count += 1
        self.last_tag = delivery.tag
        self.due = min(self.due, delivery.due)

    def take(self, tag: i64) -> Delivery:
        delivery = self._deliveries[self._index_of(tag)]
        delivery.is_hole = True
        self._shrink(1)
        return delivery

    def take_through(self, tag: i64) -> list[Delivery]:
        end = self._index_of(tag) + 1
        taken = without_holes(self._deliveries[self._start : end])
        self._start = end
        self._shrink(len(taken))
        return taken

    def take_all(self) -> list[Delivery]:
        taken = self._deliveries[self._start :] if self._start else self._deliveries
        self._deliveries, self._start, self.count = [], 0, 0
        return taken

    def most_overdue(self) -> Delivery | None:
        """Also makes `due` exact."""
        found, self.due = None, NEVER
        for delivery in self._deliveries[self._start :]:
            if not delivery.is_hole and delivery.due < self.due:
                found, self.due = delivery, delivery.due
        return found

    def _index_of(self, tag: i64) -> i64:
        deliveries = self._deliveries
        low = self._start
        high: i64 = len(deliveries)
        while low < high and deliveries[low].tag < tag:  # usually it is the very first
            middle = (low + high) >> 1
            if deliveries[middle].tag < tag:
                low = middle + 1
            else:
                low, high = low + 1, middle + 1
        if low == len(deliveries) or deliveries[low].tag != tag or deliveries[low].is_hole:
            raise PreconditionFailed(f"unknown delivery tag {int(tag) % (1 << 64)}")
        return low

    def _shrink(self, taken: i64) -> None:
        self.count -= taken
        deliveries = self._deliveries
        if not self.count:
            deliveries.clear()
            self._start = 0
        elif len(deliveries) > 2 * self.count + _SLACK:
            self._deliveries = without_holes(deliveries[self._start :])
            self._start = 0
        else:
            while deliveries[self._start].is_hole:
                self._start += 1


@final
class Unacked:
    """In runs, so that taking millions at once, or finding the oldest, touches few of them."""

    def __init__(self) -> None:
        self.count: i64 = 0
        self._newest = Run()
        self._runs = [self._newest]  # only the newest may be empty

    def add(self, delivery: Delivery) -> None:
        if self._newest.count == _RUN_LENGTH:
            self._newest = Run()
            self._runs.append(self._newest)
        self._newest.add(delivery)
        self.count += 1

    def is_deep(self, tag: i64) -> bool:
        """Whether it lies among so many that finding it takes many times longer than usual."""
        return len(self._runs) > _CACHED_RUNS and tag > self._runs[0].last_tag

    def take(self, tag: i64) -> Delivery:
        index = self._index_of_run(tag)
        delivery = self._runs[index].take(tag)
        self.count -= 1
        self._drop_if_empty(index)
        return delivery

    def take_through(self, tag: i64) -> Batches:
        """All up to and including the tag, or all there are if it is 0."""
        index = self._index_of_run(tag or NEVER)
        last = self._runs[index]
        before = last.count
        final_batch = last.take_through(tag) if tag else last.take_all()
        self.count -= before - last.count
        batches: Batches = []
        if index:
            for run in self._runs[:index]:
                self.count -= run.count
                batches.append(run.take_all())
            self._runs = self._runs[index:]
        self._drop_if_empty(0)
        batches.append(final_batch)
        return batches

    def put_back(self, deliveries: list[Delivery]) -> None:
        """Undoes taking them."""
        by_run: dict[int, list[Delivery]] = {}
        for delivery in deliveries:
            by_run.setdefault(self._index_of_run(delivery.tag), []).append(delivery)
        for index in sorted(by_run, reverse=True):
            merged = without_holes(self._runs[index].take_all()) + by_run[index]
            self._runs[index : index + 1] = _runs_of(sorted(merged, key=_tag_of))
        self._newest = self._runs[-1]
        self.count += len(deliveries)

    def most_overdue(self) -> Delivery | None:
        while True:
            earliest = self._newest
            for run in self._runs:
                if run.due < earliest.due:
                    earliest = run
            bound = earliest.due
            found = earliest.most_overdue()
            if earliest.due == bound:
                return found

    def _index_of_run(self, tag: i64) -> i64:
        low: i64 = 0
        high: i64 = len(self._runs) - 1
        while low < high:
            middle = (low + high) >> 1
            if self._runs[middle].last_tag < tag:
                low = middle + 1
            else:
                high = middle
        return low

    def _drop_if_empty(self, index: i64) -> None:
        run = self._runs[index]
        if not run.count and run is not self._newest:
            self._runs.pop(index)


def _runs_of(deliveries: list[Delivery]) -> list[Run]:
    runs = [Run()]
    for delivery in deliveries:
        if runs[-1].count == _RUN_LENGTH:
            runs.append(Run())
        runs[-1].add(delivery.copy())
    return runs


def without_holes(deliveries: list[Delivery]) -> list[Delivery]:
    return [delivery for delivery in deliveries if not delivery.is_hole]


def _tag_of(delivery: Delivery) -> int:
    return delivery.tag
