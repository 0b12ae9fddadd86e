"""One vhost's storage, from opening to closing."""

from collections.abc import Callable
from functools import partial
from typing import Final, final

from mypy_extensions import i64

from leveret.scheduling import NEXT_TURN, UNTIL_WOKEN, Job, Steps, Task
from leveret.storage import batches
from leveret.storage.backlog import Backlog
from leveret.storage.checkpoint import take_checkpoint
from leveret.storage.compaction import (
    Compactor,
    IndexCompactor,
    JournalCompactor,
    Space,
    SpillCompactor,
)
from leveret.storage.contents import Contents, Layout
from leveret.storage.errors import IndexDamage
from leveret.storage.io import Io
from leveret.storage.pager import Cache
from leveret.storage.ports import Workers
from leveret.storage.recovery import discard_checkpoint, recover

_SEGMENTS_PER_CHECKPOINT: Final = 8  # bounds the replay after a crash
_RELEASE_WORK: Final = 4
_SURVEY_MS: Final = 1000


@final
class Store:
    """Calls `on_open` when it has recovered, and `on_close` when it has let go of its files.

    If a write, sync or read fails, it calls `on_failure` and closes. Nothing that was waiting for
    the disk is answered.
    """

    def __init__(
        self,
        layout: Layout,
        cache: Cache,
        workers: Workers,
        on_open: Callable[[Store], None],
        on_failure: Callable[[Exception], None],
        on_close: Callable[[], None],
    ) -> None:
        self.scheduler = cache.scheduler
        self.space = Space()
        self.last_promise: i64 = -1  # the batch that replies to changes of topology wait for
        self._workers = workers
        self._on_open = on_open
        self._on_failure = on_failure
        self._on_close = on_close
        self._recovered = False
        self._closing = False
        self._next_backlog = 1
        self._io = Io(self.scheduler, workers, self._failed)
        self.contents = Contents(self._io, cache, layout)
        self.journal = self.contents.journal
        self._job = Job(self.scheduler, self._live)

    def definitions(self) -> dict[bytes, bytes]:
        return {key: entry.value for key, entry in self.contents.definitions.entries.items()}

    def define(self, key: bytes, value: bytes) -> None:
        self.contents.definitions.set(key, value)
        self.promise()

    def forget(self, key: bytes) -> None:
        self.contents.definitions.forget(key)
        self.promise()

    def promise(self) -> None:
        """Makes replies wait for the changes so far."""
        self.last_promise = self.journal.last_change

    def backlog(self, backlog_id: int = 0) -> Backlog:
        """The backlog with that id, or a new one. Ask for all the old ones before any new."""
        backlog_id = backlog_id or self._next_backlog
        self._next_backlog = max(self._next_backlog, backlog_id + 1)
        return self.contents.backlog(backlog_id)

    def drop_backlog(self, backlog: Backlog, durable: bool) -> None:
        self.contents.forget_backlog(backlog.id)
        if durable:
            self.journal.drop(backlog.id)
            self.promise()

    def keeps_up(self, waiter: Task) -> bool:
        """Whether the disk is keeping up with what is written. If not, the waiter runs later."""
        contents = self.contents
        for log in (contents.journal, contents.spill, contents.index):
            if log.is_congested():
                return log.is_stored(log.batch_start, waiter)
        return True

    def has_room(self, waiter: Task) -> bool:
        """For publishers, who also wait for the cache to shrink.

        Whoever reads messages must not: the one that they need may overfill it by itself.
        """
        if self.contents.pager.cache.is_overfull():
            self.scheduler.later(waiter)
            return False
        return self.keeps_up(waiter)

    def close(self) -> None:
        self._closing = True
        for log in self.contents.logs():
            log.pins += 1  # after a purge, dropping all that is unused could take minutes
        if self._recovered and not self.journal.holds:
            self.scheduler.soon(self._job.task)
        elif not self._io.stopped:
            self._shut(None)

    def _live(self, task: Task) -> Steps:
        try:
            yield from recover(self.contents, task)
            self._next_backlog = max(self.contents.backlogs, default=0) + 1
            self._recovered = True
            self._on_open(self)
            yield from self._maintain(task)
            yield from take_checkpoint(self.contents, task)
            yield from self.journal.flush(task, batches.CLEAN_STOP)
            self._shut(None)
        except Exception as error:
            self._io.fail(error)

    def _maintain(self, task: Task) -> Steps:
        contents, journal = self.contents, self.journal
        compactors: list[Compactor] = [
            JournalCompactor(contents, journal),
            SpillCompactor(contents, contents.spill),
            IndexCompactor(contents, contents.index),
        ]
        for log in contents.logs():
            log.after_segment = task
        while not self._closing:
            for compactor in compactors:
                yield from compactor.step(self.space, task)
            unsaved = journal.written - max(contents.checkpointed, journal.starts[0])
            if unsaved > _SEGMENTS_PER_CHECKPOINT * journal.segment_size:
                yield from take_checkpoint(contents, task)
            if self._closing or any(compactor.progressed for compactor in compactors):
                yield NEXT_TURN
            else:
                self.scheduler.by_real_time(self.scheduler.real_now + _SURVEY_MS, task)
                yield UNTIL_WOKEN

    def _failed(self, error: Exception) -> None:
        self._on_failure(error)
        self._shut(error)

    def _shut(self, error: Exception | None) -> None:
        self._job.abandon()
        self._io.stop(partial(self._begin_release, error))

    def _begin_release(self, error: Exception | None) -> None:
        Job(self.scheduler, partial(self._release, error))

    def _release(self, error: Exception | None, task: Task) -> Steps:
        backlogs, definitions = self.contents.backlogs, self.contents.definitions.entries
        while backlogs or definitions:
            if backlogs:
                backlogs.popitem()[1].release_memory()
            else:
                definitions.popitem()
            if not self.scheduler.spend(_RELEASE_WORK):
                yield NEXT_TURN
        self.contents.folder.close_readers()
        self._workers.submit(partial(self._close_files, error), self._closed, self._closed)

    def _close_files(self, error: Exception | None) -> None:
        for log in self.contents.logs():
            log.segments.close()
        if isinstance(error, IndexDamage):
            discard_checkpoint(self.contents.folder)

    def _closed(self, _: object) -> None:
        self._on_close()
