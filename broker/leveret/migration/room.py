"""A full queue confirms a publish and drops its oldest message, so confirms are not enough."""

import asyncio
import math
from time import monotonic
from typing import Any

from leveret.client.connection import Connection
from leveret.client.errors import ClientError
from leveret.migration.side import Side, look_at

STATISTICS_SECONDS = 12  # RabbitMQ's figures are up to twice its five-second interval behind
_LIMITS = ("max-length", "max-length-bytes")


class Room:
    """What a queue of the target can still take."""

    def __init__(self, target: Side, connection: Connection, queue: str) -> None:
        self._target = target
        self._connection = connection
        self._queue = queue
        self._most_messages = self._bytes_left = math.inf

    async def measure(self, export: dict[str, Any]) -> None:
        """`export` is the target's definitions."""
        vhost = self._connection.url.vhost or "/"
        policies = [policy["definition"] for policy in export.get("policies", ())]
        policies += [
            parameter["value"]["definition"]
            for parameter in export.get("parameters", ())
            if parameter["component"] == "operator_policy"
        ]
        policies_matter = any(limit in policy for policy in policies for limit in _LIMITS)
        deadline = monotonic() + STATISTICS_SECONDS
        while True:
            ready, _ = await look_at(self._connection, self._queue)
            queue = await self._target.get("queues", vhost, self._queue)
            self._most_messages, most_bytes = (_limit(queue, name) for name in _LIMITS)
            self._bytes_left = most_bytes - (queue.get("message_bytes_ready", 0) if ready else 0)
            knows_policy = "effective_policy_definition" in queue or not policies_matter
            knows_bytes = (
                not ready or most_bytes == math.inf or queue.get("messages_ready") == ready
            )
            if knows_policy and knows_bytes:
                return
            if monotonic() > deadline:
                raise ClientError("cannot tell whether its length limit on the target leaves room")
            await asyncio.sleep(0.25)

    async def claim(self, messages: int, size: int) -> None:
        self._bytes_left -= size
        ready = 0
        if self._most_messages < math.inf:
            ready, _ = await look_at(self._connection, self._queue)
        if ready + messages > self._most_messages or self._bytes_left < 0:
            raise ClientError("its length limit on the target would discard messages")


def _limit(queue: dict[str, Any], name: str) -> float:
    arguments, policy = queue.get("arguments") or {}, queue.get("effective_policy_definition") or {}
    # With reject-publish-dlx a refused message is dead-lettered there, and would exist twice.
    if arguments.get("x-overflow", policy.get("overflow")) == "reject-publish":
        return math.inf
    return float(min(arguments.get(f"x-{name}", math.inf), policy.get(name, math.inf)))
