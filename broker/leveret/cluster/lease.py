"""A node's membership. The database ends it after three seconds; the node gives it up sooner."""

import os
import time

from msgspec import Struct

from leveret.cluster.database import Database

SECONDS = 3.0
_SECONDS_TRUSTED = 2.5  # from before the request was sent, so this clock always runs out first
_SECONDS_TO_RENEW = 2
_UNTIL = f"clock_timestamp() + interval '{SECONDS} seconds'"


class Address(Struct, frozen=True):
    """Where peers reach a node."""

    host: str
    port: int
    tls: bool

    @property
    def name(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"leveret@{host}:{self.port}"


class Lease:
    """Once it has lapsed it stays so. The node then joins again, under another id."""

    def __init__(self, database: Database) -> None:
        self.member_id = os.urandom(8).hex()
        self._database = database
        self._deadline = 0.0

    def is_held(self) -> bool:
        return time.monotonic() < self._deadline

    async def take(self, address: Address) -> None:
        self._database.start_afresh(self.member_id)
        join = f"INSERT INTO leveret.nodes VALUES ($1, $2, $3, $4, {_UNTIL})"
        await self._database.value("SELECT 1")  # finding the primary is not to use the lease up
        asked = time.monotonic()
        where = address.host, address.port, address.tls
        await self._database.value(join, self.member_id, *where, seconds=_SECONDS_TO_RENEW)
        self._deadline = asked + _SECONDS_TRUSTED

    async def renew(self) -> None:
        asked = time.monotonic()
        renew = f"UPDATE leveret.nodes SET lease_until = {_UNTIL} WHERE id = $1 RETURNING true"
        renewed = await self._database.value(renew, self.member_id, seconds=_SECONDS_TO_RENEW)
        self._deadline = asked + _SECONDS_TRUSTED if renewed and self.is_held() else 0

    def give_up(self) -> None:
        self._deadline = 0

    async def leave(self) -> None:
        """Lets other nodes have its vhosts without waiting for it to run out."""
        self.give_up()
        leave = "DELETE FROM leveret.nodes WHERE id = $1"
        await self._database.value(leave, self.member_id, seconds=_SECONDS_TO_RENEW)
