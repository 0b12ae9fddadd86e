from typing import Final, NamedTuple, final

from mypy_extensions import i64

from leveret.connections.unacked import Delivery
from leveret.routing.bindings import Destinations
from leveret.storage.message import Message
from leveret.wire.errors import PreconditionFailed
from leveret.wire.properties import Properties

_OVERHEAD: Final = 320  # the memory that a waiting message takes beyond its bytes


class Publication(NamedTuple):
    queues: Destinations
    message: Message
    properties: Properties
    mandatory: bool


@final
class Transaction:
    """What a channel has done since its last commit or rollback."""

    def __init__(self, max_size: i64) -> None:
        self.publications: list[Publication] = []
        self.settlements: list[tuple[Delivery, int]] = []
        self._max_size = max_size
        self._size: i64 = 0

    def publish(self, publication: Publication) -> None:
        self._size += publication.message.size() + _OVERHEAD
        if self._size > self._max_size:
            raise PreconditionFailed(
                f"transaction is larger than configured max size {self._max_size}; commit sooner"
            )
        self.publications.append(publication)

    def clear(self) -> list[Delivery]:
        """Returns the deliveries that were to be settled."""
        deliveries = [delivery for delivery, _ in self.settlements]
        self.publications, self.settlements, self._size = [], [], 0
        return deliveries
