"""Which of a channel's publishes the broker has answered. Answers may come in any order."""

from typing import final

from mypy_extensions import i64

from leveret.client.errors import ClientError


@final
class Confirms:
    def __init__(self) -> None:
        self.published: i64 = 0  # also the tag of the latest publish
        self.refused: set[int] = set()
        self._floor: i64 = 0  # every tag up to this one is answered
        self._above: set[int] = set()

    def waiting(self) -> i64:
        return self.published - self._floor - len(self._above)

    def answer(self, tag: i64, multiple: bool, accepted: bool) -> None:
        if tag > self.published:
            raise ClientError("the broker confirmed a message that was never published")
        if multiple and tag == 0:
            tag = self.published
        if tag <= self._floor:
            return
        if not accepted:
            first = self._floor + 1 if multiple else tag
            self.refused.update(set(range(first, tag + 1)) - self._above)
        if multiple or tag == self._floor + 1:
            if multiple and self._above:
                self._above.difference_update(range(self._floor + 1, tag + 1))
            self._floor = tag
        else:
            self._above.add(tag)
        while self._above and self._floor + 1 in self._above:
            self._floor += 1
            self._above.remove(self._floor)
