"""The sending side of a run: who publishes how much, and when."""

import asyncio
from collections.abc import Callable
from time import monotonic_ns
from typing import Final, final

from librt.strings import write_i64_be
from mypy_extensions import i64

from leveret.bench.consumers import PRODUCER_BITS, Checker
from leveret.bench.tally import Tally
from leveret.bench.templates import Templates
from leveret.bench.workload import Workload
from leveret.client.confirms import Confirms
from leveret.client.inbox import Arrival, Listener
from leveret.client.outbox import CHANNEL, Outbox

_SECOND: Final = 1_000_000_000
_MILLISECOND: Final = 1_000_000
_UNLIMITED: Final = 1 << 46
_BURST_BYTES: Final = 64 * 1024
_COMMIT: Final = b"\x00\x5a\x00\x14"
FIRST_DELAY_SECONDS: Final = 1


@final
class Schedule:
    """When each message should be sent, and when a delayed one should arrive."""

    def __init__(self, workload: Workload) -> None:
        self.start: i64 = 0
        self.send_gap = _SECOND / workload.rate if workload.rate else 0.0
        self.due_gap = _SECOND * workload.spread / workload.messages if workload.spread else 0.0

    def send_time(self, serial: i64) -> i64:
        return self.start + i64(float(serial) * self.send_gap)

    def sendable(self, now: i64) -> i64:
        return i64(float(now - self.start) / self.send_gap) + 1 if self.send_gap else _UNLIMITED

    def delay(self, serial: i64, now: i64) -> i64:
        """In milliseconds."""
        due = self.start + FIRST_DELAY_SECONDS * _SECOND + i64(float(serial) * self.due_gap)
        return (due - now) // _MILLISECOND if due > now else 0


@final
class Producer(Listener):
    def __init__(
        self, number: i64, outbox: Outbox, workload: Workload, pump: Pump, replies: Checker | None
    ) -> None:
        self._number = number
        self._outbox = outbox
        self._pump = pump
        self._tally = pump.tally
        self._replies = replies
        self._confirms = Confirms()
        self._confirm_window: i64 = workload.confirms
        self._transaction_size: i64 = workload.transaction
        self._uncommitted: i64 = 0
        self._committing = False

    def room(self) -> i64:
        if self._outbox.congested or self._committing:
            return 0
        if self._confirm_window:
            return self._confirm_window - self._confirms.waiting()
        if self._transaction_size:
            return self._transaction_size - self._uncommitted
        return _UNLIMITED

    def send(self, count: i64, templates: Templates, schedule: Schedule) -> None:
        outbox, out = self._outbox, self._outbox.buffer
        heads, tail = templates.heads, templates.tail
        now: i64 = monotonic_ns()
        serial = self._tally.published
        end = serial + count
        variant = serial % len(heads)
        while serial < end:
            # Timing from when it should have left counts the wait behind a stalled broker too.
            stamp = schedule.send_time(serial) if schedule.send_gap else now
            out.write(heads[variant])
            if schedule.due_gap:
                delay = schedule.delay(serial, now)
                stamp = now + delay * _MILLISECOND
                write_i64_be(out, delay)
                out.write(templates.after_delay[variant])
            write_i64_be(out, serial << PRODUCER_BITS | self._number)
            write_i64_be(out, stamp)
            outbox.add(tail)
            serial += 1
            variant = variant + 1 if variant + 1 < len(heads) else 0
        self._tally.published = end
        self._confirms.published += count
        if self._transaction_size:
            self._uncommitted += count
            if self._uncommitted == self._transaction_size:
                self.commit()
        outbox.flush()

    def commit(self) -> None:
        if self._uncommitted and not self._committing:
            self._committing = True
            self._outbox.method(CHANNEL, _COMMIT)
            self._outbox.flush()

    def before_batch(self) -> None:
        now: i64 = monotonic_ns()
        self._tally.last_confirm_at = now
        if self._replies is not None:
            self._replies.now = now

    def on_delivery(self, message: Arrival) -> None:
        if self._replies is not None:
            self._replies.check(message.body)

    def on_confirm(self, tag: i64, multiple: bool, accepted: bool) -> None:
        waiting = self._confirms.waiting()
        self._confirms.answer(tag, multiple, accepted)
        self._tally.confirmed += waiting - self._confirms.waiting()
        if not accepted:
            self._tally.faults["refused by the broker"] += len(self._confirms.refused)
            self._confirms.refused.clear()

    def on_commit(self) -> None:
        self._tally.confirmed += self._uncommitted
        self._uncommitted = 0
        self._committing = False

    def after_batch(self) -> None:
        self._pump.wake()


@final
class Pump:
    """Lets the producers take turns, as far as the schedule and the window allow."""

    def __init__(
        self, workload: Workload, tally: Tally, templates: Templates, on_idle: Callable[[], None]
    ) -> None:
        self.tally = tally
        self.producers: list[Producer] = []
        self.schedule = Schedule(workload)
        self.finished = False
        self._workload = workload
        self._templates = templates
        self._on_idle = on_idle  # called after each event, once there is nothing more to send
        self._loop = asyncio.get_running_loop()
        self._copies: i64 = workload.copies
        self._window: i64 = _UNLIMITED
        if not (workload.replay or workload.spread):
            self._window = max(workload.in_flight // workload.copies, 1)
        self._burst: i64 = max(_BURST_BYTES // templates.size, 1)
        self._limit: i64 = workload.messages or _UNLIMITED
        if workload.rate and workload.seconds:
            self._limit = min(int(self._limit), max(round(workload.rate * workload.seconds), 1))
        self._deadline: i64 = 0
        self._turn: i64 = 0
        self._woken = True  # until it starts
        self._timer_set = False

    def start(self) -> None:
        self.schedule.start = monotonic_ns()
        if self._workload.seconds:
            self._deadline = self.schedule.start + int(self._workload.seconds * _SECOND)
        self._run()

    def stop(self) -> None:
        self.finished = True

    def wake(self) -> None:
        if not self._woken:
            self._woken = True
            self._loop.call_soon(self._run)

    def _run(self) -> None:
        self._woken = False
        if not self.finished:
            now: i64 = monotonic_ns()
            self._send(min(self.schedule.sendable(now), self._limit))
            self.finished = self.tally.published == self._limit or 0 < self._deadline <= now
        if self.finished:
            self._commit_all()
            self._on_idle()

    def _send(self, sendable: i64) -> None:
        tally = self.tally
        allowed = min(sendable, tally.delivered // self._copies + self._window)
        for _ in range(len(self.producers)):
            if tally.published >= allowed:
                break
            self._turn = (self._turn + 1) % len(self.producers)
            producer = self.producers[self._turn]
            count = min(min(allowed - tally.published, producer.room()), self._burst)
            if count:
                producer.send(count, self._templates, self.schedule)
                if count == self._burst and tally.published < allowed:
                    self.wake()
        if tally.published == sendable:
            self._set_timer()
        elif tally.published == allowed and tally.published - tally.confirmed >= self._window:
            self._commit_all()  # or else open transactions would hold the whole window for ever

    def _commit_all(self) -> None:
        for producer in self.producers:
            producer.commit()

    def _set_timer(self) -> None:
        if not self._timer_set:
            self._timer_set = True
            wait = self.schedule.send_time(self.tally.published) - monotonic_ns()
            self._loop.call_later(int(wait) / _SECOND, self._on_timer)

    def _on_timer(self) -> None:
        self._timer_set = False
        if not self._woken:
            self._run()
