"""From catalog entries to the configuration that a vhost runs with."""

from collections import defaultdict

from leveret.access.patterns import Allowance, Pattern
from leveret.management.entries import Entries, Entry
from leveret.management.values import table_from_json
from leveret.queues.arguments import CLASSIC
from leveret.scheduling import Scheduler
from leveret.storage import catalog
from leveret.storage.catalog import Change, Key
from leveret.vhost.policies import APPLIES_TO, Policy, VhostConfig, parse_definition

# Kinds of catalog entry. The first part of each key is a vhost's name.
VHOST = catalog.VHOST  # journal, description, tags, default_queue_type
VHOST_LIMITS = "vhost_limits"  # max-connections, max-queues
POLICY = "policy"  # also keyed by name: pattern, apply-to, priority, definition
OPERATOR_POLICY = "operator_policy"
VHOST_KINDS = (VHOST, VHOST_LIMITS, POLICY, OPERATOR_POLICY)

# Other kinds.
GLOBAL_PARAMETER = "global_parameter"  # keyed by name: value
PENDING_IMPORT = "pending_import"  # topology that is yet to be declared


def vhost_entry() -> Entry:
    return {"description": "", "tags": [], "default_queue_type": CLASSIC}


def make_policy(
    kind: str, name: str, entry: Entry, scheduler: Scheduler, allowance: Allowance | None = None
) -> Policy:
    """Raises ValueError if the entry is not a valid policy."""
    if entry["apply-to"] not in APPLIES_TO:
        raise ValueError(f"apply-to must be one of {', '.join(APPLIES_TO)}")
    values = parse_definition(table_from_json(entry["definition"]), kind == OPERATOR_POLICY)
    matches = Pattern(entry["pattern"], scheduler.spend, allowance).matches
    return Policy(name, matches, entry["apply-to"], entry["priority"], values)


class Configs:
    """Keeps each policy that it has made, since compiling a vhost's all at once takes long."""

    def __init__(self, entries: Entries, scheduler: Scheduler) -> None:
        self._entries = entries
        self._scheduler = scheduler
        self._made: dict[tuple[str, Key], tuple[Entry, Policy]] = {}
        # By kind and vhost: a policymaker's patterns must not use up an operator's time.
        self._allowances: dict[tuple[str, str], Allowance] = defaultdict(Allowance)

    def prepare(self, change: Change) -> None:
        kind, key, entry = change
        if kind in (POLICY, OPERATOR_POLICY) and entry is not None:
            self._policy(kind, key, entry)
        elif kind == VHOST and entry is None:
            for each in (POLICY, OPERATOR_POLICY):
                self._allowances.pop((each, key[0]), None)
        else:
            self._made.pop((kind, key), None)

    def of(self, vhost: str) -> VhostConfig:
        def policies(kind: str) -> tuple[Policy, ...]:
            own = self._entries.matching(kind, vhost)
            return tuple(self._policy(kind, key, own[key]) for key in sorted(own))

        def limit(name: str) -> int | None:
            value: int = self._entries[VHOST_LIMITS].get((vhost,), {}).get(name, -1)
            return value if value >= 0 else None

        return VhostConfig(
            self._entries[VHOST][vhost,]["default_queue_type"],
            limit("max-connections"),
            limit("max-queues"),
            policies(POLICY),
            policies(OPERATOR_POLICY),
        )

    def _policy(self, kind: str, key: Key, entry: Entry) -> Policy:
        made = self._made.get((kind, key))
        if made is None or made[0] is not entry:
            policy = make_policy(
                kind, key[1], entry, self._scheduler, self._allowances[kind, key[0]]
            )
            made = self._made[kind, key] = entry, policy
        return made[1]
