"""What an operator has set for a vhost, and how its policies combine with declared arguments."""

from collections.abc import Callable
from typing import Any, Final, NamedTuple

from leveret.queues.arguments import ARGUMENTS, CLASSIC, QUORUM, STREAM, parse_arguments, text
from leveret.queues.settings import QueueSettings, QueueSpec
from leveret.routing.exchange import ExchangeSpec
from leveret.vhost.checks import ALTERNATE
from leveret.wire.tables import Table

EXCHANGE: Final = "exchange"
APPLIES_TO: Final = {
    "all": (EXCHANGE, CLASSIC, QUORUM, STREAM),
    "exchanges": (EXCHANGE,),
    "queues": (CLASSIC, QUORUM, STREAM),
    "classic_queues": (CLASSIC,),
    "quorum_queues": (QUORUM,),
    "streams": (STREAM,),
}
# Accepted so that RabbitMQ's policies can be imported. They tune things that Leveret lacks.
_IGNORED_PREFIXES: Final = ("ha-", "federation-", "max-in-memory-", "stream-")
_IGNORED: Final = (
    "initial-cluster-size",
    "queue-leader-locator",
    "queue-master-locator",
    "queue-mode",
    "queue-version",
    "target-group-size",
)


class Policy(NamedTuple):
    name: str
    matches: Callable[[str], bool]
    apply_to: str
    priority: int
    values: dict[str, Any]  # from `parse_definition`


class VhostConfig(NamedTuple):
    default_queue_type: str = CLASSIC
    max_connections: int | None = None
    max_queues: int | None = None
    policies: tuple[Policy, ...] = ()
    operator_policies: tuple[Policy, ...] = ()


def parse_definition(definition: Table, by_operator: bool) -> dict[str, Any]:
    """The values that take effect, by the name of their argument. Raises ValueError."""
    values = {}
    for key, field in definition.items():
        argument = ARGUMENTS.get(f"x-{key}")
        try:
            if argument and argument.policy and (argument.policy == "limit" or not by_operator):
                values[f"x-{key}"] = argument.parse(field)
            elif key == ALTERNATE and not by_operator:
                values[key] = text(field)
            elif key == "overflow":
                values["x-overflow"] = ARGUMENTS["x-overflow"].parse(field)
            elif not key.startswith(_IGNORED_PREFIXES) and key not in _IGNORED:
                raise ValueError(f"not a setting that {_kind(by_operator)} can have")
        except ValueError as error:
            raise ValueError(f"'{key}': {error}") from None
    return values


def _kind(by_operator: bool) -> str:
    return "an operator policy" if by_operator else "a policy"


def choose(policies: tuple[Policy, ...], kind: str, name: str) -> Policy | None:
    """The one that applies to an exchange, or to a queue of the given type."""
    if not policies:
        return None
    matching = [p for p in policies if kind in APPLIES_TO[p.apply_to] and p.matches(name)]
    return max(matching, key=lambda policy: policy.priority, default=None)


def settings_for(config: VhostConfig, spec: QueueSpec) -> QueueSettings:
    values = parse_arguments(spec.arguments, spec.name)
    policy = _apply(config.policies, spec, values, False)
    operator_policy = _apply(config.operator_policies, spec, values, True)
    return QueueSettings(spec.type, values, policy, operator_policy)


def _apply(
    policies: tuple[Policy, ...], spec: QueueSpec, values: dict[str, Any], overrides: bool
) -> str | None:
    """Adds the policy that applies, if any, to a queue's values, and returns its name."""
    policy = choose(policies, spec.type, spec.name)
    if policy is None:
        return None
    for name, value in policy.values.items():
        if not _reaches(policy, name, spec.type):
            continue
        if name not in values:
            values[name] = value
        elif ARGUMENTS[name].policy == "limit":
            values[name] = stricter(values[name], value)
        elif overrides:
            values[name] = value
    return policy.name


def stricter(one: int, other: int) -> int:
    """A negative limit stands for none."""
    return max(one, other) if min(one, other) < 0 else min(one, other)


def _reaches(policy: Policy, name: str, queue_type: str) -> bool:
    if name == "x-delivery-limit" and queue_type == CLASSIC:
        # RabbitMQ ignores it there, so a policy imported from it must not start to discard.
        return policy.apply_to == "classic_queues"
    return name in ARGUMENTS and queue_type in ARGUMENTS[name].types


def alternate_of(config: VhostConfig, spec: ExchangeSpec) -> str | None:
    if ALTERNATE in spec.arguments:
        return text(spec.arguments[ALTERNATE])
    policy = choose(config.policies, EXCHANGE, spec.name) if spec.name else None
    return policy.values.get(ALTERNATE) if policy else None
