"""Vhosts, policies and definitions."""

from leveret.management import accounts, listings, policies, tenancy
from leveret.management.console.fields import FieldError, Fields
from leveret.management.console.links import link
from leveret.management.console.paging import main_list, side_list
from leveret.management.console.visits import Context, Done, Section, Visit
from leveret.management.definitions import document
from leveret.management.definitions.importing import import_document
from leveret.management.forms import PolicyForm, VhostForm, from_fields
from leveret.management.http.node_routes import exported
from leveret.management.listing import of_rows
from leveret.management.operator import ADMINISTRATOR
from leveret.management.vhost_config import OPERATOR_POLICY, POLICY
from leveret.management.views.totals import vhost_details
from leveret.vhost.policies import APPLIES_TO
from leveret.web.responses import Response

section = Section()


@section.page("vhosts")
async def list_vhosts(visit: Visit) -> Context:
    return {"sheet": await main_list(visit, listings.vhosts(visit.operator))}


@section.page("vhost")
async def show_vhost(visit: Visit) -> Context:
    operator, name = visit.operator, visit["name"]
    details = vhost_details(operator, name)
    limits = tenancy.vhost_limits(operator, name)
    granted = accounts.permissions(operator, vhost=name)
    return {
        "vhost": details,
        "queue_count": 0 if "problem" in details else len(operator.vhost(name).queues),
        "limits": limits[0]["value"] if limits else {},
        "limit_names": tenancy.LIMITS,
        "permissions": await side_list(visit, of_rows(granted), "permissions"),
    }


def _vhost_form(fields: Fields) -> VhostForm:
    names = ("description", "tags", "default_queue_type")
    return from_fields({name: fields[name] for name in names}, VhostForm)


@section.action("add-vhost", name="name")
async def add_vhost(visit: Visit) -> Done:
    fields = await visit.fields()
    if (name := fields["name"]) in tenancy.vhost_names(visit.operator):
        raise FieldError("name", f"there is a vhost '{name}' already")
    await tenancy.put_vhost(visit.operator, name, _vhost_form(fields))
    return Done(f"Added vhost {name}", link("vhost", name=name))


@section.action("change-vhost")
async def change_vhost(visit: Visit) -> Done:
    form = _vhost_form(await visit.fields())
    visit.operator.require_vhost(visit["name"])
    await tenancy.put_vhost(visit.operator, visit["name"], form)
    return Done(f"Saved vhost {visit['name']}")


@section.action("delete-vhost")
async def delete_vhost(visit: Visit) -> Done:
    await tenancy.delete_vhost(visit.operator, visit["name"])
    return Done(f"Deleted vhost {visit['name']}", link("vhosts"))


@section.action("move-vhost")
async def move_vhost(visit: Visit) -> Done:
    node_name = (await visit.fields()).exact("node")
    await tenancy.move_vhost(visit.operator, visit["name"], node_name)
    return Done(f"Moved vhost {visit['name']} to {node_name}")


@section.action("limit-vhost")
async def limit_vhost(visit: Visit) -> Done:
    fields = await visit.fields()
    for limit, value in {name: fields.number(name) for name in tenancy.LIMITS}.items():
        await tenancy.set_vhost_limit(visit.operator, visit["name"], limit, value)
    return Done("Saved the limits")


@section.page("policies")
async def list_policies(visit: Visit) -> Context:
    rows = (
        row | {"by_operator": kind == OPERATOR_POLICY}
        for kind in (POLICY, OPERATOR_POLICY)
        for row in policies.policies(visit.operator, kind, visit.get("vhost"))
    )
    return {"sheet": await main_list(visit, of_rows(rows)), "targets": list(APPLIES_TO)}


@section.action(
    "put-policy", name="policy's name", pattern="pattern|regular expression", definition=""
)
async def put_policy(visit: Visit) -> Done:
    """Changes the one that the address names, or else adds one."""
    fields = await visit.fields()
    vhost, name = visit.get("vhost") or fields.exact("vhost"), visit.get("name") or fields["name"]
    kind = OPERATOR_POLICY if visit.get("operator") or fields.flag("operator") else POLICY
    taken = [row["name"] for row in policies.policies(visit.operator, kind, vhost)]
    if name in taken and not visit.get("name"):
        raise FieldError("name", f"there is a policy '{name}' already")
    form = PolicyForm(
        pattern=fields.exact("pattern"),
        apply_to=fields["apply_to"],
        priority=fields.number("priority") or 0,
        definition=fields.table("definition"),
    )
    await policies.put_policy(visit.operator, kind, vhost, name, form)
    return Done(f"Saved policy {name}")


@section.action("delete-policy")
async def delete_policy(visit: Visit) -> Done:
    kind = OPERATOR_POLICY if visit.get("operator") else POLICY
    await policies.delete_policy(visit.operator, kind, visit["vhost"], visit["name"])
    return Done(f"Deleted policy {visit['name']}")


@section.page("definitions")
async def show_definitions(visit: Visit) -> Context:
    visit.operator.require(ADMINISTRATOR)
    return {"vhosts": tenancy.vhost_names(visit.operator)}


@section.page("definitions.json")
async def export_definitions(visit: Visit) -> Response:
    response = await exported(visit)
    response.headers["Content-Disposition"] = 'attachment; filename="definitions.json"'
    return response


@section.action("import-definitions", file="")
async def import_definitions(visit: Visit) -> Done:
    """The body is the file."""
    visit.operator.require(ADMINISTRATOR)
    given = await document.parse(await visit.body(document.LARGEST))
    warnings = await import_document(visit.operator, given, visit.get("vhost"))
    return Done("Imported the definitions", caveats=warnings)
