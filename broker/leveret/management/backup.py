"""A consistent copy of a running broker."""

import contextlib
import logging
from collections.abc import AsyncIterator
from functools import partial

from leveret.management.node import Node
from leveret.storage.backup import Backup, JournalCopy
from leveret.storage.catalog import VHOST, Change
from leveret.storage.errors import StorageError
from leveret.storage.journal import Journal
from leveret.wire.errors import PreconditionFailed

logger = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def backup_of(node: Node) -> AsyncIterator[AsyncIterator[bytes]]:
    """Gives the bytes of a backup file that holds all that was on disk at one instant.

    Raises InternalError if a vhost is down. Journals are not compacted until the block is left.
    """
    if node.peers is not None:
        raise PreconditionFailed("a cluster's data is in PostgreSQL: back that up instead")
    pinned: list[Journal] = []
    backups: list[Backup] = []
    wanted = True

    def capture() -> list[Change]:
        copies = []
        for (name,), entry in node.entries[VHOST].items() if wanted else ():
            journal = node.vhosts.running(name).store.journal
            journal.pins += 1
            pinned.append(journal)
            starts = list(journal.starts)
            copies.append(JournalCopy(entry["journal"], journal.segments, starts, journal.written))
        backups.append(Backup(node.folder.catalog.everything(), copies))
        return []

    try:
        await node.change(capture)  # so that no change to the catalog is half done
        yield _pieces(node, backups[0])
    finally:
        wanted = False  # a change goes ahead even if its caller is cancelled
        for journal in pinned:
            journal.pins -= 1


async def _pieces(node: Node, backup: Backup) -> AsyncIterator[bytes]:
    next_piece = partial(next, backup.pieces(), b"")
    try:
        while piece := await node.off_loop(next_piece):
            yield piece
    except (StorageError, OSError) as error:
        # It is too late for a status. The file lacks its checksums, so no reader will accept it.
        logger.error("A backup has failed: %s", error)
