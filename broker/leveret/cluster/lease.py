"""A node's membership. The database ends it after three seconds; the node gives it up sooner."""

import os
import time
from typing import Any

from msgspec import Struct

from leveret.addresses import authority
from leveret.cluster.database import UPKEEP, Database

SECONDS = 3.0
_SECONDS_TRUSTED = 2.5  # from before the request was sent, so this clock always runs out first
_SECONDS_TO_RENEW = 2
_TERM = f"interval '{SECONDS} seconds'"
# A backend that waits for a standby does not notice that its client has gone.
_END_EARLIER_CALLS = """
    SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE usename = current_user
        AND starts_with(application_name, 'leveret ' || $1)
        AND application_name <> current_setting('application_name')
"""


class Address(Struct, frozen=True):
    """Where peers reach a node."""

    host: str
    port: int
    tls: bool

    @property
    def name(self) -> str:
        return f"leveret@{authority(self.host, self.port)}"


class Lease:
    """Once it has lapsed it stays so. The node then joins again, under another id."""

    def __init__(self, database: Database, process_id: str) -> None:
        self.member_id = f"{process_id}-{os.urandom(4).hex()}"
        self._process_id = process_id
        self._database = database
        self._deadline = 0.0

    def is_held(self) -> bool:
        return time.monotonic() < self._deadline

    async def take(self, address: Address) -> None:
        self._database.start_afresh(self.member_id)
        # This finds the primary too, which is not to use the lease up.
        await self._ask(_END_EARLIER_CALLS, self._process_id)
        asked = time.monotonic()
        take = f"SELECT leveret.take_lease($1, $2, $3, $4, {_TERM})"
        await self._ask(take, self.member_id, address.host, address.port, address.tls)
        self._deadline = asked + _SECONDS_TRUSTED

    async def renew(self) -> None:
        asked = time.monotonic()
        renew = f"UPDATE leveret.nodes SET lease_until = clock_timestamp() + {_TERM} WHERE id = $1"
        renewed = await self._ask(f"{renew} RETURNING true", self.member_id)
        self._deadline = asked + _SECONDS_TRUSTED if renewed and self.is_held() else 0

    def give_up(self) -> None:
        self._deadline = 0

    async def leave(self) -> None:
        """Lets other nodes have its vhosts without waiting for it to run out."""
        self.give_up()
        await self._ask("DELETE FROM leveret.nodes WHERE id = $1", self.member_id)

    async def _ask(self, query: str, *values: object) -> Any:
        return await self._database.value(query, *values, seconds=_SECONDS_TO_RENEW, use=UPKEEP)
