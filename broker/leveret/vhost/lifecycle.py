"""Keeps a vhost running: opens its store, and starts it afresh after the disk has failed it."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Final

from leveret.scheduling import Job, Steps, Task
from leveret.storage.contents import Layout
from leveret.storage.errors import Damage, IndexDamage, NewerFormat, NotOwner, StorageError
from leveret.storage.pager import Cache
from leveret.storage.ports import Workers
from leveret.storage.store import Store
from leveret.vhost.policies import VhostConfig
from leveret.vhost.vhost import VirtualHost

logger: Final = logging.getLogger(__name__)

_FIRST_PAUSE_MS: Final = 250
_LONGEST_PAUSE_MS: Final = 10_000


class VhostRunner:
    """`on_change` follows every start, failure and stop."""

    def __init__(
        self,
        name: str,
        layout: Callable[[], Layout],
        cache: Cache,
        workers: Workers,
        on_change: Callable[[VhostRunner], None],
    ) -> None:
        self.name = name
        self.config = VhostConfig()
        self.vhost: VirtualHost | None = None
        self.problem: Exception | None = None
        self.store: Store | None = None
        self._halted: VirtualHost | None = None  # while its store is closing
        self._layout = layout
        self._cache = cache
        self._workers = workers
        self._on_change = on_change
        self.stopping = False
        self._pause = _FIRST_PAUSE_MS
        self._restart = Task(self.start)

    def start(self) -> None:
        if not self.stopping:
            self.store = Store(
                self._layout(), self._cache, self._workers, self._opened, self._failed, self._closed
            )

    def stop(self) -> None:
        """Its connections must have ended. It has stopped once `store` is None."""
        self.stopping = True
        self._cache.scheduler.cancel_timer(self._restart)
        vhost, self.vhost = self.vhost, None
        if vhost is not None:
            self._halt(vhost)
        elif self.store is not None:
            self.store.close()

    def _halt(self, vhost: VirtualHost) -> None:
        vhost.halt()
        self._halted = vhost
        Job(self._cache.scheduler, partial(_wind_down, vhost))

    def _opened(self, store: Store) -> None:
        if self.stopping:
            return
        if self.problem is not None:
            logger.info("Vhost %r is running again", self.name)
        self.vhost = VirtualHost(self.name, store, self.config)
        self.problem, self._pause = None, _FIRST_PAUSE_MS
        self._on_change(self)

    def _failed(self, error: Exception) -> None:
        if isinstance(error, IndexDamage) and self.vhost is None and self._pause == _FIRST_PAUSE_MS:
            logger.warning("Vhost %r takes longer to start: %s", self.name, error)
            return
        if isinstance(error, NotOwner):  # as when it is deleted. A lost lease has its own warning
            logger.debug("Vhost %r has stopped: %s", self.name, error)
        elif str(error) != str(self.problem):
            expected = isinstance(error, OSError | StorageError)
            logger.error(
                "Vhost %r has stopped: %s", self.name, error, exc_info=None if expected else error
            )
        self.problem = error
        vhost, self.vhost = self.vhost, None
        self._on_change(self)
        if vhost is not None:
            self._halt(vhost)

    def _closed(self) -> None:
        self.store = None
        vhost, self._halted = self._halted, None
        if vhost is not None:
            Job(self._cache.scheduler, vhost.dismantle, at_once=False)
        if not self.stopping and not isinstance(self.problem, Damage | NewerFormat):
            scheduler = self._cache.scheduler
            scheduler.by_real_time(scheduler.real_now + self._pause, self._restart)
            self._pause = min(2 * self._pause, _LONGEST_PAUSE_MS)
        self._on_change(self)


def _wind_down(vhost: VirtualHost, task: Task) -> Steps:
    yield from vhost.close_queues()
    vhost.store.close()
