"""Goes through a damaged journal, and decides how much of each batch can be believed."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from leveret.storage import batches, records
from leveret.storage.batches import HEADER_SIZE
from leveret.storage.checking import Findings, Progress
from leveret.storage.contents import Layout
from leveret.storage.message import Message


class Stretch(NamedTuple):
    """A batch, or the damage between two."""

    position: int
    size: int
    records: bytes  # as far as they are in a file
    flags: int
    trusted: bool  # all its records are sound, but for the messages in `spoiled`
    spoiled: list[int]


def stretches(layout: Layout, findings: Findings, progress: Progress) -> Iterator[Stretch]:
    """They cover every position from the first segment on."""
    starts = [start for start in findings.sizes if start < findings.end]
    for start, stop in pairwise([*starts, findings.end]):
        data = layout.journal.read(start, 0, min(findings.sizes[start], stop - start))
        at = 0
        while stop - start - at >= HEADER_SIZE:
            stretch = _stretch_at(data, at, start, stop, layout.log_id)
            yield stretch
            at += stretch.size
        progress(findings.sizes[start])


def _stretch_at(data: bytes, at: int, segment: int, stop: int, log_id: bytes) -> Stretch:
    position = segment + at
    header = batches.read_header(data, at, position)
    if header is not None and header.log_id == log_id:
        end, flags = header.end() - segment, header.flags
    else:
        end, flags = batches.find_header(data, at + HEADER_SIZE, segment, log_id), 0
        end = end if end >= 0 else stop - segment
    content = data[at + HEADER_SIZE : end]
    if end > len(data):
        return Stretch(position, end - at, content, flags, False, [])
    if not content or batches.states_checksum_of(data, at, content):
        is_sound = bool(flags & batches.VOID) or _are_in_step(content)
        return Stretch(position, end - at, content, flags, is_sound, [])
    # Damage that leaves the records in step, and that a message's own checksum accounts for, lies
    # inside messages. The other records have no checksum, so nothing less will vouch for them.
    spoiled = _spoiled_messages(content, position + HEADER_SIZE) if header is not None else []
    return Stretch(position, end - at, content, flags, bool(spoiled), spoiled)


def _spoiled_messages(content: bytes, base: int) -> list[int]:
    """None are reported if the records are out of step."""
    spoiled, at = [], 0
    while at < len(content):
        size = records.checked_size(content, at, len(content))
        if not size:
            return []
        if content[at] == records.MESSAGE and not records.read_message(
            content, at, size, base + at
        ):
            spoiled.append(base + at)
        at += size
    return spoiled


def _are_in_step(content: bytes) -> bool:
    at = 0
    while at < len(content) and (size := records.checked_size(content, at, len(content))):
        at += size
    return at == len(content)


def intact_messages(stretch: Stretch) -> Iterator[tuple[int, Message]]:
    """Searches a stretch that is not trusted. Each comes with its location."""
    content, base = stretch.records, stretch.position + HEADER_SIZE
    at = 0
    while (at := content.find(records.MESSAGE, at)) >= 0:
        size = records.checked_size(content, at, len(content))
        message = records.read_message(content, at, size, base + at) if size else None
        if message is not None:
            yield base + at, message
        at += size if message is not None else 1
