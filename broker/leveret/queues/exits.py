"""What becomes of a message that is not simply acked: requeued, retried later, or dead-lettered."""

import logging
from collections.abc import Callable
from typing import Final, final

from mypy_extensions import i64

from leveret.queues.consumer import FAILED, INTERRUPTED, RETURNED
from leveret.queues.queue import Queue
from leveret.queues.sweep import Sweep
from leveret.scheduling import Task, ignore
from leveret.storage.message import Message
from leveret.storage.page import (
    ATTEMPTS_SHIFT,
    FATE_MASK,
    FATE_SHIFT,
    HELD,
    REDELIVERED,
    WAITING,
    Page,
)

logger: Final = logging.getLogger(__name__)

# Fates: the reasons for dead-lettering. Their numbers are stored.
REJECTED: Final = 1
EXPIRED: Final = 2
OVERFLOWED: Final = 3
TOO_MANY_DELIVERIES: Final = 4
REASONS: Final = (b"", b"rejected", b"expired", b"maxlen", b"delivery_limit")

_NOT_READY: Final = HELD | WAITING | FATE_MASK
_REDIRECT_PAUSE_MS: Final = 500
_REDIRECTS_PER_MS: Final = 10


@final
class Exits:
    __deletable__ = ("_queue",)

    def __init__(self, queue: Queue, on_ready: Callable[[], None]) -> None:
        self.sweep = Sweep(queue.backlog, self._on_due)
        self.kept_past_limit: i64 = 0
        self._queue = queue
        self._backlog = queue.backlog
        self._scheduler = queue.scheduler
        self._on_ready = on_ready

    def close(self) -> None:
        if not self.sweep.stopped:
            self.sweep.stop()
            self._on_ready = ignore
            del self._queue  # which refers to this

    def requeue(self, page: Page, slot: i64, outcome: i64) -> None:
        settings = self._queue.settings
        if outcome == INTERRUPTED or not settings.counts_deliveries:
            self._put_back(page, slot, 0, 0)
        elif page.attempts(slot) >= settings.delivery_limit and (
            settings.dead_letter_exchange is not None or not settings.limit_is_default
        ):
            self.retire(page, slot, TOO_MANY_DELIVERIES)
        else:
            self._retry(page, slot, outcome)

    def _retry(self, page: Page, slot: i64, outcome: i64) -> None:
        settings = self._queue.settings
        if page.attempts(slot) == settings.delivery_limit:
            self._note_kept()
        self._put_back(page, slot, 1, settings.retry_delay(outcome, page.attempts(slot) + 1))

    def _keep(self, page: Page, slot: i64) -> None:
        """For a message past the default limit. It backs off if the queue's retries ever do."""
        self._retry(
            page, slot, RETURNED if self._queue.settings.retry_type == "returned" else FAILED
        )

    def _note_kept(self) -> None:
        self.kept_past_limit += 1
        if not self.kept_past_limit & (self.kept_past_limit - 1):
            logger.warning(
                "%r: %d message(s) went past the default delivery limit. No dead-letter queue "
                "takes them, so they stay. Set x-dead-letter-exchange or x-delivery-limit",
                self._queue.describe(),
                self.kept_past_limit,
            )

    def _put_back(self, page: Page, slot: i64, attempts: i64, delay: i64) -> None:
        was = page.state(slot)
        state = (was & ~_NOT_READY | REDELIVERED) + (attempts << ATTEMPTS_SHIFT)
        ready_at = page.ready_at(slot)
        if delay:
            state, ready_at = state | WAITING, self._scheduler.now + delay
        self._backlog.change(page, slot, ready_at, state, state != was & ~HELD)
        self.sweep.by(page.deadline_of(slot))
        on_ready = self._on_ready
        on_ready()

    def retire(self, page: Page, slot: i64, fate: i64) -> None:
        """Takes a message out of the queue, to the dead-letter exchange if there is one."""
        message, host = page.messages[slot], self._queue.host
        if self._queue.settings.dead_letter_exchange is None:
            self._backlog.remove(page, slot)
        elif message is None or host.is_forwarding or self.sweep.is_behind() or host.lacks_disk():
            self._doom(page, slot, fate, self._scheduler.now)
        else:
            self._dead_letter(page, slot, message, fate)

    def _doom(self, page: Page, slot: i64, fate: i64, due: i64) -> None:
        """Leaves the dead-lettering to a sweep."""
        state = page.state(slot) & ~_NOT_READY | WAITING | fate << FATE_SHIFT
        self._backlog.change(page, slot, due, state, page.fate(slot) != fate)
        self.sweep.by(due)

    def _dead_letter(self, page: Page, slot: i64, message: Message, fate: i64) -> None:
        queue, settings = self._queue, self._queue.settings
        only_moves = fate == TOO_MANY_DELIVERIES and settings.limit_is_default
        page.hold(slot)  # or a copy that comes back to this queue could push it out
        journal = self._backlog.journal
        was, journal.may_repeat = journal.may_repeat, self._backlog.predates_crash(page, slot)
        try:
            left = queue.host.dead_letter(
                queue, message, fate, only_moves or settings.at_least_once
            )
        finally:
            journal.may_repeat = was
        if left:
            self._backlog.remove(page, slot)
        elif only_moves:
            self._keep(page, slot)
        else:
            waiting = queue.tally.live - queue.tally.ready - queue.tally.held
            pause = max(_REDIRECT_PAUSE_MS, waiting // _REDIRECTS_PER_MS)
            pause = max(pause, self._scheduler.left_to_skip >> 5)  # or a skipped day takes minutes
            self._doom(page, slot, fate, self._scheduler.now + pause)

    def _on_due(self, page: Page, slot: i64, waiter: Task) -> bool:
        settings = self._queue.settings
        fate = page.fate(slot)
        if not fate and page.expires_at(slot) > self._scheduler.now:
            # Replay finds the wait over too, so this needs no record.
            self._backlog.change(
                page, slot, page.ready_at(slot), page.state(slot) & ~WAITING, False
            )
            on_ready = self._on_ready
            on_ready()
        elif settings.dead_letter_exchange is not None:
            if self.sweep.puts_off(self._queue.host.lacks_disk()):
                return True  # the retries behind it need no room
            if not self._queue.host.keeps_up(waiter):
                return False
            message = self._backlog.fetch(page, slot, waiter)
            if message is None:
                return False
            self._dead_letter(page, slot, message, fate or EXPIRED)
        elif fate == TOO_MANY_DELIVERIES and settings.limit_is_default:
            self._keep(page, slot)
        else:
            self._backlog.remove(page, slot)
        return True
