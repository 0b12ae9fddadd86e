"""The kinds of traffic in a soak, and what its clients tell the checker."""

import os
import zlib
from typing import NamedTuple

BATCH = 10  # messages that a publisher sends between pauses
PAUSE_SECONDS = 0.1
PREFETCH = 50
_SIZES = (0, 40, 300, 1000, 1000, 4000, 20_000)
_LARGE, _LARGE_EVERY = 300_000, 499


class Flow(NamedTuple):
    """One publisher and one consumer. `queues` has the arguments of each, first to last."""

    publisher: str
    consumer: str
    queues: dict
    priorities: int = 1
    transactional: bool = False
    retries_every: int = 0

    @property
    def entrance(self):
        return next(iter(self.queues))

    @property
    def exit(self):
        return next(reversed(self.queues))


_EXPIRING = {
    "x-message-ttl": 300,
    "x-dead-letter-exchange": "",
    "x-dead-letter-routing-key": "dead",
}
_RETRYING = {"x-delayed-retry-min": 200, "x-delayed-retry-type": "returned"}
FLOWS = {
    "classic": Flow("pika", "aio_pika", {"classic": {}}),
    "quorum": Flow("aio_pika", "pika", {"quorum": {"x-queue-type": "quorum"}}),
    "priority": Flow("aio_pika", "pika", {"priority": {"x-max-priority": 3}}, priorities=3),
    "expiry": Flow("aio_pika", "aio_pika", {"expiring": _EXPIRING, "dead": {}}),
    "retry": Flow("pika", "pika", {"retry": _RETRYING}, retries_every=7),
    "transaction": Flow("pika", "pika", {"transaction": {}}, transactional=True),
}


def report(*words):
    """All clients share one pipe. A line is one write, so a kill cannot leave half of it."""
    os.write(1, " ".join(map(str, words)).encode()[:500] + b"\n")


def label(flow, session, index):
    """The run, number and priority of a session's message. Order holds within a priority."""
    number, priority = divmod(index, flow.priorities)
    return f"{flow.exit}/{session}/{priority}", number, priority


def body_of(run, number):
    size = _SIZES[number % len(_SIZES)] if (number + 1) % _LARGE_EVERY else _LARGE
    head = f"{run} {number} ".encode()
    return head + zlib.crc32(head).to_bytes(4) * (size // 4)


def take(flow, body, redelivered):
    """Reports a delivery. Returns whether to ack it, rather than send it back for a retry."""
    run, number, _ = body.split(b" ", 2)
    run, number = run.decode(), int(number)
    if body != body_of(run, number):
        report("fault", run, number, "was altered")
    is_done = redelivered or not flow.retries_every or number % flow.retries_every != 0
    report("done" if is_done else "returned", run, number, int(redelivered))
    return is_done
