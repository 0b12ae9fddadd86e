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
            self._ring(consumer.priority).add_last(consumer)

    def remove(self, consumer: Consumer) -> None:
        if consumer.after is not None:
            self._ring(consumer.priority).remove(consumer)
        self._rings = [ring for ring in self._rings if ring.current is not None]

    def next(self, take_turn: bool) -> Consumer | None:
        for ring in self._rings:
            while (consumer := ring.current) is not None:
                if consumer.has_credit():
                    if take_turn:
                        ring.current = consumer.after
                    return consumer
                ring.remove(consumer)
        return None

    def _ring(self, priority: int) -> Ring:
        index = 0
        while index < len(self._rings) and self._rings[index].priority > priority:
            index += 1
        if index == len(self._rings) or self._rings[index].priority != priority:
            self._rings.insert(index, Ring(priority))
        return self._rings[index]
