"""Policies and operator policies. `kind` says which."""

from collections.abc import Iterator

from leveret.management import catalog_rows as catalog
from leveret.management.catalog_rows import Row
from leveret.management.entries import Entry
from leveret.management.forms import PolicyForm, check_name, checking
from leveret.management.operator import ADMINISTRATOR, Operator
from leveret.management.vhost_config import OPERATOR_POLICY, VHOST, make_policy
from leveret.scheduling import Scheduler


def policies(operator: Operator, kind: str, vhost: str | None = None) -> Iterator[Row]:
    if vhost is not None:
        operator.require_vhost(vhost)
    found = catalog.rows(operator.node, kind, "vhost", "name", vhost=vhost)
    return (row for row in found if operator.may_see(str(row["vhost"])))


def policy(operator: Operator, kind: str, vhost: str, name: str) -> Row:
    _require_author(operator, kind, vhost)
    return {"vhost": vhost, "name": name} | catalog.find(operator.node, kind, vhost, name)


async def put_policy(
    operator: Operator, kind: str, vhost: str, name: str, form: PolicyForm
) -> bool:
    """Existing queues and exchanges follow it by the time that this returns."""
    _require_author(operator, kind, vhost)

    def make(_: Entry | None) -> Entry:
        catalog.find(operator.node, VHOST, vhost)
        return policy_entry(kind, name, form, operator.node.scheduler)

    return await catalog.put(operator.node, kind, (vhost, name), make)


def policy_entry(kind: str, name: str, form: PolicyForm, scheduler: Scheduler) -> Entry:
    with checking():
        if not form.definition:
            raise ValueError("the policy's definition is empty")
        make_policy(kind, check_name(name, "the policy's name"), form.entry(), scheduler)
    return form.entry()


async def delete_policy(operator: Operator, kind: str, vhost: str, name: str) -> None:
    _require_author(operator, kind, vhost)
    await catalog.remove(operator.node, kind, vhost, name)


def _require_author(operator: Operator, kind: str, vhost: str) -> None:
    if kind == OPERATOR_POLICY:
        operator.require(ADMINISTRATOR)
    operator.require_policymaker(vhost)
