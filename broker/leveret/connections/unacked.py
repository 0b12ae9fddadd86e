"""A channel's deliveries that have not been settled."""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from leveret.queues.consumer import Consumer
from leveret.scheduling import NEVER
from leveret.storage.page import Page
from leveret.wire.errors import PreconditionFailed

_SLACK: Final = 16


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
        self.taken = False


@final
class Unacked:
    """In order of tag. One taken out of order leaves a hole, until holes are the majority."""

    def __init__(self) -> None:
        self.count: i64 = 0
        self._deliveries: list[Delivery] = []
        self._start: i64 = 0  # all before this index are taken

    def add(self, delivery: Delivery) -> None:
        self._deliveries.append(delivery)
        self.count += 1

    def take(self, tag: i64) -> Delivery:
        delivery = self._deliveries[self._index_of(tag)]
        delivery.taken = True
        self._shrink(1)
        return delivery

    def take_through(self, tag: i64) -> list[Delivery]:
        """All up to and including the tag, or all there are if it is 0."""
        end: i64 = self._index_of(tag) + 1 if tag else len(self._deliveries)
        taken = [delivery for delivery in self._deliveries[self._start : end] if not delivery.taken]
        for delivery in taken:
            delivery.taken = True
        self._shrink(len(taken))
        return taken

    def put_back(self, deliveries: list[Delivery]) -> None:
        """Undoes taking them."""
        self._deliveries = sorted(self.take_through(0) + deliveries, key=_tag_of)
        self._start, self.count = 0, len(self._deliveries)
        for delivery in self._deliveries:
            delivery.taken = False

    def most_overdue(self) -> Delivery | None:
        found = None
        due: i64 = NEVER
        for delivery in self._deliveries:
            if not delivery.taken and delivery.due < due:
                found, due = delivery, delivery.due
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
        if low == len(deliveries) or deliveries[low].tag != tag or deliveries[low].taken:
            raise PreconditionFailed(f"unknown delivery tag {int(tag) % (1 << 64)}")
        return low

    def _shrink(self, taken: i64) -> None:
        self.count -= taken
        deliveries = self._deliveries
        if not self.count:
            deliveries.clear()
            self._start = 0
        elif len(deliveries) > 2 * self.count + _SLACK:
            self._deliveries = [delivery for delivery in deliveries if not delivery.taken]
            self._start = 0
        else:
            while deliveries[self._start].taken:
                self._start += 1


def _tag_of(delivery: Delivery) -> int:
    return delivery.tag
