"""All that a store holds, in the form that recovery builds and maintenance walks."""

from collections.abc import Iterator
from typing import NamedTuple, final

from leveret.storage.backlog import Backlog
from leveret.storage.batches import CLEAN_STOP, pack_batch
from leveret.storage.definitions import Definitions
from leveret.storage.io import Io
from leveret.storage.journal import Journal
from leveret.storage.log import Log
from leveret.storage.page import Page
from leveret.storage.pager import Cache, Pager
from leveret.storage.ports import Folder, Segments
from leveret.storage.segments import SegmentFiles


class Layout(NamedTuple):
    """Where a store's bytes go."""

    log_id: bytes
    journal: Segments
    folder: Folder  # for the index, checkpoint and spill, which are local whatever the journal is
    segment_size: int


def local_layout(log_id: bytes, folder: Folder, segment_size: int) -> Layout:
    journal = SegmentFiles(folder, "journal", segment_size, synced=True, recycles=True)
    return Layout(log_id, journal, folder, segment_size)


def first_batch(log_id: bytes) -> bytes:
    """A journal is never empty, so that a lost one cannot pass for a new one."""
    return pack_batch(log_id, 0, 0, CLEAN_STOP, b"")


def create_journal(layout: Layout) -> None:
    layout.journal.append(0, 0, [first_batch(layout.log_id)], last=False)
    layout.journal.close()


@final
class Contents:
    def __init__(self, io: Io, cache: Cache, layout: Layout) -> None:
        log_id, journal_segments, folder, segment_size = layout
        self.layout = layout
        self.io = io
        self.scheduler = io.scheduler
        self.folder = folder
        self.journal = Journal(io, journal_segments, log_id, segment_size)
        spill_files = SegmentFiles(folder, "spill", segment_size, synced=False)
        self.spill = Log(io, spill_files, log_id, segment_size)
        index_files = SegmentFiles(folder, "index", segment_size // 2, synced=True)
        self.index = Log(io, index_files, log_id, segment_size // 2)
        self.pager = Pager(cache, self.journal, self.spill, self.index)
        self.definitions = Definitions(self.journal)
        self.backlogs: dict[int, Backlog] = {}
        self.checkpointed = 0  # the journal position from which a restart would replay

    def logs(self) -> list[Log]:
        return [self.journal, self.spill, self.index]

    def backlog(self, backlog_id: int) -> Backlog:
        backlog = self.backlogs.get(backlog_id)
        if backlog is None:
            backlog = self.backlogs[backlog_id] = Backlog(backlog_id, self.pager)
        return backlog

    def forget_backlog(self, backlog_id: int) -> None:
        backlog = self.backlogs.pop(backlog_id, None)
        if backlog is not None:
            backlog.release_memory()

    def pages(self) -> Iterator[Page]:
        """The pages that hold anything. A Job that yields must check that they still do."""
        for backlog in list(self.backlogs.values()):
            if backlog.tally.live:
                yield from backlog.pages()
