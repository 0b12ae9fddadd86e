"""A vhost's journal in PostgreSQL, with local files as its cache."""

from functools import partial
from itertools import pairwise
from threading import Event

from leveret.cluster.database import FETCHES, Database
from leveret.cluster.lease import Lease
from leveret.cluster.primary import Connection
from leveret.storage.batches import HEADER_SIZE
from leveret.storage.contents import Layout
from leveret.storage.disk import DiskFolder, make_folder
from leveret.storage.errors import NotOwner, StorageError
from leveret.storage.ports import Chunk
from leveret.storage.recovery import discard_checkpoint
from leveret.storage.scan import Scan
from leveret.storage.segments import SegmentFiles

_APPEND = "SELECT leveret.append($1, $2, $3, $4, $5, $6, $7)"
_SECONDS_TO_FETCH = 120


def shared_layout(
    database: Database,
    lease: Lease,
    journal_id: str,
    cache: DiskFolder,
    segment_size: int,
    given_up: Event,
) -> Layout:
    """Setting `given_up` cuts a takeover short."""
    segments = SharedSegments(database, lease, journal_id, cache, segment_size, given_up)
    return Layout(bytes.fromhex(journal_id), segments, cache, segment_size)


class SharedSegments(SegmentFiles):
    """One epoch of a journal. It begins when `sizes` is first called, and ends at any failure."""

    def __init__(
        self,
        database: Database,
        lease: Lease,
        journal_id: str,
        cache: DiskFolder,
        segment_size: int,
        given_up: Event,
    ) -> None:
        super().__init__(cache, "journal", segment_size, synced=False)
        self._path = cache.path
        self._database = database
        self._lease = lease
        self._journal_id = journal_id
        self._given_up = given_up
        self._epoch = self._head = 0
        self._is_replayed = False

    def sizes(self) -> dict[int, int]:
        if not self._epoch:
            self._take_over()
        return super().sizes()

    def append(self, segment: int, offset: int, chunks: list[Chunk], last: bool) -> None:
        data = b"".join(chunks)
        if not self._is_replayed:  # recovery ends by writing the newest batch that it found again
            self._is_replayed = segment + offset + len(data) == self._head
            self._require_replay()
            return
        batch = (*self._claim(), segment, segment + offset, data, last)
        commit = self._database.submit(lambda connection: connection.fetchval(_APPEND, *batch))
        super().append(segment, offset, [data], last)
        if not commit.result() or not self._lease.is_held():
            raise NotOwner

    def drop(self, segment: int) -> None:
        self._require_replay()
        drop = "SELECT leveret.drop_segment($1, $2, $3, $4)"
        if not self._database.value_blocking(drop, *self._claim(), segment):
            raise NotOwner
        super().drop(segment)

    def _require_replay(self) -> None:
        """Recovery would take a failing cache for a torn write, and discard all that follows."""
        if not self._is_replayed:
            raise StorageError(f"the cache in {self._path} changed while it was being read")

    def _check_wanted(self) -> None:
        if self._given_up.is_set() or not self._lease.is_held():
            raise NotOwner

    def _claim(self) -> tuple[str, str, int]:
        if not self._lease.is_held():
            raise NotOwner
        return self._journal_id, self._lease.member_id, self._epoch

    def _take_over(self) -> None:
        opening = "SELECT leveret.open_journal($1, $2)"
        epoch, self._head = self._database.value_blocking(opening, *self._claim()[:2]) or (0, 0)
        if not epoch:
            raise NotOwner
        make_folder(self._path, synced=False)
        # Other owners may have written since, and an index knows nothing of that.
        discard_checkpoint(self._folder)
        wanted = self._database.submit(partial(extents, self._journal_id)).result()
        for start, size in super().sizes().items():
            self._check_wanted()
            if wanted.get(start) == size and self._is_confirmed(start, size):
                del wanted[start]
            else:
                super().drop(start)
        self._fetch(list(wanted))
        self._epoch = epoch

    def _is_confirmed(self, start: int, size: int) -> bool:
        """Whether a cached segment is intact, and ends with the batch that the database has."""
        data, scan = self.read(start, 0, size), Scan(str, bytes.fromhex(self._journal_id), start)
        scan.skim(start, data)
        if scan.gaps or scan.position != start + size or not size:
            return False
        position, header = self._database.submit(partial(_last, self._journal_id, start)).result()
        return data.startswith(header, position - start)

    def _fetch(self, starts: list[int]) -> None:
        """Writes each segment while the next is on its way."""
        jobs = (partial(read_segment, self._journal_id, start) for start in starts)
        fetches = (self._database.submit(job, _SECONDS_TO_FETCH, FETCHES) for job in jobs)
        following = next(fetches, None)
        for start in starts:
            current, following = following, next(fetches, None)
            assert current is not None
            super().append(start, 0, [current.result()], last=False)
            self._check_wanted()


async def extents(journal_id: str, connection: Connection) -> dict[int, int]:
    """The size of each segment, oldest first."""
    bounds = await connection.fetchval(
        """SELECT ARRAY(SELECT start FROM leveret.segments WHERE journal = id ORDER BY start)
        || head FROM leveret.journals WHERE id = $1""",
        journal_id,
    )
    return {start: end - start for start, end in pairwise(bounds or ())}


async def read_segment(journal_id: str, start: int, connection: Connection) -> bytes:
    table = await _table(journal_id, start, connection)
    rows = await connection.fetch(f"SELECT data FROM {table} ORDER BY position")
    return b"".join([row[0] for row in rows])


async def _last(journal_id: str, start: int, connection: Connection) -> tuple[int, bytes]:
    table = await _table(journal_id, start, connection)
    newest = f"SELECT position, data FROM {table} ORDER BY position DESC LIMIT 1"
    query = f"SELECT position, substr(data, 1, {HEADER_SIZE}) FROM ({newest}) AS newest"
    [(position, header)] = await connection.fetch(query)
    return position, header


async def _table(journal_id: str, start: int, connection: Connection) -> str:
    return str(await connection.fetchval("SELECT leveret.table_of($1, $2)", journal_id, start))
