"""A consistent copy of a running broker."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Iterable
from functools import partial

from leveret.management.node import Node
from leveret.storage.backup import Backup, JournalCopy
from leveret.storage.catalog import VHOST
from leveret.storage.errors import StorageError
from leveret.storage.journal import Journal
from leveret.wire.errors import PreconditionFailed

logger = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def backup_of(node: Node) -> AsyncIterator[AsyncIterator[bytes]]:
    """Gives the bytes of a backup file that holds all that was on disk at one instant.

    Raises InternalError if a vhost is down. Until the block ends, no journal shrinks or goes.
    """
    if node.peers is not None:
        raise PreconditionFailed("a cluster's data is in PostgreSQL: back that up instead")
    async with node.changing:
        entries = node.entries[VHOST].items()
        journals = {e["journal"]: node.vhosts.running(name).store.journal for (name,), e in entries}
        copies = [
            JournalCopy(name, journal.segments, list(journal.starts), journal.written)
            for name, journal in journals.items()
        ]
        backup = Backup(node.folder.catalog.everything(), copies)
    _pin(node, journals.values(), 1)
    try:
        yield _pieces(node, backup)
    finally:
        _pin(node, journals.values(), -1)
        await asyncio.shield(_catch_up_on_removals(node))


def _pin(node: Node, journals: Iterable[Journal], step: int) -> None:
    node.backups += step
    for journal in journals:
        journal.pins += step


async def _catch_up_on_removals(node: Node) -> None:
    async with node.changing:
        with contextlib.suppress(OSError, StorageError):  # a later change tries again
            await node.remove_retired_journals()


async def _pieces(node: Node, backup: Backup) -> AsyncIterator[bytes]:
    next_piece = partial(next, backup.pieces(), b"")
    try:
        while piece := await node.off_loop(next_piece):
            yield piece
    except (StorageError, OSError) as error:
        # It is too late for a status. The file lacks its checksums, so no reader will accept it.
        logger.error("A backup has failed: %s", error)
