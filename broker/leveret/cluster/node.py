"""A node whose catalog and journals are in PostgreSQL, and which runs only the vhosts it owns."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Iterable

from leveret.cluster.catalog import SharedCatalog
from leveret.cluster.database import Database
from leveret.cluster.lease import Address, Lease
from leveret.cluster.membership import Membership
from leveret.cluster.ownership import Ownership
from leveret.connections.environment import Environment
from leveret.management.change_line import Group, Plan
from leveret.management.node import Node, Resources
from leveret.management.peers import Elsewhere
from leveret.management.vhost_config import VHOST
from leveret.storage.catalog import Change
from leveret.storage.data_folder import DataFolder
from leveret.storage.errors import StorageError
from leveret.storage.ports import Workers
from leveret.wire.errors import InternalError, NotFound

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_CHECKS = 1
_SECONDS_BETWEEN_SWEEPS = 60  # they finish what a node left when it died


class ClusterNode(Node):
    def __init__(
        self,
        environment: Environment,
        folder: DataFolder,
        workers: Workers,
        resources: Resources,
        database: Database,
        address: Address,
    ) -> None:
        super().__init__(environment, folder, workers, resources)
        self.name = address.name
        self.database = database
        self.membership = Membership(database, address, lambda: self.ownership.abandon_all())
        self.ownership: Ownership = Ownership(self, database, self.membership, self._is_current)
        self.vhosts.absence_of = self._absence_of
        self.vhosts.on_change = self.membership.announce
        self._catalog = SharedCatalog(database, self.entries)
        self._read_under: Lease | None = None
        self._is_mirroring = False
        self._routines: list[asyncio.Task[None]] = []

    def _absence_of(self, name: str) -> Exception:
        return Elsewhere(name) if (name,) in self.entries[VHOST] else NotFound(f"no vhost '{name}'")

    async def start(self) -> None:
        await self.membership.join()
        routines = [self.membership.keep_lease, self.membership.keep_looking]
        routines += [self._keep_following, self._keep_sweeping]
        self._routines = [asyncio.create_task(_persist(routine)) for routine in routines]
        await self.catch_up()

    async def stop(self) -> None:
        """Keeps the lease until its vhosts have stopped cleanly."""
        await self.ownership.stop_all()
        for routine in self._routines:
            routine.cancel()
        await self.membership.leave()

    async def catch_up(self) -> None:
        """With the database, as it is now."""
        await self.membership.look()
        await self._follow_survey()
        async with self.changing:  # another task may still be putting the news into effect
            pass

    def _is_current(self) -> bool:
        """Whether it has the catalog that the survey saw, or a later one."""
        lease, survey = self.membership.lease, self.membership.survey
        has_read = self._read_under is lease and self._catalog.version >= survey.catalog_version
        return has_read and not self._is_mirroring

    async def _take_in(self, changes: list[Change]) -> None:
        self._is_mirroring = True
        try:
            await self.entries.apply(changes)
        finally:
            self._is_mirroring = False
        await self._follow(changes)

    async def _keep_following(self) -> None:
        while True:
            changed = self.membership.changed
            with contextlib.suppress(StorageError):  # renewing the lease reports it
                await self._follow_survey()
            await self.membership.wait_for(changed, _SECONDS_BETWEEN_CHECKS)

    async def _keep_sweeping(self) -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_SWEEPS)
            await self._sweep()

    async def _sweep(self) -> None:
        with contextlib.suppress(StorageError):  # the next one goes on from there
            await self._catalog.sweep()

    async def _follow_survey(self) -> None:
        self.ownership.reconcile()
        differs = self.membership.survey.catalog_version != self._catalog.version
        if self.membership.is_member and (differs or not self._is_current()):
            await self._line.join(list)  # even an empty change begins by reading the news

    async def _carry_out(self, group: Group) -> None:
        async with self.changing:
            while True:
                lease = self.membership.lease
                news = await self._catalog.news(whole=self._read_under is not lease)
                self._read_under = lease
                await self._take_in(news)
                changes = await self._completed(group.plan())
                if not changes or await self._catalog.apply(changes):
                    break
                group.narrow()  # or other nodes could get there first every time
            await self._take_in(changes)

    async def change(self, plan: Plan) -> None:
        try:
            await asyncio.shield(self._change_everywhere(plan))
        except StorageError as error:
            raise InternalError(str(error)) from None

    async def _change_everywhere(self, plan: Plan) -> None:
        changes = await self._line.join(plan)
        if changes and self.peers is not None:
            await self.peers.spread_news()
        if any(change.kind == VHOST and change.value is None for change in changes):
            await self._sweep()

    async def _create_journal(self) -> str:
        return await self._catalog.create_journal()

    def _retirement_of(self, journal_id: str) -> list[Change]:
        return []

    async def _follow_vhosts(self, names: Iterable[str]) -> None:
        self.ownership.reconcile()
        for name in names:
            await self.ownership.configure(name)


async def _persist(routine: Callable[[], Awaitable[None]]) -> None:
    """A node that stopped following its cluster would keep vhosts that it never serves."""
    while True:
        try:
            await routine()
        except Exception:
            logger.exception("Internal error")
            await asyncio.sleep(_SECONDS_BETWEEN_CHECKS)
