"""Keeps the event loop awake for a moment after a read, while that pays.

Waking a sleeping core takes longer than answering a request. A client that waits for each answer
sends its next request within microseconds, so the loop polls for it rather than sleep.
"""

import asyncio
import os
from collections.abc import Callable
from typing import Final, final

_POLLS: Final = 40  # a few microseconds each
_MOST_READS_SKIPPED: Final = 1000


@final
class Vigil:
    """Each one that is kept in vain doubles the number of reads that get none."""

    def __init__(self, threads_are_idle: Callable[[], bool]) -> None:
        self._call_soon = asyncio.get_running_loop().call_soon
        self._threads_are_idle = threads_are_idle
        self._polls_left = 0
        self._reads_to_skip = 0
        self._penalty = 0

    def after_read(self) -> None:
        if self._polls_left:
            self._polls_left = _POLLS
            self._penalty >>= 1
        elif self._reads_to_skip:
            self._reads_to_skip -= 1
        else:
            self._polls_left = _POLLS
            self._call_soon(self._poll)

    def _poll(self) -> None:
        self._polls_left -= 1
        # A worker thread would have to contend with it for the interpreter lock.
        if self._polls_left and self._threads_are_idle():
            os.sched_yield()  # the client may be waiting for this very core
            self._call_soon(self._poll)
        else:
            self._polls_left = 0
            self._reads_to_skip = self._penalty
            self._penalty = min(2 * self._penalty + 1, _MOST_READS_SKIPPED)
