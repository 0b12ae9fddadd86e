"""RabbitMQ's parameters. Those of a vhost are another view of its limits and operator policies."""

from collections.abc import Iterator
from typing import Any

from leveret.management import catalog_rows as catalog
from leveret.management import tenancy
from leveret.management.catalog_rows import Row
from leveret.management.forms import PolicyForm, check_name, from_fields, table_of
from leveret.management.node import Node
from leveret.management.operator import ADMINISTRATOR, POLICYMAKER, Operator
from leveret.management.policies import policy_entry
from leveret.management.vhost_config import GLOBAL_PARAMETER, OPERATOR_POLICY, VHOST, VHOST_LIMITS
from leveret.storage.catalog import Change, Key
from leveret.wire.errors import NotFound, PreconditionFailed

COMPONENTS = {"operator_policy": OPERATOR_POLICY, "vhost-limits": VHOST_LIMITS}
CLUSTER_NAME = "cluster_name"


def parameters(
    operator: Operator, component: str | None = None, vhost: str | None = None
) -> list[Row]:
    operator.require(POLICYMAKER)
    if vhost is not None:
        operator.require_vhost(vhost)
    return [
        {"vhost": key[0], "component": name, "name": (*key, "limits")[1], "value": value}
        for name, kind in COMPONENTS.items()
        for key, value in sorted(operator.node.entries.matching(kind, vhost).items())
        if value and component in (None, name) and operator.may_see(key[0])
    ]


def parameter(operator: Operator, component: str, vhost: str, name: str) -> Row:
    for row in parameters(operator, component, vhost):
        if row["name"] == name:
            return row
    raise NotFound(f"no {component} parameter '{name}' in vhost '{vhost}'")


async def put_parameter(
    operator: Operator, component: str, vhost: str, name: str, value: Any
) -> bool:
    operator.require(ADMINISTRATOR)
    kind, key, entry = parameter_change(operator.node, component, vhost, name, value)

    def make(_: object) -> dict[str, Any]:
        catalog.find(operator.node, VHOST, vhost)
        return entry or {}

    return await catalog.put(operator.node, kind, key, make)


def parameter_change(node: Node, component: str, vhost: str, name: str, value: Any) -> Change:
    if component not in COMPONENTS:
        raise PreconditionFailed(f"Leveret does not run {component} '{name}'")
    kind = COMPONENTS[component]
    if kind == VHOST_LIMITS:
        entry = catalog.checked_limits(value, tenancy.LIMITS)
    else:
        entry = policy_entry(kind, name, from_fields(value, PolicyForm), node.scheduler)
    return Change(kind, _key(kind, vhost, name), entry)


async def delete_parameter(operator: Operator, component: str, vhost: str, name: str) -> None:
    operator.require(ADMINISTRATOR)
    parameter(operator, component, vhost, name)
    kind = COMPONENTS[component]
    await catalog.remove(operator.node, kind, *_key(kind, vhost, name))


def _key(kind: str, vhost: str, name: str) -> Key:
    return (vhost,) if kind == VHOST_LIMITS else (vhost, name)


def global_parameters(operator: Operator) -> Iterator[Row]:
    operator.require(POLICYMAKER)
    return catalog.rows(operator.node, GLOBAL_PARAMETER, "name")


def global_parameter(operator: Operator, name: str) -> Row:
    operator.require(POLICYMAKER)
    return {"name": name} | catalog.find(operator.node, GLOBAL_PARAMETER, name)


async def put_global_parameter(operator: Operator, name: str, value: Any) -> bool:
    operator.require(ADMINISTRATOR)
    entry = global_parameter_entry(name, value)
    return await catalog.put(operator.node, GLOBAL_PARAMETER, (name,), lambda _: entry)


def global_parameter_entry(name: str, value: Any) -> dict[str, Any]:
    check_name(name, "the parameter's name")
    table_of({"value": value})  # which bounds its nesting, so that it can always be exported
    return {"value": value}


async def delete_global_parameter(operator: Operator, name: str) -> None:
    operator.require(ADMINISTRATOR)
    await catalog.remove(operator.node, GLOBAL_PARAMETER, name)


def cluster_name(node: Node) -> str:
    return str(node.entries[GLOBAL_PARAMETER].get((CLUSTER_NAME,), {}).get("value", node.name))
