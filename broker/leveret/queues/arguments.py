"""The arguments that a queue can have. Validation, equivalence and policies all read this table."""

import re
from collections.abc import Callable
from typing import Any, Final, NamedTuple

from leveret.wire import tables
from leveret.wire.errors import PreconditionFailed
from leveret.wire.properties import MAX_TTL
from leveret.wire.tables import Table

CLASSIC: Final = "classic"
QUORUM: Final = "quorum"
STREAM: Final = "stream"
QUEUE_TYPES: Final = (CLASSIC, QUORUM, STREAM)
_WORK: Final = (CLASSIC, QUORUM)

_LARGEST: Final = 1 << 60
_MILLISECONDS: Final = {"s": 1000, "m": 60_000, "h": 3_600_000, "D": 86_400_000}
_MILLISECONDS.update(M=30 * _MILLISECONDS["D"], Y=365 * _MILLISECONDS["D"])

Parser = Callable[[bytes], Any]  # raises ValueError, saying what it expected


def whole_number(least: int, most: int | None = None) -> Parser:
    def parse(field: bytes) -> int:
        number = tables.as_integer(field)
        if number is None:
            raise ValueError(f"expected integer, got {tables.type_name(field)}")
        if number < least:
            raise ValueError(f"expected at least {least}, got {number}")
        if most is not None and number > most:
            raise ValueError(f"expected at most {most}, got {number}")
        return min(number, _LARGEST)

    return parse


def text(field: bytes) -> str:
    value = tables.as_text(field)
    if value is None:
        raise ValueError(f"expected string, got {tables.type_name(field)}")
    if len(value) > 255:
        raise ValueError(f"expected at most 255 bytes, got {len(value)}")
    return value.decode()


def _one_of(*choices: str) -> Parser:
    def parse(field: bytes) -> str:
        if (value := text(field)) not in choices:
            raise ValueError(f"expected {' or '.join(choices)}, got '{value}'")
        return value

    return parse


def flag(field: bytes) -> bool:
    if tables.type_name(field) != "bool":
        raise ValueError(f"expected bool, got {tables.type_name(field)}")
    return field != tables.FALSE


def _factor(field: bytes) -> float:
    number = tables.as_number(field)
    if number is None or not 1 <= number <= 1000:
        raise ValueError("expected a number from 1 to 1000")
    return number


def duration(field: bytes) -> int:
    """Milliseconds, from such as `7D`."""
    parts = re.fullmatch(r"([0-9]+)([YMDhms])", text(field))
    if parts is None:
        raise ValueError(f"expected a number and one of Y, M, D, h, m, s, got '{text(field)}'")
    return min(int(parts[1]) * _MILLISECONDS[parts[2]], _LARGEST)


class Argument(NamedTuple):
    parse: Parser
    types: tuple[str, ...]
    compared: bool = True  # when the queue is declared again
    # What a policy may do, under the name without `x-`: nothing, give a "default", or set a
    # "limit", where the lower of policy and argument holds.
    policy: str = ""


ARGUMENTS: Final = {
    "x-queue-type": Argument(_one_of(*QUEUE_TYPES), QUEUE_TYPES, compared=False),
    "x-message-ttl": Argument(whole_number(0, MAX_TTL), _WORK, policy="limit"),
    "x-expires": Argument(whole_number(1, MAX_TTL), _WORK, policy="limit"),
    "x-max-length": Argument(whole_number(0), _WORK, policy="limit"),
    "x-max-length-bytes": Argument(whole_number(0), QUEUE_TYPES, policy="limit"),
    "x-overflow": Argument(
        _one_of("drop-head", "reject-publish", "reject-publish-dlx"), _WORK, policy="default"
    ),
    "x-dead-letter-exchange": Argument(text, _WORK, policy="default"),
    "x-dead-letter-routing-key": Argument(text, _WORK, policy="default"),
    "x-dead-letter-strategy": Argument(
        _one_of("at-most-once", "at-least-once"), _WORK, policy="default"
    ),
    "x-max-priority": Argument(whole_number(0, 255), _WORK),
    "x-single-active-consumer": Argument(flag, _WORK),
    "x-consumer-timeout": Argument(whole_number(1), QUEUE_TYPES, compared=False, policy="default"),
    "x-delivery-limit": Argument(whole_number(-(1 << 63)), _WORK, policy="limit"),
    "x-delayed-retry-min": Argument(whole_number(0, MAX_TTL), _WORK, policy="default"),
    "x-delayed-retry-max": Argument(whole_number(0, MAX_TTL), _WORK, policy="default"),
    "x-delayed-retry-multiplier": Argument(_factor, _WORK, policy="default"),
    "x-delayed-retry-type": Argument(
        _one_of("all", "failed", "returned", "disabled"), _WORK, policy="default"
    ),
    "x-max-age": Argument(duration, (STREAM,), policy="limit"),
    # These tune RabbitMQ's storage and replication. They are checked and remembered, no more.
    "x-queue-mode": Argument(_one_of("default", "lazy"), (CLASSIC,)),
    "x-queue-version": Argument(whole_number(1, 2), (CLASSIC,)),
    "x-queue-master-locator": Argument(text, (CLASSIC,)),
    "x-queue-leader-locator": Argument(
        _one_of("client-local", "balanced", "random", "least-leaders", "min-masters"), QUEUE_TYPES
    ),
    "x-quorum-initial-group-size": Argument(whole_number(1), (QUORUM,)),
    "x-quorum-target-group-size": Argument(whole_number(0), QUEUE_TYPES, compared=False),
    "x-max-in-memory-length": Argument(whole_number(0), (QUORUM,)),
    "x-max-in-memory-bytes": Argument(whole_number(0), (QUORUM,)),
    "x-initial-cluster-size": Argument(whole_number(1), (STREAM,)),
    "x-stream-max-segment-size-bytes": Argument(whole_number(0), (STREAM,)),
    "x-stream-filter-size-bytes": Argument(whole_number(0), QUEUE_TYPES, compared=False),
}


def parse_argument(name: str, field: bytes, parse: Parser, owner: str) -> Any:
    """`owner` describes the queue or exchange, for the error."""
    try:
        return parse(field)
    except ValueError as error:
        raise PreconditionFailed(f"invalid arg '{name}' for {owner}: {error}") from None


def parse_arguments(arguments: Table, owner: str) -> dict[str, Any]:
    """The values of the known arguments."""
    values = {
        name: parse_argument(name, field, ARGUMENTS[name].parse, owner)
        for name, field in arguments.items()
        if name in ARGUMENTS
    }
    if "x-dead-letter-routing-key" in values and "x-dead-letter-exchange" not in values:
        raise PreconditionFailed(
            f"invalid arg 'x-dead-letter-routing-key' for {owner}: "
            "it needs x-dead-letter-exchange too"
        )
    return values


def check_type_allows(queue_type: str, arguments: Table, owner: str) -> None:
    for name in arguments:
        if name in ARGUMENTS and queue_type not in ARGUMENTS[name].types:
            raise PreconditionFailed(f"invalid arg '{name}' for {owner} of queue type {queue_type}")


def compared_arguments(queue_type: str) -> list[str]:
    return [name for name, rule in ARGUMENTS.items() if rule.compared and queue_type in rule.types]
