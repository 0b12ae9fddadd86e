"""Hands a message to its queues, over several turns if they are many."""

from typing import Final, cast, final

from mypy_extensions import i64

from leveret.queues.queue import Queue
from leveret.routing.bindings import Destinations
from leveret.scheduling import TURN_BUDGET
from leveret.storage.message import Message
from leveret.wire.properties import Properties

QUEUES_PER_TURN: Final = 512  # each may mean a write to a consumer's socket
_WORK_PER_QUEUE: Final = TURN_BUDGET // QUEUES_PER_TURN


def hand_to(queues: Destinations, message: Message, properties: Properties) -> bool:
    accepted = True
    for queue in queues:
        if not cast(Queue, queue).enqueue(message, properties):
            accepted = False
    return accepted


def is_wide(queues: Destinations, message: Message) -> bool:
    """Whether it takes a Spread."""
    return len(queues) > 1 and len(queues) * _work_for_a_queue(message) > TURN_BUDGET


def _work_for_a_queue(message: Message) -> i64:
    return _WORK_PER_QUEUE + message.sending_work()


@final
class Spread:
    """Hands a message to more queues than one turn has time for."""

    def __init__(self, queues: Destinations, message: Message, properties: Properties) -> None:
        self.message = message
        self.accepted = True
        self._queues = queues
        self._properties = properties
        self._served: i64 = 0

    def step(self) -> bool:
        """Does a turn's worth, and spends it. True once every queue has had it."""
        work = _work_for_a_queue(self.message)
        some = self._queues[self._served : self._served + TURN_BUDGET // work]
        self._served += len(some)
        self.accepted = hand_to(some, self.message, self._properties) and self.accepted
        if some:
            cast(Queue, some[0]).scheduler.spend(len(some) * work)
        return self._served == len(self._queues)
