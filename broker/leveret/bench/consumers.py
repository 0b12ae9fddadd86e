"""The receiving side of a run, which checks every delivery."""

from collections.abc import Callable
from time import monotonic_ns
from typing import Final, final

from librt.strings import read_i64_be
from mypy_extensions import i64

from leveret.bench.tally import Seen, Tally
from leveret.bench.workload import STAMP_SIZE, Workload
from leveret.body import Body, joined, size_of, start_of
from leveret.client.inbox import Arrival, Listener
from leveret.client.outbox import NO_PROPERTIES, Outbox
from leveret.wire.messages import make_address
from leveret.wire.properties import REPLY_TO, Properties

PRODUCER_BITS: Final = 16  # a body's first eight bytes hold its serial number, then its producer
ANY_QUEUE: Final = -1
_CLOCK_TOLERANCE: Final = 5_000_000  # nanoseconds; brokers count delays in whole milliseconds


@final
class Checker:
    """Of one consumer. Those that compete for the same messages share `seen`."""

    def __init__(
        self, workload: Workload, tally: Tally, seen: Seen, filler: bytes, queue: i64
    ) -> None:
        self.now: i64 = 0
        self._tally = tally
        self._seen = seen
        self._filler = filler
        self._size: i64 = workload.size
        self._queues: i64 = workload.queues
        self._queue: i64 = queue if workload.queues > 1 else ANY_QUEUE
        self._keeps_order = workload.keeps_order
        self._latest = [-1] * workload.producers

    def check(self, body: Body) -> None:
        tally = self._tally
        if size_of(body) != self._size or not _ends_with(body, self._filler):
            tally.faults["damaged"] += 1
            return
        stamp = body if isinstance(body, bytes) else start_of(body, STAMP_SIZE)
        identity = read_i64_be(stamp, 0)
        serial, producer = identity >> PRODUCER_BITS, identity & ((1 << PRODUCER_BITS) - 1)
        if not 0 <= serial < tally.published or producer >= len(self._latest):
            tally.faults["damaged"] += 1
        elif self._queue != ANY_QUEUE and serial % self._queues != self._queue:
            tally.faults["sent to the wrong queue"] += 1
        elif not self._seen.add(serial):
            tally.faults["repeated"] += 1
        else:
            if self._keeps_order and serial < self._latest[producer]:
                tally.faults["out of order"] += 1
            self._latest[producer] = serial
            self._count(self.now - read_i64_be(stamp, 8))

    def _count(self, latency: i64) -> None:
        tally = self._tally
        if latency < -_CLOCK_TOLERANCE:
            tally.faults["early"] += 1
        tally.latency.record(latency if latency > 0 else 0)
        tally.delivered += 1
        tally.last_delivery_at = self.now


def _ends_with(body: Body, ending: bytes) -> bool:
    if isinstance(body, bytes):
        return body.endswith(ending)
    at = len(ending) - body.size  # where the part would start in the ending
    for part in body.parts:
        if not ending.startswith(part[max(-at, 0) :], max(at, 0)):
            return False
        at += len(part)
    return True


@final
class Consumer(Listener):
    """Without a checker it answers each message instead, and the reply is what gets checked."""

    def __init__(
        self, outbox: Outbox, checker: Checker | None, ack_every: i64, wake: Callable[[], None]
    ) -> None:
        self._outbox = outbox
        self._checker = checker
        self._ack_every = ack_every
        self._wake = wake
        self._tag: i64 = 0
        self._unacked: i64 = 0
        self._request_properties = b""
        self._reply_address = b""

    def before_batch(self) -> None:
        if self._checker is not None:
            self._checker.now = monotonic_ns()

    def on_delivery(self, message: Arrival) -> None:
        if self._checker is not None:
            self._checker.check(message.body)
        else:
            self._reply(message)
        if self._ack_every:
            self._tag = message.tag
            self._unacked += 1
            if self._unacked == self._ack_every:
                self.ack()

    def after_batch(self) -> None:
        self._wake()

    def ack(self) -> None:
        if self._unacked:
            self._outbox.ack(self._tag, self._unacked > 1)
            self._unacked = 0

    def _reply(self, request: Arrival) -> None:
        properties = request.properties()
        if properties != self._request_properties:
            self._request_properties = properties
            self._reply_address = make_address(b"", Properties(properties).text(REPLY_TO))
        self._outbox.publish(self._reply_address, NO_PROPERTIES, joined(request.body), False)
