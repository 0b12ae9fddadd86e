"""What a declaration must satisfy: its name, its arguments, and agreement with what exists."""

import base64
import logging
import os
from collections.abc import Collection
from difflib import get_close_matches
from typing import Final

from leveret.queues import arguments as queue_arguments
from leveret.queues.settings import QueueSpec
from leveret.routing.exchange import ExchangeSpec, make_matcher
from leveret.wire import tables
from leveret.wire.errors import AccessRefused, PreconditionFailed
from leveret.wire.tables import Table

logger: Final = logging.getLogger(__name__)

ALTERNATE: Final = "alternate-exchange"
EXCHANGE_ARGUMENTS: Final = (ALTERNATE, "x-delayed-type", "hash-header", "hash-property")
CONSUMER_ARGUMENTS: Final = (
    "x-priority",
    "x-stream-offset",
    "x-consumer-timeout",
    "x-cancel-on-ha-failover",
    "x-stream-filter",
    "x-stream-match-unfiltered",
)
_MOST_REMEMBERED: Final = 1000
_MOST_PER_TABLE: Final = 8  # finding the nearest name can take a millisecond


def generated_name(prefix: str) -> str:
    return prefix + base64.urlsafe_b64encode(os.urandom(16)).decode().rstrip("=")


def clean_name(name: str) -> str:
    return name.replace("\n", "").replace("\r", "")


def check_new_name(kind: str, name: str) -> None:
    if name.startswith("amq."):
        raise AccessRefused(f"{kind} name '{name}' contains reserved prefix 'amq.*'")


def check_not_default(exchange_name: str) -> None:
    if not clean_name(exchange_name):
        raise AccessRefused("operation not permitted on the default exchange")


def check_exchange_arguments(spec: ExchangeSpec, owner: str) -> None:
    make_matcher(spec.type, spec.arguments)
    if field := spec.arguments.get(ALTERNATE):
        queue_arguments.parse_argument(ALTERNATE, field, queue_arguments.text, owner)


def queue_type(arguments: Table, default: str, can_be_any_type: bool, owner: str) -> str:
    """Checks the arguments on the way."""
    values = queue_arguments.parse_arguments(arguments, owner)
    return str(values.get("x-queue-type", default if can_be_any_type else queue_arguments.CLASSIC))


def check_new_queue(spec: QueueSpec, exclusive: bool, owner: str) -> None:
    queue_arguments.check_type_allows(spec.type, spec.arguments, owner)
    if spec.type == queue_arguments.CLASSIC:
        return
    for name, present in (
        ("exclusive-owner", exclusive),
        ("auto-delete", spec.auto_delete),
        ("non-durable", not spec.durable),
    ):
        if present:
            raise PreconditionFailed(f"invalid property '{name}' for {owner}")


def check_same_queue(received: QueueSpec, current: QueueSpec, owner: str) -> None:
    _same("durable", received.durable, current.durable, owner)
    _same("auto_delete", received.auto_delete, current.auto_delete, owner)
    _same("x-queue-type", received.type, current.type, owner)
    if received.arguments == current.arguments:
        return
    names = queue_arguments.compared_arguments(current.type)
    for earlier in current.earlier_arguments:
        if _difference(names, received.arguments, earlier) is None:
            return
    _same_arguments(names, received.arguments, current.arguments, owner)


def check_same_exchange(received: ExchangeSpec, current: ExchangeSpec, owner: str) -> None:
    _same("type", received.type, current.type, owner)
    _same("durable", received.durable, current.durable, owner)
    _same("auto_delete", received.auto_delete, current.auto_delete, owner)
    _same("internal", received.internal, current.internal, owner)
    _same_arguments([ALTERNATE, "x-delayed-type"], received.arguments, current.arguments, owner)


def _same(name: str, received: str | bool, current: str | bool, owner: str) -> None:
    if received != current:
        raise _inequivalent(name, owner, f"'{_shown(received)}'", f"'{_shown(current)}'")


def _same_arguments(names: list[str], received: Table, current: Table, owner: str) -> None:
    name = _difference(names, received, current)
    if name is None:
        return
    theirs, ours = received.get(name), current.get(name)
    if theirs is None or ours is None:
        raise _inequivalent(name, owner, _with_type(theirs), _with_type(ours))
    raise _inequivalent(name, owner, f"'{_value(theirs)}'", f"'{_value(ours)}'")


def _difference(names: list[str], received: Table, current: Table) -> str | None:
    for name in names:
        if _value(received.get(name, tables.VOID)) != _value(current.get(name, tables.VOID)):
            return name
    return None


def _inequivalent(name: str, owner: str, received: str, current: str) -> PreconditionFailed:
    return PreconditionFailed(
        f"inequivalent arg '{name}' for {owner}: received {received} but current is {current}"
    )


def _shown(value: str | bool) -> str:
    return value if isinstance(value, str) else str(value).lower()


def _with_type(field: bytes | None) -> str:
    if field is None:
        return "none"
    return f"the value '{_value(field)}' of type '{tables.type_name(field)}'"


def _value(field: bytes) -> object:
    if (text := tables.as_text(field)) is not None:
        return text.decode(errors="replace")
    if tables.type_name(field) == "bool":
        return _shown(field != tables.FALSE)
    integer = tables.as_integer(field)
    return tables.as_number(field) if integer is None else integer


class Spelling:
    """Warns, once for each name, of `x-` arguments that have no effect."""

    def __init__(self) -> None:
        self._reported: set[str] = set()

    def check(self, arguments: Table, known: Collection[str], owner: str) -> None:
        unknown = [name for name in arguments if name.startswith("x-") and name not in known]
        for name in unknown[:_MOST_PER_TABLE]:
            if name not in self._reported and len(self._reported) < _MOST_REMEMBERED:
                self._reported.add(name)
                (nearest,) = get_close_matches(name, known, n=1, cutoff=0)
                logger.warning(
                    "Unknown argument %r on %r has no effect. The nearest known one is %r",
                    name,
                    owner,
                    nearest,
                )
