"""Keeps a node in its cluster, and its picture of who owns what up to date."""

import asyncio
import contextlib
import logging
import os
from collections.abc import Callable, Iterator

import msgspec
from msgspec import Struct

from leveret.cluster.database import UPKEEP, Database
from leveret.cluster.lease import SECONDS, Address, Lease
from leveret.storage.errors import StorageError

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_RENEWALS = 0.4
_SECONDS_BETWEEN_SURVEYS = 0.2
_SECONDS_TO_SURVEY = 2


class Survey(Struct):
    """Members are named by the ids of their leases, and vhosts by those of their journals."""

    catalog_version: int = 0
    members: dict[str, Address] = {}
    owners: dict[str, str] = {}
    moves: dict[str, str] = {}


class Membership:
    """`on_lapse` is called as soon as the lease is seen to have run out, perhaps inside a turn."""

    def __init__(self, database: Database, address: Address, on_lapse: Callable[[], None]) -> None:
        self.address = address
        self._process_id = os.urandom(8).hex()
        self.lease = Lease(database, self._process_id)
        self.survey = Survey()
        self.is_member = False
        self._database = database
        self._on_lapse = on_lapse
        self.changed = asyncio.Event()  # set, and replaced, at each change
        self._on_departure: dict[object, tuple[str, Callable[[], None]]] = {}
        self._surveying = asyncio.Lock()
        self._problem = ""

    def owns(self, journal_id: str) -> bool:
        return self.survey.owners.get(journal_id) == self.lease.member_id

    def check_lease(self) -> None:
        if self.is_member and not self.lease.is_held():
            self.is_member = False
            logger.error("This node has lost its lease, and stops serving until it has a new one")
            self._database.start_afresh()
            self._on_lapse()
            self._adopt(Survey())

    async def join(self) -> None:
        lease = Lease(self._database, self._process_id)
        await lease.take(self.address)
        self.lease, self.is_member = lease, True
        await self.look()

    async def keep_lease(self) -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_RENEWALS)
            self.check_lease()
            try:
                if self.is_member:
                    await self.lease.renew()
                else:
                    await self.join()
                    logger.info("This node has joined the cluster again")
                self._problem = ""
            except StorageError as error:
                if str(error) != self._problem:
                    self._problem = str(error)
                    logger.error("%s", error)

    async def keep_looking(self) -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_SURVEYS)
            with contextlib.suppress(StorageError):  # renewing the lease reports it
                await self.look()

    async def look(self) -> None:
        async with self._surveying:
            self.check_lease()
            lease = self.lease
            if not self.is_member:
                return
            text = await self._database.value(
                "SELECT leveret.survey()", seconds=_SECONDS_TO_SURVEY, use=UPKEEP
            )
            survey = msgspec.json.decode(text, type=Survey)
            if lease.member_id not in survey.members:
                lease.give_up()
            self.check_lease()
            if lease.is_held():
                self._adopt(survey)

    def _adopt(self, survey: Survey) -> None:
        if survey != self.survey:
            for member in survey.members.keys() - self.survey.members.keys():
                if member != self.lease.member_id and survey.members[member] == self.address:
                    # If it is this node before a restart, its lease will have ended by then.
                    asyncio.get_running_loop().call_later(2 * SECONDS, self._report_twin, member)
            self.survey = survey
            for key, (member, react) in list(self._on_departure.items()):
                if member not in survey.members:
                    del self._on_departure[key]
                    asyncio.get_running_loop().call_soon(react)
            self.announce()

    def _report_twin(self, member: str) -> None:
        if member in self.survey.members:
            logger.error(
                "Another node is also %s, so the two cannot reach each other. "
                "Give each an address of its own, with --host or --advertise",
                self.address.name,
            )

    @contextlib.contextmanager
    def while_member(self, member: str, react: Callable[[], None]) -> Iterator[None]:
        """Calls `react` if, within the block, that node or this one leaves the cluster."""
        key = object()
        self._on_departure[key] = member, react
        try:
            yield
        finally:
            self._on_departure.pop(key, None)

    def announce(self) -> None:
        changed, self.changed = self.changed, asyncio.Event()
        changed.set()

    async def wait_for(self, changed: asyncio.Event, seconds: float) -> None:
        """Returns after that long in any case."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await changed.wait()

    async def leave(self) -> None:
        was_member, self.is_member = self.is_member, False
        self.lease.give_up()
        if was_member:
            with contextlib.suppress(StorageError):  # then it runs out by itself
                await self.lease.leave()
