"""Takes memory back from clients that sit on it while others wait.

A half-sent message, an open transaction and unread output last as long as their client likes. A
transaction cannot even end while an alarm blocks its publisher, so that alarm would never lift.
Blocked publishers are not to blame for the frames that they have sent, and go last.
"""

import logging
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Final, NamedTuple

from leveret.connections.channel import Channel
from leveret.connections.claims import Claim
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
    shed: Callable[[], None]
    is_claim: bool = False
    is_idle: bool = False  # a claim whose client is being read
    is_blameless: bool = False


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
            stalled = [h for h in known if h.progress - earlier[h.owner] < _LEAST_PROGRESS]
            allowance = self._alarms.allowance
            if not self._shed([h for h in stalled if not h.is_blameless], allowance // 2):
                self._shed([h for h in stalled if h.is_blameless], allowance)

    def _shed(self, stalled: list[_Hoard], tolerated: int) -> bool:
        """The largest go first. What is too small to be the cause of an alarm is left alone."""
        excess, has_shed = sum(hoard.size for hoard in stalled) - tolerated, False
        for hoard in sorted(stalled, key=lambda hoard: -hoard.size):
            holds_alarm = self._alarms.memory and (excess > 0 or hoard.is_idle)
            if holds_alarm or (hoard.is_claim and self._claims.waiting):
                excess, has_shed = excess - hoard.size, True
                hoard.shed()
        return has_shed


def _hoards_of(connection: Connection) -> Iterator[_Hoard]:
    output, intake = connection.output, connection.intake
    if (client := connection.client) is None:
        return
    if unread := output.unread():
        drop = partial(_drop, connection, f"it has left {unread} bytes unread")
        yield _Hoard(unread, output, output.bytes_sent - unread, drop)
    if intake.waits_for_disk:
        return
    if waiting := connection.bytes_waiting():
        drop = partial(_drop, connection, f"{waiting} bytes from it have been kept waiting")
        yield _Hoard(waiting, intake, intake.bytes_received, drop, is_blameless=True)
    channels = list(connection.channels.values())
    claims = [channel.publisher.claim for channel in channels if channel.publisher.claim]
    # One claim that waits can keep the frames of the others from being read.
    waits_for_others = any(c.wanted for c in claims) and not client.claims.may_overflow(client)
    for channel in channels:
        claim = None if waits_for_others else channel.publisher.claim
        if hoard := _hoard_of(channel, claim):
            progress = hoard.progress + connection.reader.kept_for(channel.number)
            yield hoard._replace(progress=progress, is_idle=hoard.is_claim and not intake.paused)


def _hoard_of(channel: Channel, claim: Claim | None) -> _Hoard | None:
    publisher = channel.publisher
    claimed = claim.inside + claim.outside if claim else 0
    size = claimed + (publisher.transaction.size if publisher.transaction else 0)
    if not size:
        return None
    what = "a half-sent message" if claimed else "an open transaction"
    error = PreconditionFailed(
        f"the broker is short of memory, and {what} has held {size} bytes for {PATIENCE_SECONDS} s"
    )
    # A message that comes in one frame adds nothing to the intake, but it is progress.
    owner = (channel, channel.deliveries.traffic.published, claim, claim and claim.waits)
    return _Hoard(size, owner, publisher.intake, partial(channel.fail, error), claimed > 0)


def _drop(connection: Connection, reason: str) -> None:
    logger.warning(
        "Closing %s: the broker is short of memory, and %s for %d s",
        connection.endpoints.name(),
        reason,
        PATIENCE_SECONDS,
    )
    connection.drop()
