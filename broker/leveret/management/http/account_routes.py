"""Users, permissions and user limits."""

from msgspec import Struct

from leveret.management import accounts
from leveret.management.forms import PermissionForm, TopicPermissionForm, UserForm
from leveret.management.http.calls import Call, Routes
from leveret.wire.errors import NotFound

route = Routes()

_PERMISSION = "/permissions/{vhost}/{user}"
_TOPIC_PERMISSION = "/topic-permissions/{vhost}/{user}"


class LimitForm(Struct):
    value: int


class _Users(Struct):
    users: list[str]


@route("GET", "/whoami")
async def whoami(call: Call) -> object:
    return call.operator.user._asdict() | {"is_internal_user": True}


@route("GET", "/users")
async def list_users(call: Call) -> object:
    return accounts.users(call.operator)


@route("GET", "/users/without-permissions")
async def list_users_without_permissions(call: Call) -> object:
    return await accounts.users_without_permissions(call.operator)


@route("POST", "/users/bulk-delete")
async def delete_users(call: Call) -> None:
    await accounts.delete_users(call.operator, (await call.form(_Users)).users)


@route("GET", "/users/{user}")
async def show_user(call: Call) -> object:
    return accounts.user(call.operator, call["user"])


@route("PUT", "/users/{user}")
async def put_user(call: Call) -> object:
    return await accounts.put_user(call.operator, call["user"], await call.form(UserForm))


@route("DELETE", "/users/{user}")
async def delete_user(call: Call) -> None:
    await accounts.delete_user(call.operator, call["user"])


@route("GET", "/permissions", "/users/{user}/permissions", "/vhosts/{vhost}/permissions")
async def list_permissions(call: Call) -> object:
    return accounts.permissions(call.operator, call.get("user"), call.get("vhost"))


@route("GET", _PERMISSION)
async def show_permission(call: Call) -> object:
    for permission in accounts.permissions(call.operator, call["user"], call["vhost"]):
        return permission
    raise NotFound(f"user '{call['user']}' has no permission in vhost '{call['vhost']}'")


@route("PUT", _PERMISSION)
async def put_permission(call: Call) -> object:
    form = await call.form(PermissionForm)
    return await accounts.put_permission(call.operator, call["user"], call["vhost"], form)


@route("DELETE", _PERMISSION)
async def delete_permission(call: Call) -> None:
    await accounts.delete_permission(call.operator, call["user"], call["vhost"])


@route(
    "GET",
    "/topic-permissions",
    "/users/{user}/topic-permissions",
    "/vhosts/{vhost}/topic-permissions",
)
async def list_topic_permissions(call: Call) -> object:
    return accounts.topic_permissions(call.operator, call.get("user"), call.get("vhost"))


@route("GET", _TOPIC_PERMISSION)
async def show_topic_permissions(call: Call) -> object:
    if found := list(accounts.topic_permissions(call.operator, call["user"], call["vhost"])):
        return found
    raise NotFound(f"user '{call['user']}' has no topic permission in vhost '{call['vhost']}'")


@route("PUT", _TOPIC_PERMISSION)
async def put_topic_permission(call: Call) -> object:
    form = await call.form(TopicPermissionForm)
    return await accounts.put_permission(call.operator, call["user"], call["vhost"], form)


@route("DELETE", _TOPIC_PERMISSION, _TOPIC_PERMISSION + "/{exchange}")
async def delete_topic_permissions(call: Call) -> None:
    user, vhost = call["user"], call["vhost"]
    await accounts.delete_topic_permissions(call.operator, user, vhost, call.get("exchange"))


@route("GET", "/user-limits", "/user-limits/{user}")
async def list_user_limits(call: Call) -> object:
    return accounts.user_limits(call.operator, call.get("user"))


@route("PUT", "/user-limits/{user}/{name}")
async def put_user_limit(call: Call) -> None:
    value = (await call.form(LimitForm)).value
    await accounts.set_user_limit(call.operator, call["user"], call["name"], value)


@route("DELETE", "/user-limits/{user}/{name}")
async def delete_user_limit(call: Call) -> None:
    await accounts.set_user_limit(call.operator, call["user"], call["name"], None)
