"""A running broker as operators see it: its catalog, vhosts and connections."""

import asyncio
import contextlib
import math
import socket
import time
from collections.abc import Callable, Iterable
from functools import partial
from itertools import batched
from typing import NamedTuple, Protocol

from leveret.access.access import KINDS as ACCESS_KINDS
from leveret.connections.connection import Connection
from leveret.connections.environment import Environment
from leveret.management.change_line import ChangeLine, Group, Plan
from leveret.management.entries import Entries
from leveret.management.pacing import in_slices, paced_list, paced_map
from leveret.management.peers import Peers
from leveret.management.sampling import Sampler, Usage
from leveret.management.vhost_config import VHOST, VHOST_KINDS, Configs
from leveret.management.vhosts import Vhosts
from leveret.storage.catalog import Change
from leveret.storage.data_folder import DataFolder
from leveret.storage.errors import StorageError
from leveret.storage.pager import Cache
from leveret.storage.ports import Workers
from leveret.wire.errors import InternalError

_RETIRED_JOURNAL = "retired_journal"  # of a deleted vhost, until its files are gone
_VHOSTS_STARTED_AT_ONCE = 64  # their disk jobs end together, and are handled in one go
_MAX_STRETCH = 128 << 20


class Resources(Protocol):
    """In bytes."""

    memory_used: int
    memory_limit: int
    disk_free: int
    disk_reserve: int


class Listener(NamedTuple):
    protocol: str  # by RabbitMQ's names: amqp, amqp/ssl, http, https, http/prometheus
    address: str
    port: int


class Node:
    """`entries` mirrors the catalog, by kind and key. All else follows from changes to it."""

    def __init__(
        self, environment: Environment, folder: DataFolder, workers: Workers, resources: Resources
    ) -> None:
        self.name = f"leveret@{socket.gethostname()}"
        self.environment = environment
        self.scheduler = environment.scheduler
        self.access = environment.access
        self.folder = folder
        self.resources = resources
        self.workers = workers
        self.started_at = time.time()
        self.recovered = False
        self.loop_lag = 0.0  # in seconds: how late the latest regular tick was
        self.certificate_expiry: Callable[[], float] = lambda: math.inf
        self.peers: Peers | None = None
        self.listeners: list[Listener] = []
        self.connections: dict[Connection, None] = {}
        cache = Cache(self.scheduler, max_stretch=min(resources.memory_limit // 8, _MAX_STRETCH))
        self.vhosts = Vhosts(environment.vhosts, environment.census, cache, workers)
        self.sampler = Sampler(self.vhosts, self.connections, environment.census, self.usage)
        self.entries = Entries()
        self.configs = Configs(self.entries, self.scheduler)
        self.backups = 0  # that are under way
        self.hashing = asyncio.Lock()  # a new password's hash takes a core and 16 MiB
        self.changing = asyncio.Lock()  # held while a change to the catalog is half done
        self._line = ChangeLine(self._carry_out)

    async def start(self) -> None:
        """Opens what the catalog lists."""
        async with self.changing:
            stored = self.folder.catalog.everything()
            await self.entries.apply(stored)
            await self._follow(stored)
        if self.vhosts.runners and not self.vhosts.all_running():
            raise StorageError("no vhost could be started")

    async def stop(self) -> None:
        reason = "broker forced connection closure with reason 'shutdown'"
        await self._line.drained()
        async with self.changing:
            await asyncio.gather(*(self.vhosts.stop(name, reason) for name in self.vhosts.runners))

    async def change(self, plan: Plan) -> None:
        """Stores changes, all or none, and puts them into effect.

        No related change comes between planning and storing, so the plan can check `entries`.
        A vhost's `journal` is filled in here. Deleting a vhost deletes its policies and limits.
        It goes ahead even if its caller is cancelled.
        """
        await self._line.join(plan)

    async def _carry_out(self, group: Group) -> None:
        async with self.changing:
            await self._follow(await self._store_plan(group))

    async def _store_plan(self, group: Group) -> list[Change]:
        try:
            if changes := await self._completed(group.plan()):
                await self._store(changes)
        except OSError:  # a full disk may still have room for one
            if group.narrow():
                return await self._store_plan(group)
            raise
        return changes

    async def _completed(self, planned: Iterable[Change]) -> list[Change]:
        changes = []
        for change in await paced_list(planned):
            changes += await self._with_journal(change) if change.kind == VHOST else [change]
        return changes

    async def _with_journal(self, change: Change) -> list[Change]:
        current = self.entries[VHOST].get(change.key)
        if change.value is not None:
            owner = current or {"journal": await self._create_journal()}
            return [change._replace(value={**change.value, "journal": owner["journal"]})]
        removals = self.entries.removals(VHOST_KINDS, *change.key)
        return [*removals, *self._retirement_of(current["journal"])] if current else []

    async def _create_journal(self) -> str:
        return await self.off_loop(self.folder.create_journal)

    def _retirement_of(self, journal_id: str) -> list[Change]:
        return [Change(_RETIRED_JOURNAL, (journal_id,), {})]

    async def _store(self, changes: list[Change]) -> None:
        await self.off_loop(partial(self.folder.change_catalog, changes))
        await self.entries.apply(changes)

    async def _follow(self, changes: list[Change]) -> None:
        access_changes = [change for change in changes if change.kind in ACCESS_KINDS]
        await paced_map(self.access.apply, access_changes)
        await paced_map(self.configs.prepare, changes)
        await self._follow_vhosts(dict.fromkeys(c.key[0] for c in changes if c.kind in VHOST_KINDS))
        if access_changes:
            await self._recheck_connections(access_changes)

    async def _follow_vhosts(self, names: Iterable[str]) -> None:
        for group in batched(names, _VHOSTS_STARTED_AT_ONCE, strict=False):
            async for some in in_slices(group):
                for name in some:
                    await self._follow_vhost(name)
            await self.vhosts.settled()
        await self.remove_retired_journals()

    async def remove_retired_journals(self) -> None:
        """Call it with `changing` held. They stay while a backup may be reading them."""
        for (journal,) in [] if self.backups else list(self.entries[_RETIRED_JOURNAL]):
            await self.off_loop(partial(self.folder.remove_journal, journal))
            await self._store([Change(_RETIRED_JOURNAL, (journal,), None)])

    async def _follow_vhost(self, name: str) -> None:
        entry = self.entries[VHOST].get((name,))
        if entry is None:
            await self.vhosts.stop(name, f"vhost '{name}' is deleted")
            return
        config = self.configs.of(name)
        if name in self.vhosts.runners:
            with contextlib.suppress(InternalError):  # it has gone down, and will start with it
                await self.vhosts.configure(name, config)
        else:
            self.vhosts.add(name, partial(self.folder.layout, entry["journal"]), config)

    async def _recheck_connections(self, changes: list[Change]) -> None:
        """A key has a user's name, and then a vhost's if the change holds only there."""
        census, affected = self.environment.census, set[Connection]()
        async for some in in_slices(changes):
            for change in some:
                affected.update(census.connections(*change.key[:2]))
        await paced_map(self.scheduler.turn, [each.recheck_access for each in affected])

    def usage(self) -> Usage:
        return Usage(self.resources.memory_used, self.resources.disk_free)

    def count_things(self) -> int:
        """All that takes memory for as long as it exists, apart from messages."""
        (_, channels), vhosts = self.environment.census.open_now(), self.vhosts.all_running()
        return (
            len(self.connections)
            + channels
            + self.entries.count()
            + sum(len(vhost.queues) + vhost.consumer_count for vhost in vhosts)
            + sum(1 + len(each.bindings) for vhost in vhosts for each in vhost.exchanges.values())
        )

    def owner_of(self, vhost: str) -> str | None:
        return self.name if self.peers is None else self.peers.owner_of(vhost)

    async def off_loop[T](self, job: Callable[[], T]) -> T:
        """Runs a blocking call on a disk thread."""
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self.workers.submit(job, done.set_result, done.set_exception)
        return await asyncio.shield(done)
