from typing import Final, final

from leveret.connections.deliveries import Deliveries
from leveret.connections.transaction import Transaction
from leveret.connections.unacked import Delivery, without_holes
from leveret.scheduling import Task

_GROUP_BITS: Final = 10
_GROUP_WORK: Final = 512  # putting one back rewrites the runs of unacked deliveries around it


@final
class Rollback:
    """Empties a transaction, and makes the deliveries that it was to settle unacked again.

    Acks come in any order. They are first grouped by tag, so that each run is rewritten once.
    """

    def __init__(self, transaction: Transaction, deliveries: Deliveries) -> None:
        self._settlements = transaction.settlements
        self._deliveries = deliveries
        self._groups: dict[int, list[Delivery]] = {}
        transaction.restart()

    def advance(self, waiter: Task) -> bool:
        """Whether it is complete. If not, the waiter runs in a later turn."""
        scheduler = self._deliveries.client.scheduler
        while self._settlements or self._groups:
            if scheduler.budget <= 0:
                scheduler.later(waiter)
                return False
            if self._settlements:
                batch = without_holes(self._settlements.pop()[0])
                for delivery in batch:
                    self._groups.setdefault(delivery.tag >> _GROUP_BITS, []).append(delivery)
                scheduler.spend(1 + len(batch))
            else:
                self._deliveries.put_back(self._groups.popitem()[1])
                scheduler.spend(_GROUP_WORK)
        return True
