"""What a run does, and the named scenarios."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

STAMP_SIZE = 16  # each body starts with its serial number, its producer and a time
MAX_CONNECTIONS = 900  # select() and the usual limit on open files both end at 1,024


class ExchangeType(StrEnum):
    DEFAULT = "default"
    DIRECT = "direct"
    FANOUT = "fanout"
    TOPIC = "topic"
    HEADERS = "headers"


class QueueType(StrEnum):
    CLASSIC = "classic"
    QUORUM = "quorum"
    STREAM = "stream"


@dataclass(frozen=True)
class Workload:
    """Zero turns a feature off. The command's options have the same names, and explain them."""

    seconds: float = 10
    messages: int = 0
    rate: int = 0
    size: int = STAMP_SIZE
    producers: int = 1
    consumers: int = 1
    queues: int = 1
    queue_type: QueueType = QueueType.CLASSIC
    exchange: ExchangeType = ExchangeType.DEFAULT
    bindings: int = 0
    in_flight: int = 10_000
    prefetch: int = 0
    ack_every: int = 0
    persistent: bool = False
    confirms: int = 0
    transaction: int = 0
    task_headers: bool = False
    priorities: int = 0
    ttl: int = 0
    reply: bool = False
    replay: bool = False
    spread: float = 0

    @property
    def keys(self) -> int:
        """How many ways a message can be addressed. Key k leads to queue k modulo `queues`."""
        return self.bindings or self.queues

    @property
    def readers(self) -> int:
        """How many of a queue's consumers get each message."""
        return self.consumers if self.queue_type is QueueType.STREAM else 1

    @property
    def copies(self) -> int:
        """Deliveries for each publish."""
        return self.readers * (self.queues if self.exchange is ExchangeType.FANOUT else 1)

    @property
    def keeps_order(self) -> bool:
        return not (self.priorities or self.spread or self.reply)

    def check(self) -> None:
        """Raises ValueError if the options contradict each other."""
        stream = self.queue_type is QueueType.STREAM
        keyed = self.exchange not in (ExchangeType.DEFAULT, ExchangeType.FANOUT)
        connections = self.producers + self.consumers * self.queues
        mistakes = {
            "a run needs --seconds or --messages": not (self.seconds or self.messages),
            f"the limit is {MAX_CONNECTIONS} producers and consumers": connections
            > MAX_CONNECTIONS,
            "--prefetch has no effect with --ack-every 0": self.prefetch and not self.ack_every,
            "--ack-every cannot exceed --prefetch": 0 < self.prefetch < self.ack_every,
            "a channel cannot have both --confirms and --transaction": (
                self.confirms and self.transaction
            ),
            "--bindings needs a direct, topic or headers exchange": self.bindings and not keyed,
            "--bindings must be a multiple of --queues": self.bindings % self.queues,
            "a stream needs --prefetch": stream and not self.prefetch,
            "a stream has no --ttl or --priorities": stream and (self.ttl or self.priorities),
            "--reply needs one delivery for each message": self.reply and self.copies > 1,
            "--replay needs --confirms, to know when the queues are filled": (
                self.replay and not self.confirms
            ),
            "--replay goes with neither --reply nor --spread": (
                self.replay and (self.reply or self.spread)
            ),
            "--spread needs --messages": self.spread and not self.messages,
        }
        for mistake, made in mistakes.items():
            if made:
                raise ValueError(mistake)


def _acked(prefetch: int, size: int = 1024, **more: Any) -> Workload:
    return Workload(size=size, task_headers=True, prefetch=prefetch, ack_every=1, **more)


SCENARIOS = {
    "small": Workload(),
    "acked": _acked(100),
    "workers": _acked(1, size=256, producers=4, consumers=16),
    "topic": Workload(size=256, exchange=ExchangeType.TOPIC, queues=200),
    "fanout": Workload(size=256, exchange=ExchangeType.FANOUT, queues=20),
    "large": Workload(size=1_000_000, in_flight=20),
    "round-trip": Workload(size=256, in_flight=1),
    "durable": _acked(200, persistent=True, confirms=1000),
    "durable-many": _acked(100, persistent=True, confirms=100, producers=10, queues=100),
    "quorum": _acked(200, persistent=True, confirms=1000, queue_type=QueueType.QUORUM),
    "quorum-serial": _acked(1, persistent=True, confirms=1, queue_type=QueueType.QUORUM),
    "priority": Workload(size=256, priorities=10, prefetch=100, ack_every=1),
    "dead-letter": Workload(size=256, ttl=1),
    "headers": Workload(size=256, exchange=ExchangeType.HEADERS, queues=10, bindings=1000),
    "reply-to": Workload(size=256, reply=True, in_flight=1000),
    "transactions": _acked(200, persistent=True, transaction=100, producers=4),
    "stream-replay": Workload(
        seconds=0,
        messages=1_000_000,
        size=256,
        queue_type=QueueType.STREAM,
        persistent=True,
        confirms=5000,
        prefetch=5000,
        ack_every=500,
        replay=True,
    ),
    "backlog": _acked(
        10, seconds=0, messages=100_000, persistent=True, confirms=1000, queues=100, replay=True
    ),
    "delayed": Workload(
        seconds=0, messages=1_000_000, size=256, spread=100, persistent=True, confirms=1000
    ),
}
