"""A queue confirms a publish even if its limits then drop a message, so confirms are not enough."""

import asyncio
import math
from time import monotonic
from typing import Any

from leveret.client.connection import Connection
from leveret.client.errors import ClientError
from leveret.client.mailbox import Delivery
from leveret.migration.side import Side, look_at
from leveret.wire.properties import EXPIRATION, Properties

STATISTICS_SECONDS = 12  # RabbitMQ's figures are up to twice its five-second interval behind
FIGURES_PATIENCE = 30
_COLLECTION_SECONDS = 6  # RabbitMQ collects a queue's count and its size apart, each every 5 s
_LIMITS = ("max-length", "max-length-bytes")
_TTL = "message-ttl"
_EXPIRES = "expires"
_POLICY = "effective_policy_definition"
_DEAD_END = "a TTL would discard messages on the target, where it has no dead-letter exchange"


class Room:
    """What a queue of the target can still take."""

    def __init__(self, target: Side, connection: Connection, queue: str) -> None:
        self._target = target
        self._connection = connection
        self._queue = queue
        self._most_messages = self._bytes_left = math.inf
        self._is_dead_end = False

    async def measure(self, export: dict[str, Any]) -> dict[str, Any]:
        """`export` is the target's definitions. Returns the queue, as its HTTP API shows it."""
        vhost = self._connection.url.vhost or "/"
        policies = [policy["definition"] for policy in export.get("policies", ())]
        policies += [
            parameter["value"]["definition"]
            for parameter in export.get("parameters", ())
            if parameter["component"] == "operator_policy"
        ]
        limits = (*_LIMITS, _TTL, _EXPIRES)
        policies_matter = any(limit in policy for policy in policies for limit in limits)
        started = stale_at = monotonic()
        counts = set()
        settling = _COLLECTION_SECONDS if self._connection.figures_lag else 0
        while True:
            ready, _ = await look_at(self._connection, self._queue)
            queue: dict[str, Any] = await self._target.get("queues", vhost, self._queue)
            self._most_messages, most_bytes = (_length_limit(queue, name) for name in _LIMITS)
            self._bytes_left = most_bytes - (queue.get("message_bytes_ready", 0) if ready else 0)
            knows_policy = _POLICY in queue or not policies_matter
            if not (is_counted := queue.get("messages_ready") == ready):
                stale_at = monotonic()
            is_sized = is_counted and monotonic() >= stale_at + settling
            # In use, it never agrees for long. Figures that move are recent enough by then.
            counts.add(queue.get("messages_ready"))
            is_followed = len(counts) > 2 and monotonic() >= started + STATISTICS_SECONDS
            knows_bytes = not ready or most_bytes == math.inf or is_sized or is_followed
            if knows_policy and knows_bytes:
                return queue
            if monotonic() > started + FIGURES_PATIENCE:
                raise ClientError("cannot tell whether its limits on the target leave room")
            await asyncio.sleep(0.25)

    async def check_dead_letters(
        self, source: Side, here: dict[str, Any], there: dict[str, Any]
    ) -> None:
        """What would expire into an exchange on the source must not expire into nothing."""
        is_kept = await _keeps_the_dead(source, _with_policy(here, there))
        self._is_dead_end = is_kept and not await _keeps_the_dead(self._target, there)
        if self._is_dead_end and _least(there, _TTL) < math.inf:
            raise ClientError(_DEAD_END)

    def limits_bytes(self) -> bool:
        return self._bytes_left < math.inf

    async def claim(self, batch: list[Delivery]) -> None:
        if self._is_dead_end and any(Properties(each.properties).has(EXPIRATION) for each in batch):
            raise ClientError(_DEAD_END)
        size = sum(len(each.body) for each in batch)
        await self.check(len(batch), size)
        self._bytes_left -= size

    async def check(self, messages: int, size: int) -> None:
        ready = 0
        if self._most_messages < math.inf:
            ready, _ = await look_at(self._connection, self._queue)
        if ready + messages > self._most_messages or size > self._bytes_left:
            raise ClientError("its length limit on the target would discard messages")


def check_lifetime(source: dict[str, Any], target: dict[str, Any]) -> None:
    """Refuses a target queue that would go, or let its messages go, sooner than the source's."""
    source = _with_policy(source, target)
    if _least(target, _TTL) < _least(source, _TTL):
        raise ClientError("its shorter TTL on the target would discard messages")
    for is_frailer, quality in (
        (_least(target, _EXPIRES) < _least(source, _EXPIRES), "expires sooner"),
        (source["durable"] and not target["durable"], "is not durable"),
        (target["auto_delete"] and not source["auto_delete"], "is auto-delete"),
    ):
        if is_frailer:
            raise ClientError(f"it {quality} on the target, which would discard messages")


def _with_policy(source: dict[str, Any], target: dict[str, Any]) -> dict[str, Any]:
    """RabbitMQ shows a new queue's policy only late, and the target was given the same policies."""
    return {_POLICY: target.get(_POLICY)} | source


async def _keeps_the_dead(side: Side, queue: dict[str, Any]) -> bool:
    for name in _values(queue, "dead-letter-exchange")[:1]:  # an argument wins over a policy
        return not name or await side.find("exchanges", queue["vhost"], name) is not None
    return False


def seconds_unused(queue: dict[str, Any]) -> float:
    """For which it may go without consumers before it is deleted."""
    return _least(queue, _EXPIRES) / 1000


def _length_limit(queue: dict[str, Any], name: str) -> float:
    # With reject-publish-dlx a refused message is dead-lettered there, and would exist twice.
    # Whether an argument or a policy wins is each broker's choice, so both must agree.
    return (
        math.inf if set(_values(queue, "overflow")) == {"reject-publish"} else _least(queue, name)
    )


def _least(queue: dict[str, Any], name: str) -> float:
    return float(min(_values(queue, name), default=math.inf))


def _values(queue: dict[str, Any], name: str) -> list[Any]:
    """What its arguments and its policies say about one setting."""
    arguments, policy = queue.get("arguments") or {}, queue.get(_POLICY) or {}
    return [each for each in (arguments.get(f"x-{name}"), policy.get(name)) if each is not None]
