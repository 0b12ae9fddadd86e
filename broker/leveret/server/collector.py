"""Keeps the pauses of Python's cycle collector short, however many objects the broker has.

A collection takes time for every object that it looks at: a second for 100,000 queues. So whatever
survives a slow one is frozen, and later ones pass it by. A frozen object is still freed when
nothing refers to it, and queues, channels and connections undo their cycles when they end. Any
other cycle waits for a thaw, which stops the broker and so needs a reason: memory is short, or
there are far more objects than the broker's contents explain.
"""

import asyncio
import gc
import sys
import time
from collections.abc import Callable

_YOUNG_OBJECTS = 2000
_PERIOD_SECONDS = 0.1
_LOOKS_PER_BUSY_PERIOD = 5
_PERIODS_PER_FULL_COLLECTION = 100
_BUSY_SECONDS = 0.001
_SLOW_SECONDS = 0.003
_PERIODS_PER_AUDIT = 6000
_BLOCKS_PER_THING = 40  # about what a queue or a channel allocates
_SECONDS_BETWEEN_URGENT_THAWS = 30
_OLDEST = 2


class Collector:
    """Takes over the process's collector. Sizes are given as the CPU time that collecting takes.

    `count_things` says how many queues, bindings, connections and the like the broker has.
    """

    def __init__(
        self,
        memory_is_short: Callable[[], bool],
        count_things: Callable[[], int],
        cpu_clock: Callable[[], float] = time.thread_time,
    ) -> None:
        self._count_things = count_things
        self._blocks_at_start = sys.getallocatedblocks()
        self._memory_is_short = memory_is_short
        self._cpu_clock = cpu_clock
        self._started = self._last_pause = self._cpu_at_period = 0.0
        self._young_since_full = self._frozen_since_thaw = self._frozen_at_thaw = 0.0
        self._periods = self._period_of_thaw = 0

    async def run(self) -> None:
        gc.freeze()
        gc.set_threshold(_YOUNG_OBJECTS, 0, 0)
        gc.callbacks.append(self.observe)
        while True:
            await self._pass_period()
            self.collect()

    async def _pass_period(self) -> None:
        """A busy loop can fill a few lists with a million references, so it is looked at often."""
        last, self._cpu_at_period = self._cpu_at_period, self._cpu_clock()
        if self._last_pause <= _BUSY_SECONDS and self._cpu_at_period - last < _PERIOD_SECONDS / 4:
            await asyncio.sleep(_PERIOD_SECONDS)
            return
        for _ in range(_LOOKS_PER_BUSY_PERIOD):
            await asyncio.sleep(_PERIOD_SECONDS / _LOOKS_PER_BUSY_PERIOD)
            gc.collect(_OLDEST if self._needs_full_one() else _OLDEST - 1)

    def collect(self) -> None:
        """Python waits for a net gain in objects, and so lets a turnover of them pile up."""
        self._periods += 1
        gc.collect(_OLDEST - 1)
        if self._should_thaw():
            gc.unfreeze()
            gc.collect()
            self._frozen_at_thaw, self._frozen_since_thaw = self._last_pause, 0.0
            self._period_of_thaw = self._periods
        elif self._needs_full_one() or not self._periods % _PERIODS_PER_FULL_COLLECTION:
            gc.collect()

    def _needs_full_one(self) -> bool:
        """The survivors of many quick collections add up to a slow one."""
        return self._last_pause > _BUSY_SECONDS or self._young_since_full > _SLOW_SECONDS

    def _should_thaw(self) -> bool:
        waited = (self._periods - self._period_of_thaw) * _PERIOD_SECONDS
        if self._memory_is_short():  # what was alive at the last thaw may be what holds the alarm
            return self._frozen_since_thaw > 0 or waited >= _SECONDS_BETWEEN_URGENT_THAWS
        if self._periods % _PERIODS_PER_AUDIT or self._frozen_since_thaw <= self._frozen_at_thaw:
            return False
        explained = self._blocks_at_start + _BLOCKS_PER_THING * self._count_things()
        return sys.getallocatedblocks() > 2 * explained

    def observe(self, phase: str, details: dict[str, int]) -> None:
        if phase == "start":
            self._started = self._cpu_clock()
            return
        self._last_pause = self._cpu_clock() - self._started
        is_full = details["generation"] == _OLDEST
        self._young_since_full = 0.0 if is_full else self._young_since_full + self._last_pause
        if is_full and self._last_pause > _SLOW_SECONDS:
            gc.freeze()
            self._frozen_since_thaw += self._last_pause
