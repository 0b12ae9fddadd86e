"""What a channel has done since its last commit, and the commit that puts it into effect."""

from collections.abc import Callable
from typing import Final, NamedTuple, cast, final

from mypy_extensions import i64

from leveret.connections.unacked import Batches, Delivery, without_holes
from leveret.queues.queue import Queue
from leveret.routing.bindings import Destinations
from leveret.scheduling import TURN_BUDGET, Task
from leveret.storage.journal import Journal
from leveret.storage.message import Message
from leveret.vhost.spread import Spread, is_wide
from leveret.wire.errors import PreconditionFailed
from leveret.wire.properties import Properties

_OVERHEAD: Final = 320  # the memory that a waiting message takes beyond its bytes
_BYTES_PER_DESTINATION: Final = 8
_SHORT_BATCH: Final = 256


class Publication(NamedTuple):
    queues: Destinations
    message: Message
    properties: Properties
    mandatory: bool


def _work_of(publication: Publication) -> i64:
    if is_wide(publication.queues, publication.message):
        return TURN_BUDGET + len(publication.queues)
    return 1 + len(publication.queues) + (publication.message.body_size >> 12)


@final
class Transaction:
    def __init__(self, max_size: i64) -> None:
        self.publications: list[Publication] = []
        self.settlements: list[tuple[list[Delivery], int]] = []  # batches, with outcomes
        self._routes: list[Destinations] = []  # of the publications, without repeats in a row
        self.settled: i64 = 0
        self.publishing_work: i64 = 0
        self._max_size = max_size
        self.size: i64 = 0

    def publish(self, publication: Publication) -> None:
        self.size += publication.message.size() + _OVERHEAD
        if not self._routes or self._routes[-1] is not publication.queues:
            self._routes.append(publication.queues)
            self.size += _BYTES_PER_DESTINATION * len(publication.queues)
        if self.size > self._max_size:
            raise PreconditionFailed(
                f"transaction is larger than configured max size {self._max_size}; commit sooner"
            )
        self.publications.append(publication)
        self.publishing_work += _work_of(publication)

    def check_queues(self) -> None:
        """A commit must not vouch for a message whose queues have all gone since it was routed.

        Those that are meant to go with a client are excused, or any subscriber could fail it.
        """
        for route in self._routes:
            queues = cast(list[Queue], route)
            if all(queue.deleted for queue in queues):
                for gone in queues:
                    if gone.owner is None and not gone.spec.auto_delete:
                        raise PreconditionFailed(
                            f"{gone.describe()} was deleted during the transaction, "
                            "so nothing is committed"
                        )

    def settle(self, batches: Batches, count: i64, outcome: i64) -> None:
        for batch in batches:
            if self._has_room(outcome):
                self.settlements[-1][0].extend(batch)
            else:
                self.settlements.append((batch, outcome))
        self.settled += count

    def _has_room(self, outcome: i64) -> bool:
        """Whether the last batch has. A list for each single ack would keep the collector busy."""
        if not self.settlements:
            return False
        batch, its_outcome = self.settlements[-1]
        return its_outcome == outcome and len(batch) < _SHORT_BATCH

    def restart(self) -> None:
        self.publications, self.settlements, self._routes = [], [], []
        self.size = self.settled = self.publishing_work = 0


@final
class Commit:
    """Takes over a transaction's contents. All of them land in one batch of the journal.

    A large one takes several turns, and holds that batch open meanwhile.
    """

    def __init__(
        self,
        transaction: Transaction,
        journal: Journal,
        send: Callable[[Destinations, Message, Properties, bool], bool],
        spread: Callable[[Destinations, Message, Properties], Spread],
    ) -> None:
        self.accepted = True  # no queue has refused a message
        self._settlements = transaction.settlements  # both are last first
        self._publications = transaction.publications
        self._settlements.reverse()
        self._publications.reverse()
        self._in_slices = transaction.settled + transaction.publishing_work > TURN_BUDGET
        self._holding = False
        self._journal = journal
        self._changes_before = journal.changes
        self._send = send
        self._spread = spread
        self._spreading: Spread | None = None
        transaction.restart()

    def advance(self, waiter: Task) -> bool:
        """Whether it is complete. If not, the waiter runs when it can go on."""
        if self._in_slices and not self._holding:
            if not self._journal.hold(waiter):
                return False
            self._holding = True
        scheduler = self._journal.io.scheduler
        while self._settlements or self._publications or self._spreading is not None:
            if not scheduler.spend(self._step()) and self._in_slices:
                scheduler.later(waiter)
                return False
        if self._holding:
            self._journal.release()
        return True

    def _step(self) -> i64:
        """Returns the work that it took."""
        if self._settlements:
            batch, outcome = self._settlements.pop()
            for delivery in without_holes(batch):
                delivery.recipient.settle(delivery.page, delivery.slot, outcome)
            return len(batch)
        if self._spreading is not None:
            if self._spreading.step():
                self.accepted = self._spreading.accepted and self.accepted
                self._spreading = None
            return 1
        publication, send, spread = self._publications.pop(), self._send, self._spread
        queues, message, properties, mandatory = publication
        if is_wide(queues, message):
            self._spreading = spread(queues, message, properties)
            return 1
        self.accepted = send(queues, message, properties, mandatory) and self.accepted
        return _work_of(publication)

    def position(self) -> int:
        """What the journal must have stored before the client is told."""
        return self._journal.last_change if self._journal.changes != self._changes_before else -1
