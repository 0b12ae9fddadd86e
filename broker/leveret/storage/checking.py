"""Reads a whole journal that is not in use, and changes nothing."""

from collections.abc import Callable
from typing import NamedTuple

from leveret.storage.checkpoint import read_checkpoint
from leveret.storage.contents import Layout
from leveret.storage.scan import Gap, Scan

Progress = Callable[[int], None]  # told how many more bytes have been read


class Findings(NamedTuple):
    sizes: dict[int, int]  # of its segments
    end: int  # how far it was synced
    gaps: list[Gap]
    torn: bool  # its last write is incomplete, which is not damage


def check_journal(layout: Layout, progress: Progress) -> Findings:
    sizes = layout.journal.sizes()
    first = min(sizes, default=0)
    scan = Scan(layout.journal.describe, layout.log_id, first)
    for segment, size in sizes.items():
        scan.skim(segment, layout.journal.read(segment, 0, size))
        progress(size)
    saved = read_checkpoint(layout)
    scan.finish(first, saved.covers if saved is not None else 0)
    return Findings(sizes, scan.position, scan.gaps, bool(scan.torn) and not scan.gaps)
