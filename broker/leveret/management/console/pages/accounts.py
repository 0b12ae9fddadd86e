"""Users, with their permissions and limits."""

from leveret.management import accounts, tenancy
from leveret.management.console.fields import FieldError
from leveret.management.console.links import link
from leveret.management.console.paging import main_list, side_list
from leveret.management.console.visits import Context, Done, Section, Visit
from leveret.management.forms import PermissionForm, TopicPermissionForm, UserForm
from leveret.management.listing import of_rows
from leveret.management.pacing import paced_filter

section = Section()


@section.page("users")
async def list_users(visit: Visit) -> Context:
    sheet = await main_list(visit, of_rows(accounts.users(visit.operator)))
    reach: dict[object, list[object]] = {user["name"]: [] for user in sheet.rows}
    granted = accounts.permissions(visit.operator)
    for permission in await paced_filter(lambda row: row["user"] in reach, granted):
        reach[permission["user"]].append(permission["vhost"])
    return {"sheet": sheet, "reach": reach}


@section.page("user")
async def show_user(visit: Visit) -> Context:
    operator, name = visit.operator, visit["name"]
    permissions = of_rows(accounts.permissions(operator, name))
    topic_permissions = of_rows(accounts.topic_permissions(operator, name))
    return {
        "user": accounts.user(operator, name),
        "permissions": await side_list(visit, permissions, "permissions"),
        "topic_permissions": await side_list(visit, topic_permissions, "topics"),
        "vhosts": tenancy.vhost_names(operator),
        "limit_names": accounts.LIMITS,
    }


@section.action("add-user", password="password", name="name")
async def add_user(visit: Visit) -> Done:
    fields = await visit.fields()
    name, vhost = fields["name"], fields.exact("vhost")
    if accounts.is_user(visit.operator, name):
        raise FieldError("name", f"there is a user '{name}' already")
    if vhost:
        visit.operator.require_vhost(vhost)
    form = UserForm(password=fields.exact("password"), tags=fields["tags"])
    await accounts.put_user(visit.operator, name, form)
    if vhost:
        everything = PermissionForm(**accounts.FULL_PERMISSION)
        await accounts.put_permission(visit.operator, name, vhost, everything)
    return Done(f"Added user {name}", link("user", name=name))


@section.action("change-user", password="password")
async def change_user(visit: Visit) -> Done:
    fields = await visit.fields()
    accounts.user(visit.operator, visit["name"])
    form = UserForm(password=fields.exact("password") or None, tags=fields["tags"])
    await accounts.put_user(visit.operator, visit["name"], form)
    return Done(f"Saved user {visit['name']}")


@section.action("delete-user")
async def delete_user(visit: Visit) -> Done:
    await accounts.delete_user(visit.operator, visit["name"])
    return Done(f"Deleted user {visit['name']}", link("users"))


@section.action("limit-user")
async def limit_user(visit: Visit) -> Done:
    fields = await visit.fields()
    for limit, value in {name: fields.number(name) for name in accounts.LIMITS}.items():
        await accounts.set_user_limit(visit.operator, visit["name"], limit, value)
    return Done("Saved the limits")


@section.action(
    "grant", configure="^configure", write="^write", read="^read", exchange="exchange", user="user"
)
async def grant(visit: Visit) -> Done:
    """With `topic`, for one exchange. What the address does not name is a field."""
    fields = await visit.fields()
    user, vhost = (visit.get(name) or fields.exact(name) for name in ("user", "vhost"))
    configure, write, read = map(fields.exact, ("configure", "write", "read"))
    form: PermissionForm | TopicPermissionForm
    if visit.get("topic"):
        form = TopicPermissionForm(exchange=fields["exchange"], write=write, read=read)
    else:
        form = PermissionForm(configure=configure, write=write, read=read)
    await accounts.put_permission(visit.operator, user, vhost, form)
    return Done(f"Saved the permissions of {user} in {vhost}")


@section.action("revoke")
async def revoke(visit: Visit) -> Done:
    user, vhost = visit["user"], visit["vhost"]
    if visit.get("topic"):
        exchange = visit.get("exchange") or ""
        await accounts.delete_topic_permissions(visit.operator, user, vhost, exchange)
    else:
        await accounts.delete_permission(visit.operator, user, vhost)
    return Done(f"Removed the permissions of {user} in {vhost}")
