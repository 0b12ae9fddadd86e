"""Whose turn it is."""

from typing import final

from leveret.queues.consumer import Consumer


@final
class Ring:
    """Consumers of one priority, linked in a circle."""

    def __init__(self, priority: int) -> None:
        self.priority = priority
        self.current: Consumer | None = None

    def add_last(self, consumer: Consumer) -> None:
        first = self.current
        if first is None:
            self.current = consumer.before = consumer.after = consumer
            return
        last = first.before
        assert last is not None
        consumer.before, consumer.after = last, first
        last.after = first.before = consumer

    def remove(self, consumer: Consumer) -> None:
        before, after = consumer.before, consumer.after
        assert before is not None
        assert after is not None
        before.after, after.before = after, before
        if self.current is consumer:
            self.current = None if after is consumer else after
        consumer.before = consumer.after = None


@final
class Rotation:
    """Higher priorities first, and in turn within one.

    A consumer that is found without credit leaves until it is added again, so a queue with
    thousands of busy consumers finds a free one at once.
    """

    def __init__(self) -> None:
        self._rings: list[Ring] = []

    def add(self, consumer: Consumer) -> None:
        if consumer.after is None:
            index = self._index_of(consumer.priority)
            self._rings[index].add_last(consumer)

    def remove(self, consumer: Consumer) -> None:
        index = self._index_of(consumer.priority)
        if consumer.after is not None:
            self._rings[index].remove(consumer)
        if self._rings[index].current is None:
            del self._rings[index]

    def next(self, take_turn: bool) -> Consumer | None:
        for ring in self._rings:
            while (consumer := ring.current) is not None:
                if consumer.has_credit():
                    if take_turn:
                        ring.current = consumer.after
                    return consumer
                ring.remove(consumer)
        return None

    def _index_of(self, priority: int) -> int:
        """Adds a ring for it if there is none."""
        low, high = 0, len(self._rings)
        while low < high:
            middle = (low + high) >> 1
            if self._rings[middle].priority > priority:
                low = middle + 1
            else:
                high = middle
        if low == len(self._rings) or self._rings[low].priority != priority:
            self._rings.insert(low, Ring(priority))
        return low
