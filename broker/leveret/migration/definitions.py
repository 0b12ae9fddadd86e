"""Adds to the target the definitions that it lacks. Those it has are never changed."""

import json
from typing import Any

from leveret.access.passwords import SCRYPT, SHA256
from leveret.client.api import ApiError
from leveret.client.errors import ClientError
from leveret.migration.report import Report
from leveret.migration.side import Side

Item = dict[str, Any]
HELPER_PREFIX = "leveret.moved."  # see `forwarder`

# What identifies each kind, in an order where nothing refers to what comes later.
_IDENTITIES = {
    "users": ("name",),
    "vhosts": ("name",),
    "permissions": ("vhost", "user"),
    "topic_permissions": ("vhost", "user", "exchange"),
    "global_parameters": ("name",),
    "parameters": ("vhost", "component", "name"),
    "policies": ("vhost", "name"),
    "exchanges": ("vhost", "name"),
    "queues": ("vhost", "name"),
    "bindings": ("vhost", "source", "destination_type", "destination", "routing_key", "arguments"),
}
# Hashes are salted, and each broker adds fields of its own, so only these can be compared.
_COMPARED = (
    *("configure", "write", "read", "value", "pattern", "apply-to", "priority", "definition"),
    *("type", "durable", "auto_delete", "internal", "arguments"),
)
_CARRIED_COMPONENTS = ("operator_policy", "vhost-limits")
_BROKERS_OWN = ("internal_cluster_id", "cluster_name", "cluster_tags")


class Definitions:
    def __init__(self, source: Side, target: Side, report: Report) -> None:
        self._vhosts: dict[str, str] = {}  # the chosen ones, with their names on the target
        self.on_target: Item = {}  # its latest export
        self._source = source
        self._target = target
        self._report = report
        self._handled: set[tuple[str, str]] = set()

    async def copy(self, dry_run: bool) -> None:
        """A second call copies only what is new on the source since the first."""
        wanted = self._choose(await self._source.get("definitions"))
        self.on_target = await self._target.get("definitions")
        added = {kind: self._lacking(kind, items) for kind, items in wanted.items()}
        if self.on_target.get("product_name") != "Leveret":
            added["users"] = [self._for_rabbitmq(user) for user in added["users"]]
        added["permissions"] += self._own_permissions(added["permissions"])
        if not dry_run and any(added.values()):
            refusals: dict[str, str] = {}
            for kind, items in added.items():
                refusals |= await self._import(kind, items)
            # RabbitMQ skips some things in an import without saying so.
            self.on_target = await self._target.get("definitions")
            added = {kind: self._arrived(kind, items, refusals) for kind, items in added.items()}
        self._report.definitions.update({kind: len(new) for kind, new in added.items() if new})

    def renamed(self, vhost: str) -> str:
        return self._target.url.vhost or vhost

    def _choose(self, export: Item) -> dict[str, list[Item]]:
        chosen = {kind: [*export.get(kind, ())] for kind in _IDENTITIES}
        names = [vhost["name"] for vhost in chosen["vhosts"]]
        self._vhosts = dict(zip(names, names, strict=True))
        if (only := self._source.url.vhost) is not None:
            if only not in names:
                raise ClientError(f"{self._source.url} has no vhost '{only}'")
            self._vhosts = {only: self.renamed(only)}
            users = {each["user"] for each in chosen["permissions"] if each["vhost"] == only}
            chosen["users"] = [user for user in chosen["users"] if user["name"] in users]
            chosen["global_parameters"] = []
            if len(names) > 1:
                self._report.note(f"only vhost '{only}' is moved, since the URL names it")
        for kind, items in chosen.items():
            field = "name" if kind == "vhosts" else "vhost"
            chosen[kind] = [
                item | {field: self._vhosts[item[field]]} if field in item else item
                for item in items
                if (field not in item or item[field] in self._vhosts) and self._carries(kind, item)
            ]
        return chosen

    def _carries(self, kind: str, item: Item) -> bool:
        if kind == "parameters" and item["component"] not in _CARRIED_COMPONENTS:
            reason = "shovels, federation and other plugins' settings are not carried"
            self._report.problem(_describe(kind, item), reason)
            return False
        if kind in ("exchanges", "bindings"):
            return not item["name" if kind == "exchanges" else "source"].startswith(HELPER_PREFIX)
        return kind != "global_parameters" or item["name"] not in _BROKERS_OWN

    def _present(self, kind: str) -> dict[str, Item]:
        return {_identity(kind, item): item for item in self.on_target.get(kind, ())}

    def _lacking(self, kind: str, items: list[Item]) -> list[Item]:
        present, lacking = self._present(kind), []
        for item in items:
            identity = _identity(kind, item)
            if (kind, identity) in self._handled:
                continue
            self._handled.add((kind, identity))
            if identity not in present:
                lacking.append(_with_queue_type(item) if kind == "queues" else item)
            elif differences := _differences(kind, item, present[identity]):
                self._report.note(
                    f"{_describe(kind, item)} is on the target already, and keeps its {differences}"
                )
        return lacking

    def _for_rabbitmq(self, user: Item) -> Item:
        if user.get("hashing_algorithm") != SCRYPT or not user["password_hash"]:
            return user
        reason = "the target cannot check a password that was set on Leveret, so set it again there"
        self._report.problem(f"password of user '{user['name']}'", reason)
        return user | {"password_hash": "", "hashing_algorithm": SHA256}

    def _own_permissions(self, coming: list[Item]) -> list[Item]:
        """The target's user has to publish in each vhost, even if the source never knew them."""
        known = {*self._present("permissions"), *(_identity("permissions", p) for p in coming)}
        everything = dict.fromkeys(("configure", "write", "read"), ".*")
        user = self._target.url.user
        grants = [{"user": user, "vhost": vhost, **everything} for vhost in self._vhosts.values()]
        grants = [grant for grant in grants if _identity("permissions", grant) not in known]
        for grant in grants:
            self._report.note(f"user '{user}' gets full permissions in vhost '{grant['vhost']}'")
        return grants

    async def _import(self, kind: str, items: list[Item]) -> dict[str, str]:
        """Halves what is refused, until the reasons belong to single items."""
        try:
            if items and (answer := await self._target.post("definitions", {kind: items})):
                for warning in answer.get("warnings", ()):
                    self._report.note(warning)
        except ApiError as refusal:
            if len(items) == 1:
                return {
                    kind + _identity(kind, items[0]): f"the target refused it: {refusal.reason}"
                }
            half = len(items) // 2
            return await self._import(kind, items[:half]) | await self._import(kind, items[half:])
        return {}

    def _arrived(self, kind: str, items: list[Item], refusals: dict[str, str]) -> list[Item]:
        present = self._present(kind)
        for item in items:
            if (identity := _identity(kind, item)) not in present:
                reason = refusals.get(kind + identity, "the target ignored it")
                self._report.problem(_describe(kind, item), reason)
        return [item for item in items if _identity(kind, item) in present]


def _identity(kind: str, item: Item) -> str:
    return json.dumps([item.get(field) or None for field in _IDENTITIES[kind]], sort_keys=True)


def _with_queue_type(queue: Item) -> Item:
    """Says the type outright, so that the target's default cannot change it."""
    arguments = {"x-queue-type": queue.get("type", "classic"), **(queue.get("arguments") or {})}
    return queue | {"type": arguments["x-queue-type"], "arguments": arguments}


def _differences(kind: str, ours: Item, theirs: Item) -> str:
    if kind == "users":
        return "" if ours.get("password_hash") == theirs.get("password_hash") else "password"
    if kind == "queues":
        ours, theirs = _with_queue_type(ours), _with_queue_type(theirs)
    different = (name for name in _COMPARED if (ours.get(name) or 0) != (theirs.get(name) or 0))
    return ", ".join(different)


def _describe(kind: str, item: Item) -> str:
    place = f" in vhost '{item['vhost']}'" if "vhost" in item else ""
    if kind == "bindings":
        ends = f"'{item['source']}' to '{item['destination']}'"
        return f"binding of {ends} with key '{item['routing_key']}'{place}"
    if kind.endswith("permissions"):
        return f"{kind.replace('_', ' ')[:-1]} of '{item['user']}'{place}"
    noun = item.get("component") or ("policy" if kind == "policies" else kind[:-1])
    return f"{noun.replace('_', ' ')} '{item['name']}'{place}"
