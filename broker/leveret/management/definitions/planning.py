"""Checks a whole document, and works out what importing it will change."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct

from leveret.access.access import PERMISSION, TOPIC_PERMISSION, USER, USER_LIMITS
from leveret.management import accounts, tenancy
from leveret.management.catalog_rows import checked_limits
from leveret.management.definitions import document
from leveret.management.definitions.document import Document
from leveret.management.definitions.exporting import topology_of
from leveret.management.definitions.rehearsal import Rehearsal
from leveret.management.entries import Entry
from leveret.management.forms import check_name
from leveret.management.operator import Operator
from leveret.management.pacing import in_slices, paced_clear, paced_map
from leveret.management.parameters import COMPONENTS, global_parameter_entry, parameter_change
from leveret.management.policies import policy_entry
from leveret.management.vhost_config import GLOBAL_PARAMETER, POLICY, VHOST, VHOST_LIMITS
from leveret.queues.arguments import CLASSIC
from leveret.storage.catalog import Change, Key
from leveret.wire.errors import AmqpError, InternalError, NotFound, PreconditionFailed

Declaration = document.Exchange | document.Queue | document.Binding

_MOST_NAMED = 1000


class Plan:
    """Items that name no vhost go to `home`. With `only_home`, all do, and users are left out."""

    def __init__(self, operator: Operator, home: str, only_home: bool) -> None:
        self.changes: dict[tuple[str, Key], Entry | None] = {}
        self.declarations: dict[str, list[Declaration]] = defaultdict(list)
        self.warnings: list[str] = []
        self._operator = operator
        self._node = operator.node
        self._home = home
        self._only_home = only_home
        self._needed: set[tuple[str, Key]] = set()
        self._rehearsals: dict[str, Rehearsal] = {}

    async def add(self, given: Document) -> None:
        self.warnings += [f"unknown section '{name}' is ignored" for name in given.unknown_sections]
        if not self._only_home:
            await self._add_users(given.users)
            await _each("vhosts", given.vhosts, self._add_vhost)
            await _each("permissions", given.permissions, self._add_permission)
            await _each("topic_permissions", given.topic_permissions, self._add_permission)
            await _each("global_parameters", given.global_parameters, self._add_global_parameter)
        elif given.users or given.permissions or given.topic_permissions:
            self.warnings.append("users and permissions are not imported into a single vhost")
        await _each("parameters", given.parameters, self._add_parameter)
        await _each("policies", given.policies, self._add_policy)
        if self._node.peers is not None:
            await self._learn_what_exists([*given.exchanges, *given.queues, *given.bindings])
        await _each("exchanges", given.exchanges, self._add_declaration)
        await _each("queues", given.queues, self._add_declaration)
        await _each("bindings", given.bindings, self._add_declaration)
        for vhost, rehearsal in self._rehearsals.items():
            self._check_queues(vhost, rehearsal)
            await paced_clear(rehearsal.queues)

    def catalog_changes(self) -> Iterator[Change]:
        """Raises if a user or vhost that it counted on has gone in the meantime."""
        for (kind, key), value in self.changes.items():
            yield Change(kind, key, value)
        for kind, key in self._needed - self.changes.keys():
            self._require(kind, key[0])

    def _entry(self, kind: str, *key: str) -> Entry | None:
        return self.changes.get((kind, key)) or self._node.entries[kind].get(key)

    def _require(self, kind: str, name: str) -> str:
        if self._entry(kind, name) is None:
            raise NotFound(f"no {kind} '{name}'")
        self._needed.add((kind, (name,)))
        return name

    def _vhost(self, named: str) -> str:
        return self._require(VHOST, self._home if self._only_home or not named else named)

    def _put(self, changes: Iterable[Change]) -> None:
        self.changes |= {(kind, key): value for kind, key, value in changes}

    async def _add_users(self, users: list[document.User]) -> None:
        hashes = {}
        async for part in in_slices(users):
            for user in part:
                hashes[user.name] = await accounts.password_for(self._node, user.name, user)

        def add(user: document.User) -> None:
            name = check_name(user.name, "the name")
            entry = accounts.user_entry(user, hashes[name], self._entry(USER, name))
            self.changes[USER, (name,)] = entry
            if user.limits:
                self.changes[USER_LIMITS, (name,)] = checked_limits(user.limits, accounts.LIMITS)

        await _each("users", users, add)

    def _add_vhost(self, vhost: document.Vhost) -> None:
        self._put(tenancy.vhost_changes(self._operator, vhost.name, vhost))
        if vhost.metadata is not None:
            self.changes[VHOST, (vhost.name,)] = vhost.metadata.entry(
                self._entry(VHOST, vhost.name)
            )

    def _add_permission(self, item: document.Permission | document.TopicPermission) -> None:
        key = (self._require(USER, item.user), self._require(VHOST, item.vhost))
        if isinstance(item, document.Permission):
            self.changes[PERMISSION, key] = item.entry()
        else:
            self.changes[TOPIC_PERMISSION, (*key, item.exchange)] = item.entry()

    def _add_global_parameter(self, item: document.GlobalParameter) -> None:
        if item.name != "internal_cluster_id":  # which belongs to the broker that exported it
            self.changes[GLOBAL_PARAMETER, (item.name,)] = global_parameter_entry(
                item.name, item.value
            )

    def _add_parameter(self, item: document.Parameter) -> None:
        vhost = self._vhost(item.vhost)
        if item.component in COMPONENTS:
            self._put([parameter_change(self._node, item.component, vhost, item.name, item.value)])
        else:
            self.warnings.append(
                f"{item.component} '{item.name}' in vhost '{vhost}' is not imported: "
                "Leveret does not run it"
            )

    def _add_policy(self, item: document.Policy) -> None:
        vhost = self._vhost(item.vhost)
        entry = policy_entry(POLICY, item.name, item, self._node.scheduler)
        self.changes[POLICY, (vhost, item.name)] = entry
        kept = "kept by the cluster's database" if self._node.peers else "a single copy here"
        for prefix, outcome in (
            ("ha-", f"mirrors queues that match '{item.pattern}': each is {kept}"),
            ("federation-", "asks for federation, which Leveret does not run"),
        ):
            if any(key.startswith(prefix) for key in item.definition):
                self.warnings.append(f"policy '{item.name}' in vhost '{vhost}' {outcome}")

    def _add_declaration(self, item: Declaration) -> None:
        vhost = self._vhost(item.vhost)
        if isinstance(item, document.Binding):
            if not item.source or _is_server_named(item.destination):
                return
            self._rehearsal(vhost).bind(item)
        elif isinstance(item, document.Exchange):
            if not item.name or item.name.startswith("amq."):
                return
            self._rehearsal(vhost).declare_exchange(item)
        elif _is_server_named(item.name):
            self.warnings.append(f"server-named queue '{item.name}' is not imported")
            return
        else:
            self._rehearsal(vhost).declare_queue(item)
        self.declarations[vhost].append(item)

    async def _learn_what_exists(self, declarations: list[Declaration]) -> None:
        """In a cluster, a vhost may be on another node, so its definitions stand in for it."""
        for name in {
            self._home if self._only_home else d.vhost or self._home for d in declarations
        }:
            if (name,) in self._node.entries[VHOST]:
                existing = await topology_of(self._operator, name)
                default = (self._entry(VHOST, name) or {})["default_queue_type"]
                self._rehearsals[name] = Rehearsal(name, None, default)
                await self._rehearsals[name].start_from(existing)

    def _rehearsal(self, name: str) -> Rehearsal:
        if name not in self._rehearsals:
            vhosts, entry = self._node.vhosts, self._entry(VHOST, name) or {}
            running = vhosts.running(name) if name in vhosts.runners else None
            self._rehearsals[name] = Rehearsal(name, running, entry["default_queue_type"])
        return self._rehearsals[name]

    def _check_queues(self, vhost: str, rehearsal: Rehearsal) -> None:
        limit = (self._entry(VHOST_LIMITS, vhost) or {}).get("max-queues", -1)
        if rehearsal.queues and 0 <= limit < rehearsal.queue_count():
            raise PreconditionFailed(
                f"vhost '{vhost}' would have more queues than its limit, {limit}"
            )
        replicated = [name for name, spec in rehearsal.queues.items() if spec.type != CLASSIC]
        if self._node.peers is not None:  # whose database keeps the copies
            return
        for start in range(0, len(replicated), _MOST_NAMED):
            names = ", ".join(f"'{name}'" for name in replicated[start : start + _MOST_NAMED])
            self.warnings.append(
                f"quorum queues and streams in vhost '{vhost}' are a single copy here: {names}"
            )


def _is_server_named(name: str) -> bool:
    return name.startswith("amq.gen-")


async def _each[Item: Struct](section: str, items: list[Item], add: Callable[[Item], None]) -> None:
    def located(index: int) -> None:
        try:
            add(items[index])
        except InternalError:  # a vhost is down, which is no fault of the document
            raise
        except AmqpError as error:
            name = getattr(items[index], "name", None)
            place = f"{section}[{index}]" + (f" ({name!r:.80})" if name else "")
            raise PreconditionFailed(f"{place}: {error}") from None

    await paced_map(located, range(len(items)))
