"""Takes memory back from clients that sit on it while others wait.

A half-sent message, an open transaction and unread output last as long as their client likes. A
transaction cannot even end while an alarm blocks its publisher, so that alarm would never lift.
"""

import logging
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Final, NamedTuple

from leveret.connections.connection import Connection
from leveret.connections.environment import Environment
from leveret.connections.heartbeat import TICKS_PER_SECOND
from leveret.wire.errors import PreconditionFailed

logger: Final = logging.getLogger(__name__)

PATIENCE_SECONDS: Final = 10
_LEAST_PROGRESS: Final = 16 * 1024  # in that time


class _Hoard(NamedTuple):
    size: int
    owner: object
    progress: int  # bytes that its client has moved so far
    is_claim: bool
    shed: Callable[[], None]


class Shedder:
    def __init__(self, environment: Environment) -> None:
        self._alarms = environment.alarms
        self._claims = environment.claims
        self._progress: dict[object, int] = {}
        self._ticks_left = 0

    def tick(self, connections: Iterable[Connection]) -> None:
        """Call it TICKS_PER_SECOND times a second."""
        self._ticks_left -= 1
        if not self._alarms.memory and not self._claims.waiting:
            self._progress, self._ticks_left = {}, 0
        elif self._ticks_left <= 0:
            self._ticks_left = PATIENCE_SECONDS * TICKS_PER_SECOND
            hoards = [hoard for each in connections for hoard in _hoards_of(each)]
            earlier, self._progress = self._progress, {h.owner: h.progress for h in hoards}
            known = [hoard for hoard in hoards if hoard.owner in earlier]
            self._shed([h for h in known if h.progress - earlier[h.owner] < _LEAST_PROGRESS])

    def _shed(self, stalled: list[_Hoard]) -> None:
        """The largest go first. What is too small to be the cause of an alarm is left alone."""
        excess = sum(hoard.size for hoard in stalled) - self._alarms.allowance // 2
        for hoard in sorted(stalled, key=lambda hoard: -hoard.size):
            if (self._alarms.memory and excess > 0) or (hoard.is_claim and self._claims.waiting):
                excess -= hoard.size
                hoard.shed()


def _hoards_of(connection: Connection) -> Iterator[_Hoard]:
    output, client = connection.output, connection.client
    if client is None:
        return
    if unread := output.unread():
        drop = partial(_drop, connection, unread)
        yield _Hoard(unread, output, output.bytes_sent - unread, False, drop)
    if connection.intake.waits_for_disk:
        return
    for channel in connection.channels.values():
        publisher = channel.publisher
        claimed = publisher.claimed()
        size = claimed + (publisher.transaction.size if publisher.transaction else 0)
        if size:
            what = "a half-sent message" if claimed else "an open transaction"
            error = PreconditionFailed(
                f"the broker is short of memory, and {what} has held {size} bytes "
                f"for {PATIENCE_SECONDS} s"
            )
            # A message that comes in one frame adds nothing to the intake, but it is progress.
            owner = (channel, channel.deliveries.traffic.published, claimed)
            yield _Hoard(size, owner, publisher.intake, claimed > 0, partial(channel.fail, error))


def _drop(connection: Connection, unread: int) -> None:
    logger.warning(
        "Closing %s: the broker is short of memory, and it has left %d bytes unread for %d s",
        connection.endpoints.name(),
        unread,
        PATIENCE_SECONDS,
    )
    connection.drop()
