"""From catalog entries to the configuration that a vhost runs with."""

from collections.abc import Iterable
from typing import Any

from leveret.access.patterns import Pattern
from leveret.management.values import table_from_json
from leveret.queues.arguments import CLASSIC
from leveret.scheduling import Scheduler
from leveret.storage.catalog import Key
from leveret.vhost.policies import APPLIES_TO, Policy, VhostConfig, parse_definition

# Kinds of catalog entry. The first part of each key is a vhost's name.
VHOST = "vhost"  # journal, description, tags, default_queue_type
VHOST_LIMITS = "vhost_limits"  # max-connections, max-queues
POLICY = "policy"  # also keyed by name: pattern, apply-to, priority, definition
OPERATOR_POLICY = "operator_policy"
VHOST_KINDS = (VHOST, VHOST_LIMITS, POLICY, OPERATOR_POLICY)

# Other kinds.
GLOBAL_PARAMETER = "global_parameter"  # keyed by name: value
PENDING_IMPORT = "pending_import"  # topology that is yet to be declared

Entry = dict[str, Any]
Entries = dict[str, dict[Key, Entry]]


def vhost_entry(
    description: str = "", tags: Iterable[str] = (), default_queue_type: str = CLASSIC
) -> Entry:
    return {"description": description, "tags": [*tags], "default_queue_type": default_queue_type}


def make_policy(kind: str, name: str, entry: Entry, scheduler: Scheduler) -> Policy:
    """Raises ValueError if the entry is not a valid policy."""
    if entry["apply-to"] not in APPLIES_TO:
        raise ValueError(f"apply-to must be one of {', '.join(APPLIES_TO)}")
    values = parse_definition(table_from_json(entry["definition"]), kind == OPERATOR_POLICY)
    matches = Pattern(entry["pattern"], scheduler.spend).matches
    return Policy(name, matches, entry["apply-to"], entry["priority"], values)


def make_config(vhost: str, entries: Entries, scheduler: Scheduler) -> VhostConfig:
    def policies(kind: str) -> tuple[Policy, ...]:
        own = sorted((key[1], entry) for key, entry in entries[kind].items() if key[0] == vhost)
        return tuple(make_policy(kind, name, entry, scheduler) for name, entry in own)

    def limit(name: str) -> int | None:
        value: int = entries[VHOST_LIMITS].get((vhost,), {}).get(name, -1)
        return value if value >= 0 else None

    return VhostConfig(
        entries[VHOST][vhost,]["default_queue_type"],
        limit("max-connections"),
        limit("max-queues"),
        policies(POLICY),
        policies(OPERATOR_POLICY),
    )
