"""Vhosts and their limits."""

from functools import partial

from leveret.access.access import PERMISSION, TOPIC_PERMISSION
from leveret.management import catalog_rows as catalog
from leveret.management.accounts import FULL_PERMISSION
from leveret.management.catalog_rows import Row
from leveret.management.entries import Entry
from leveret.management.forms import VhostForm, check_name
from leveret.management.operator import ADMINISTRATOR, Operator
from leveret.management.vhost_config import VHOST, VHOST_LIMITS
from leveret.storage.catalog import Change
from leveret.wire.errors import PreconditionFailed

LIMITS = ("max-connections", "max-queues")


def vhost_names(operator: Operator) -> list[str]:
    """Those that are down too."""
    return sorted(name for (name,) in operator.node.entries[VHOST] if operator.may_monitor(name))


async def put_vhost(operator: Operator, name: str, form: VhostForm) -> bool:
    operator.require(ADMINISTRATOR)
    plan = partial(vhost_changes, operator, name, form)
    return await catalog.put_with_others(operator.node, VHOST, (name,), plan)


def vhost_changes(operator: Operator, name: str, form: VhostForm) -> list[Change]:
    """Whoever creates a vhost gets full permissions in it."""
    current = operator.node.entries[VHOST].get((check_name(name, "the vhost's name"),))
    changes = [Change(VHOST, (name,), form.entry(current))]
    if current is None and operator.name in operator.node.access.users:
        changes.append(Change(PERMISSION, (operator.user.name, name), FULL_PERMISSION))
    return changes


async def delete_vhost(operator: Operator, name: str) -> None:
    operator.require(ADMINISTRATOR)
    node = operator.node

    def plan() -> list[Change]:
        catalog.find(node, VHOST, name)
        granted = node.entries.removals([PERMISSION, TOPIC_PERMISSION], None, name)
        return [*granted, Change(VHOST, (name,), None)]

    await node.change(plan)


async def move_vhost(operator: Operator, name: str, node_name: str) -> None:
    """Its clients are closed, and its transient messages do not come along."""
    operator.require(ADMINISTRATOR)
    catalog.find(operator.node, VHOST, name)
    if operator.node.peers is None:
        raise PreconditionFailed("this broker is not part of a cluster")
    await operator.node.peers.move(name, node_name)


def vhost_limits(operator: Operator, vhost: str | None = None) -> list[Row]:
    if vhost is not None:
        operator.require_vhost(vhost)
    return [
        {"vhost": name, "value": limits}
        for (name,), limits in sorted(operator.node.entries.matching(VHOST_LIMITS, vhost).items())
        if limits and operator.may_see(name)
    ]


async def set_vhost_limit(operator: Operator, vhost: str, name: str, value: int | None) -> None:
    """None removes it."""
    operator.require(ADMINISTRATOR)

    def make(current: Entry | None) -> Entry:
        catalog.find(operator.node, VHOST, vhost)
        return catalog.with_limit(current, name, value, LIMITS)

    await catalog.put(operator.node, VHOST_LIMITS, (vhost,), make)
