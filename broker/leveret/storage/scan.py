"""Walks a journal's segments, and tells a torn last write from damage."""

from collections.abc import Callable, Iterator
from typing import Final, NamedTuple, final

from leveret.storage import batches
from leveret.storage.batches import Header
from leveret.storage.errors import NewerFormat

MISSING: Final = "the file is missing"


class Gap(NamedTuple):
    """A stretch of the journal that was synced and cannot be read."""

    file: str
    start: int
    end: int
    problem: str


@final
class Scan:
    """Give it each segment in order, then call `finish`."""

    def __init__(self, describe: Callable[[int], str], log_id: bytes, start: int) -> None:
        self.position = start  # where the next batch should be
        self.segment = start  # the segment that has that position
        self.last: Header | None = None
        self.gaps: list[Gap] = []
        self.torn = b""
        self._describe = describe
        self._log_id = log_id
        self._seen: list[int] = []

    def batches(self, segment: int, data: bytes) -> Iterator[Header]:
        """The intact batches of a segment, from the scan's position on."""
        if segment <= self.position:
            self.segment = segment
        self._seen.append(segment)
        at = max(self.position - segment, 0)
        while at >= 0:
            header = batches.read_header(data, at, segment + at)
            if header is not None and header.log_id == self._log_id:
                self._reached(header, segment)
                if batches.is_intact(header, data, at):
                    self.last, self.position, self.torn = header, header.end(), b""
                    yield header
                    if header.flags & batches.LAST_IN_SEGMENT:
                        self.segment = self.position
                        return
                    at = self.position - segment
                    continue
                self.torn = data[at : header.end() - segment]
            elif segment + at == self.position and batches.was_begun(data, at, self.position):
                self.torn = data[at:].rstrip(b"\0")
            at = batches.find_header(data, at + 1, segment, self._log_id)

    def skim(self, segment: int, data: bytes) -> None:
        """Only checks a segment."""
        for _ in self.batches(segment, data):
            pass

    def _reached(self, header: Header, segment: int) -> None:
        if header.version > batches.FORMAT_VERSION:
            file = self._describe(segment)
            raise NewerFormat(file, header.version, batches.FORMAT_VERSION)
        # A batch is begun only when all before it is synced.
        self._expect(header.position)
        self.segment = segment

    def _expect(self, position: int) -> None:
        if self.position < position:
            present = self.segment in self._seen
            problem = f"bad batch at byte {self.position - self.segment}" if present else MISSING
            self._report(self.segment, self.position, position, problem)
            self.position = position

    def finish(self, first_segment: int, synced_to: int) -> None:
        """`synced_to` is how far the journal is known, from elsewhere, to have reached."""
        self._expect(synced_to)
        if self.last is None and not self.gaps:  # even a new journal has a batch
            self._expect(self.position + 1)
        if self.last is not None and self.last.floor < first_segment:
            self._report(self.last.floor, self.last.floor, first_segment, MISSING)
        if self._seen and self.segment not in self._seen:
            self._report(self.segment, self.position, self.position, MISSING)

    def _report(self, segment: int, start: int, end: int, problem: str) -> None:
        self.gaps.append(Gap(self._describe(segment), start, end, problem))
