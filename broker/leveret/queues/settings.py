"""What a queue's arguments mean for its behaviour."""

import math
from typing import Any, Final, NamedTuple, final

from mypy_extensions import i64, mypyc_attr

from leveret.queues.arguments import QUORUM
from leveret.queues.consumer import FAILED, RETURNED
from leveret.scheduling import NEVER
from leveret.wire.properties import MAX_TTL
from leveret.wire.tables import Table

UNLIMITED: Final = NEVER
DEFAULT_DELIVERY_LIMIT: Final = 20
_QUORUM_HIGH_PRIORITY: Final = 5


class QueueSpec(NamedTuple):
    """A queue as it is declared."""

    name: str
    type: str
    durable: bool
    auto_delete: bool
    arguments: Table
    creator: str = ""
    earlier_arguments: tuple[Table, ...] = ()  # from before an operator changed them


@final
@mypyc_attr(acyclic=True)
class QueueSettings:
    """Built from parsed arguments. Times are in milliseconds."""

    def __init__(
        self,
        queue_type: str,
        values: dict[str, Any],
        policy: str | None = None,
        operator_policy: str | None = None,
    ) -> None:
        self.policy = policy  # the names of those that had a part in the values
        self.operator_policy = operator_policy
        self.is_quorum: bool = queue_type == QUORUM
        self.message_ttl: i64 = values.get("x-message-ttl", UNLIMITED)
        self.expires: i64 = values.get("x-expires", UNLIMITED)
        self.max_age: i64 = values.get("x-max-age", UNLIMITED)
        self.max_priority: i64 = values.get("x-max-priority", -1)
        self.single_active: bool = values.get("x-single-active-consumer", False)
        self.consumer_timeout: i64 = values.get("x-consumer-timeout", 0)

        self.max_length: i64 = values.get("x-max-length", UNLIMITED)
        self.max_bytes: i64 = values.get("x-max-length-bytes", UNLIMITED)
        overflow: str = values.get("x-overflow", "drop-head")
        limited = self.max_length != UNLIMITED or self.max_bytes != UNLIMITED
        self.drops_head: bool = limited and overflow == "drop-head"
        self.refuses: bool = limited and overflow != "drop-head"
        self.dead_letters_refused: bool = overflow == "reject-publish-dlx"

        self.dead_letter_exchange: str | None = values.get("x-dead-letter-exchange")
        self.dead_letter_key: str | None = values.get("x-dead-letter-routing-key")
        self.at_least_once: bool = values.get("x-dead-letter-strategy") == "at-least-once"

        self.retry_type: str = values.get("x-delayed-retry-type", "all")
        self.retry_min: i64 = values.get("x-delayed-retry-min", 0)
        self.retry_max: i64 = values.get("x-delayed-retry-max", MAX_TTL)
        self.retry_multiplier: float = values.get("x-delayed-retry-multiplier", 0.0)

        limited_by_default = self.is_quorum or (
            self.retry_min > 0 and self.retry_type != "disabled"
        )
        self.limit_is_default: bool = "x-delivery-limit" not in values
        self.counts_deliveries: bool = limited_by_default or not self.limit_is_default
        limit: int = values.get("x-delivery-limit", DEFAULT_DELIVERY_LIMIT)
        self.delivery_limit: i64 = limit if self.counts_deliveries and limit >= 0 else UNLIMITED

    def lane_for(self, priority: i64) -> i64:
        if self.max_priority >= 0:
            return min(priority, self.max_priority)
        return 1 if self.is_quorum and priority >= _QUORUM_HIGH_PRIORITY else 0

    def retry_delay(self, outcome: i64, attempt: int) -> i64:
        applies = (
            self.retry_type == "all"
            or (self.retry_type == "failed" and outcome == FAILED)
            or (self.retry_type == "returned" and outcome == RETURNED)
        )
        if not self.retry_min or not applies:
            return 0
        factor = float(attempt)
        if self.retry_multiplier:
            # Capped at a power that is past every maximum, so that it cannot overflow.
            powers = min(attempt - 1, int(40 / math.log(self.retry_multiplier + 1e-9)))
            factor = math.pow(self.retry_multiplier, powers)
        return round(min(float(self.retry_min) * factor, float(self.retry_max)))
