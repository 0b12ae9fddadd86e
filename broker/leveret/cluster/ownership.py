"""Starts and stops vhosts, so that a node runs just those that the database gives it."""

import asyncio
import contextlib
import logging
import os
import shutil
import time
from collections import Counter
from collections.abc import Callable, Coroutine
from functools import partial
from threading import Event
from typing import NamedTuple

from leveret.cluster.database import Database
from leveret.cluster.journal import shared_layout
from leveret.cluster.membership import Membership
from leveret.management.node import Node
from leveret.management.peers import Elsewhere
from leveret.management.vhost_config import PENDING_IMPORT, VHOST
from leveret.storage.catalog import Key
from leveret.storage.disk import DiskFolder
from leveret.storage.errors import Damage, StorageError
from leveret.wire.errors import AmqpError, ConnectionForced
lazy from leveret.management.definitions.importing import finish_import

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_REMEDIES = 10  # for a failing cache
_MOST_STARTING = 8  # each has a thread, and segments in memory
_LEASE_LOST = "this node has lost touch with the cluster's database"
MOVE = "UPDATE leveret.journals SET wanted_by = nullif($2, owner) WHERE id = $1"
_RELEASE = (
    "UPDATE leveret.journals SET owner = NULL WHERE id = $1 AND owner = $2 AND wanted_by <> owner"
)


class Claim(NamedTuple):
    journal_id: str
    member_id: str
    since: float
    given_up: Event


class Ownership:
    def __init__(
        self,
        node: Node,
        database: Database,
        membership: Membership,
        has_current_catalog: Callable[[], bool],
    ) -> None:
        self._node = node
        self._has_current_catalog = has_current_catalog
        self._database = database
        self._membership = membership
        self._caches = node.folder.path / "cache"
        self._claims: dict[str, Claim] = {}
        self._errands: dict[tuple[str, ...], asyncio.Task[None]] = {}
        self._stopping = False

    def journal_of(self, vhost: str) -> str:
        return str(self._node.entries[VHOST].get((vhost,), {}).get("journal", ""))

    def serves(self, name: str) -> bool:
        runner = self._node.vhosts.runners.get(name)
        is_up = runner is not None and runner.vhost is not None and not runner.vhost.stopping
        return is_up and self._reason_to_stop(name) is None

    def has_failed(self, name: str) -> bool:
        runner = self._node.vhosts.runners.get(name)
        return runner is not None and runner.problem is not None

    def reconcile(self) -> None:
        for name in self._claims:
            if reason := self._reason_to_stop(name):
                self._start_errand(("stop", name), partial(self._stop, name, reason))
            elif isinstance(self._lasting_problem(name), OSError) and (heir := self._heir()):
                self._start_errand(("hand on", name), partial(self._hand_on, name, heir))
        # A policy that has since been removed could expire or drop a vhost's messages.
        if self._stopping or not self._membership.is_member or not self._has_current_catalog():
            return
        starting = sum(not (r.vhost or r.problem) for r in self._node.vhosts.runners.values())
        for (name,), entry in self._node.entries[VHOST].items():
            if name not in self._claims and self._membership.owns(entry["journal"]):
                if entry["journal"] in self._membership.survey.moves:
                    self._start_errand(("release", name), partial(self._release, entry["journal"]))
                elif starting < _MOST_STARTING and ("release", name) not in self._errands:
                    self._take(name, entry["journal"])
                    starting += 1
        if any(map(self._can_finish, self._node.entries[PENDING_IMPORT])):
            self._start_errand(("import",), self._finish_imports)
        with contextlib.suppress(OSError):  # the vhosts report a failing disk
            self._discard_caches()

    def _reason_to_stop(self, name: str) -> str | None:
        claim, membership = self._claims[name], self._membership
        if self._stopping:
            return "broker forced connection closure with reason 'shutdown'"
        if claim.journal_id != self.journal_of(name):
            return f"vhost '{name}' is deleted"
        if claim.member_id != membership.lease.member_id or not membership.is_member:
            return _LEASE_LOST
        if not membership.owns(claim.journal_id):
            return f"vhost '{name}' is deleted"  # nothing else takes it from a live node
        if claim.journal_id in membership.survey.moves:
            return f"vhost '{name}' is moving to another node"
        if isinstance(self._lasting_problem(name), Damage):
            return "its cached journal is damaged"
        return None

    def _lasting_problem(self, name: str) -> Exception | None:
        runner = self._node.vhosts.runners.get(name)
        is_due = time.monotonic() > self._claims[name].since + _SECONDS_BETWEEN_REMEDIES
        return runner.problem if runner is not None and is_due else None

    def _heir(self) -> str | None:
        """The other node that owns the fewest."""
        survey = self._membership.survey
        others = survey.members.keys() - {self._membership.lease.member_id}
        return min(others, key=Counter(survey.owners.values()).__getitem__, default=None)

    async def _hand_on(self, name: str, heir: str) -> None:
        logger.warning("This node's disk is failing vhost %r, so another node gets it", name)
        await self._database.value(MOVE, self.journal_of(name), heir)
        await self._membership.look()

    def _take(self, name: str, journal_id: str) -> None:
        node, lease, given_up = self._node, self._membership.lease, Event()
        logger.info("Taking vhost %r", name)
        self._claims[name] = Claim(journal_id, lease.member_id, time.monotonic(), given_up)
        # Not synced, since no epoch trusts what an earlier one left.
        cache = DiskFolder(self._caches / journal_id, synced=False, ballast=node.folder.ballast)
        size = node.folder.segment_size
        layout = partial(shared_layout, self._database, lease, journal_id, cache, size, given_up)
        node.vhosts.add(name, layout, node.configs.of(name))

    async def configure(self, name: str) -> None:
        node = self._node
        if name in self._claims and self._reason_to_stop(name) is None:
            with contextlib.suppress(AmqpError, Elsewhere):  # it starts again with the new settings
                await node.vhosts.configure(name, node.configs.of(name))

    async def _stop(self, name: str, reason: str) -> None:
        logger.info("Giving up vhost %r: %s", name, reason)
        self._claims[name].given_up.set()
        await self._node.vhosts.stop(name, reason)
        del self._claims[name]
        self._membership.announce()

    async def _release(self, journal_id: str) -> None:
        await self._database.value(_RELEASE, journal_id, self._membership.lease.member_id)
        if self._node.peers is not None:
            await self._node.peers.spread_news()

    def _can_finish(self, key: Key) -> bool:
        """Any node discards an import whose vhost has been deleted."""
        is_pending = key in self._node.entries[PENDING_IMPORT]
        return is_pending and (self.serves(key[0]) or not self.journal_of(key[0]))

    async def _finish_imports(self) -> None:
        for key in sorted(self._node.entries[PENDING_IMPORT]):
            if self._can_finish(key):
                for warning in await finish_import(self._node, key):
                    logger.warning("Finishing an import: %s", warning)
        self._membership.announce()

    def _discard_caches(self) -> None:
        """Only this node's own are of any use, and perhaps those that nobody has taken yet."""
        owners, me = self._membership.survey.owners, self._membership.lease.member_id
        vhosts = self._node.entries[VHOST].values()
        kept = {each["journal"] for each in vhosts if owners.get(each["journal"], me) == me}
        kept |= {claim.journal_id for claim in self._claims.values()}
        for folder in self._caches.glob("*") if vhosts else ():
            if folder.name not in kept and ("discard", folder.name) not in self._errands:
                doomed = folder.rename(folder.with_name(f"discarded-{os.urandom(8).hex()}"))
                remove = partial(self._node.off_loop, partial(shutil.rmtree, doomed))
                self._start_errand(("discard", doomed.name), remove)

    def _start_errand(
        self, purpose: tuple[str, ...], errand: Callable[[], Coroutine[None, None, None]]
    ) -> None:
        """Unless one with that purpose is under way. One that fails is started again later."""

        async def run() -> None:
            try:
                await errand()
            except (StorageError, AmqpError, Elsewhere, OSError) as error:
                logger.warning("Cannot %s yet: %s", " ".join(purpose), error)
            finally:
                del self._errands[purpose]

        if purpose not in self._errands:
            self._errands[purpose] = asyncio.create_task(run())

    def abandon_all(self) -> None:
        """Closes every client at once, without waiting for anything to be stored."""
        for name in self._claims:
            self._node.vhosts.abandon(name, ConnectionForced(_LEASE_LOST))

    async def stop_all(self) -> None:
        self._stopping = True
        self.reconcile()
        await asyncio.gather(*self._errands.values())
