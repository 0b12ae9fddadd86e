"""Start-up: reads the checkpoint, replays the rest of the journal, and makes it safe to append."""

import logging
from functools import partial
from itertools import pairwise
from typing import Final

from leveret.scheduling import Steps, Task
from leveret.storage import batches, checkpoint
from leveret.storage.checkpoint import Checkpoint
from leveret.storage.contents import Contents
from leveret.storage.errors import Damage
from leveret.storage.ports import Folder, Segments
from leveret.storage.replay import replay
from leveret.storage.scan import MISSING, Scan
from leveret.storage.segments import write_whole

logger: Final = logging.getLogger(__name__)


def recover(contents: Contents, task: Task) -> Steps:
    io, journal = contents.io, contents.journal
    surveyed: list[tuple[dict[int, int], dict[int, int], Checkpoint | None]] = []
    yield from io.wait_for(partial(_survey, contents), task, surveyed)
    sizes, index_sizes, saved = surveyed[0]
    starts = list(sizes)
    if index_sizes:
        index_end = _end(index_sizes)
        contents.index.resume(sorted({*index_sizes, index_end}), index_end)
    contents.checkpointed = starts[0]
    if saved is not None:
        yield from checkpoint.restore_checkpoint(contents, saved, task)

    scan = Scan(journal.segments.describe, journal.log_id, contents.checkpointed)
    newest = (0, 0, b"")
    for segment in _from(list(sizes), scan.position):
        read: list[bytes] = []
        yield from io.wait_for(
            partial(journal.segments.read, segment, 0, sizes[segment]), task, read
        )
        header = None
        for header in scan.batches(segment, read[0]):
            _refuse_gaps(scan)
            start = header.position - segment + batches.HEADER_SIZE
            if not header.flags & batches.VOID:
                yield from replay(contents, read[0], start, start + header.length, segment, task)
        if header is not None:
            offset = header.position - segment
            newest = segment, offset, read[0][offset : header.end() - segment]
    scan.finish(starts[0], saved.covers if saved is not None else 0)
    _refuse_gaps(scan)
    contents.definitions.sort()

    yield from io.wait_for(partial(_settle_tail, contents, scan, list(sizes), *newest), task, [])
    journal.resume([start for start in starts if start <= scan.position], scan.position)
    if scan.last is not None:
        clean = scan.last.flags & batches.CLEAN_STOP
        journal.last_crash = scan.last.last_crash if clean else scan.position
    # Until this is stored, a crash would still look like a clean stop.
    yield from journal.flush(task)


def _from(starts: list[int], position: int) -> list[int]:
    """The segment that has the position, and all after it."""
    earlier = [start for start in starts if start <= position]
    return starts[max(len(earlier) - 1, 0) :]


def _refuse_gaps(scan: Scan) -> None:
    if scan.gaps:
        raise Damage(scan.gaps[0].file, scan.gaps[0].problem)


def _survey(contents: Contents) -> tuple[dict[int, int], dict[int, int], Checkpoint | None]:
    """Finds the journal's segments and a usable checkpoint, and removes what is of no more use."""
    sizes = contents.journal.segments.sizes()
    saved = checkpoint.read_checkpoint(contents.layout)
    _refuse_missing(contents.journal.segments, sizes, saved.segments if saved is not None else [])
    if saved is not None and (
        saved.replay_from < min(sizes)
        or saved.page_bits != contents.pager.cache.page_bits
        or saved.index_end > _end(contents.index.segments.sizes())
    ):
        saved = None
    obsolete = [contents.spill.segments]
    if saved is None:
        discard_checkpoint(contents.folder)
        obsolete.append(contents.index.segments)
    for segments in obsolete:
        for segment in segments.sizes():
            segments.drop(segment)
    return sizes, contents.index.segments.sizes(), saved


def _refuse_missing(segments: Segments, sizes: dict[int, int], expected: list[int]) -> None:
    """Replay notices what is missing after the checkpoint. This looks at the part before it."""
    if not sizes:
        raise Damage(segments.describe(expected[0] if expected else 0), MISSING)
    first = min(sizes)
    for start, following in pairwise([*expected, 0]):
        if start > first and start not in sizes:
            raise Damage(segments.describe(start), MISSING)
        if start >= first and start + sizes[start] < following:
            raise Damage(segments.describe(start), f"it is cut short at byte {sizes[start]}")


def _end(sizes: dict[int, int]) -> int:
    return max([start + size for start, size in sizes.items()], default=0)


def discard_checkpoint(folder: Folder) -> None:
    folder.remove(checkpoint.FILE_NAME)
    folder.sync()


def _set_aside(folder: Folder, name: str, data: bytes) -> str:
    """A full disk may be what tore the write, and only a running vhost can be drained."""
    if folder.is_full():
        return "It could not be set aside: the disk is full"
    try:
        write_whole(folder, name, [data])
    except OSError as error:
        return f"It could not be set aside: {error.strerror}"
    return f"It is set aside as {folder.describe(name)}"


def _settle_tail(
    contents: Contents, scan: Scan, starts: list[int], segment: int, offset: int, newest: bytes
) -> None:
    segments = contents.journal.segments
    if scan.torn:
        logger.warning(
            "The last write before the broker stopped was incomplete, so nothing in it had been "
            "confirmed. %s",
            _set_aside(contents.folder, f"torn-{scan.position:016x}", scan.torn),
        )
    for start in starts:
        if start > scan.position:
            segments.drop(start)
    if newest:
        # It may have been read from the system's cache without ever reaching the disk, and a
        # second sync would not retry a failed one. The next batch will vouch for it.
        segments.append(segment, offset, [newest], last=False)
