"""Watches memory and disk, and raises the alarms that block publishers."""

import logging
import time
from functools import partial

import psutil

from leveret.connections.alarms import LEAST_ALLOWANCE, Alarms
from leveret.quantities import size
from leveret.server.memory import available_memory, return_freed_memory
from leveret.server.settings import Settings
from leveret.storage.compaction import Space
from leveret.storage.data_folder import DataFolder
from leveret.storage.ports import Workers

logger = logging.getLogger(__name__)

_MEMORY_SHARE = 0.6
_ALLOWANCES_PER_LIMIT = 4
_RESERVED_SEGMENTS = 8  # for batches on their way, spilled bodies, an index and compaction
_AMPLIFICATION = 8  # a byte from a publisher may take this many, once it is indexed and routed
_LIFT_MARGIN = 0.05  # keeps an alarm from flapping
_TRIM_SECONDS = 1


class ResourceMonitor:
    def __init__(
        self, settings: Settings, folder: DataFolder, alarms: Alarms, workers: Workers
    ) -> None:
        self.memory_limit = settings.memory_limit or int(available_memory() * _MEMORY_SHARE)
        self.disk_reserve = settings.disk_reserve or _RESERVED_SEGMENTS * folder.segment_size
        self.memory_used = 0
        self.disk_free = 0
        self.space = Space()
        self._next_trim = 0.0
        self._folder = folder
        self._alarms = alarms
        self._workers = workers
        self._is_refilling = False
        self._process = psutil.Process()
        alarms.allowance = max(self.memory_limit // _ALLOWANCES_PER_LIMIT, LEAST_ALLOWANCE)

    def check(self, stored: int = 0) -> None:
        """`stored` is the size of all journals."""
        alarms, folder = self._alarms, self._folder
        if alarms.memory and time.monotonic() > self._next_trim:
            self._next_trim = time.monotonic() + _TRIM_SECONDS
            return_freed_memory()
        self.memory_used = self._process.memory_info().rss
        self.disk_free = folder.free_bytes()
        memory = self.memory_used > self.memory_limit * (1 - _LIFT_MARGIN * alarms.memory)
        disk = self.disk_free < self.disk_reserve * (1 + _LIFT_MARGIN * alarms.disk)
        if memory != alarms.memory:
            used, allowed = size(self.memory_used), size(self.memory_limit)
            _report("memory", memory, f"{used} used, {allowed} allowed")
        if disk != alarms.disk:
            _report("disk", disk, f"{size(self.disk_free)} free, {size(self.disk_reserve)} wanted")
        self.space = Space(self.disk_free, disk)
        exhausted = self.disk_free < min(self.disk_reserve // 2, 4 * folder.segment_size)
        folder.ballast.is_needed = disk and self.disk_free < 2 * folder.segment_size
        if not disk and not self._is_refilling:
            self._refill_ballast(stored)
        room = min(self.memory_limit - self.memory_used, self.disk_free - self.disk_reserve)
        alarms.headroom = max(room, folder.segment_size) // _AMPLIFICATION
        alarms.set(memory=memory, disk=disk, exhausted=exhausted)

    def _refill_ballast(self, stored: int) -> None:
        ballast = self._folder.ballast
        if lack := ballast.lack(stored, self.disk_free - 2 * self.disk_reserve):
            self._is_refilling = True
            self._workers.submit(partial(ballast.grow, lack), self._refilled, self._refilled)

    def _refilled(self, _: object) -> None:
        self._is_refilling = False


def _report(resource: str, raised: bool, figures: str) -> None:
    if raised:
        logger.warning(
            "Low on %s (%s). Publishers are blocked until that changes", resource, figures
        )
    else:
        logger.info("No longer low on %s (%s)", resource, figures)
