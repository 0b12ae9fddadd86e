"""Users, their permissions and their limits, which administrators manage."""

from collections.abc import Iterable, Iterator
from functools import partial

from leveret.access.access import GUEST, KINDS, PERMISSION, TOPIC_PERMISSION, USER, USER_LIMITS
from leveret.access.passwords import SCRYPT, SHA256, PasswordHash, hash_password
from leveret.management import catalog_rows as catalog
from leveret.management.catalog_rows import Row
from leveret.management.entries import Entry
from leveret.management.forms import (
    PermissionForm,
    TopicPermissionForm,
    UserForm,
    check_name,
    tags_of,
)
from leveret.management.node import Node
from leveret.management.operator import ADMINISTRATOR, Operator
from leveret.management.pacing import lazily_sorted, paced_filter
from leveret.management.vhost_config import VHOST
from leveret.storage.catalog import Change
from leveret.wire.errors import NotFound, PreconditionFailed

LIMITS = ("max-connections", "max-channels", "max-queues")
FULL_PERMISSION = {"configure": ".*", "write": ".*", "read": ".*"}


def _node_of(operator: Operator, user: str | None = None, vhost: str | None = None) -> Node:
    operator.require(ADMINISTRATOR)
    if user is not None:
        catalog.find(operator.node, USER, user)
    if vhost is not None:
        catalog.find(operator.node, VHOST, vhost)
    return operator.node


def users(operator: Operator, name: str | None = None) -> Iterator[Row]:
    node = _node_of(operator, name)
    found, limits = node.entries.matching(USER, name), node.entries[USER_LIMITS]
    keys = lazily_sorted(list(found))
    return ({"name": key[0], **found[key], "limits": limits.get(key, {})} for key in keys)


def user(operator: Operator, name: str) -> Row:
    return next(users(operator, name))


def is_user(operator: Operator, name: str) -> bool:
    return (name,) in _node_of(operator).entries[USER]


async def users_without_permissions(operator: Operator) -> list[Row]:
    permitted = {user for user, _ in operator.node.entries[PERMISSION]}
    return await paced_filter(lambda row: row["name"] not in permitted, users(operator))


async def put_user(operator: Operator, name: str, form: UserForm) -> bool:
    """Returns whether it is new, as every `put` does."""
    node = _node_of(operator)
    password = await password_for(node, check_name(name, "the user's name"), form)
    return await catalog.put(node, USER, (name,), partial(user_entry, form, password))


async def password_for(node: Node, name: str, form: UserForm) -> PasswordHash | None:
    if not form.password:
        return form.given_hash()
    algorithm = SHA256 if name == form.password == GUEST else SCRYPT  # that one is no secret
    async with node.hashing:
        return await node.off_loop(partial(hash_password, form.password.encode(), algorithm))


def user_entry(form: UserForm, password: PasswordHash | None, current: Entry | None) -> Entry:
    entry: Entry = dict(current or {"tags": []})
    if password is not None:
        entry |= {"password_hash": password.text, "hashing_algorithm": password.algorithm}
    elif current is None:
        raise PreconditionFailed("a new user needs a password or a password_hash")
    if form.tags is not None:
        entry["tags"] = tags_of(form.tags)
    return entry


async def delete_users(operator: Operator, names: Iterable[str]) -> None:
    """Skips any that do not exist."""
    node, doomed = _node_of(operator), set(names)
    await node.change(lambda: (c for name in doomed for c in node.entries.removals(KINDS, name)))


async def delete_user(operator: Operator, name: str) -> None:
    _node_of(operator, name)
    await delete_users(operator, [name])


def permissions(
    operator: Operator, user: str | None = None, vhost: str | None = None
) -> Iterator[Row]:
    node = _node_of(operator, user, vhost)
    return catalog.rows(node, PERMISSION, "user", "vhost", user=user, vhost=vhost)


def topic_permissions(
    operator: Operator, user: str | None = None, vhost: str | None = None
) -> Iterator[Row]:
    node, names = _node_of(operator, user, vhost), ("user", "vhost", "exchange")
    return catalog.rows(node, TOPIC_PERMISSION, *names, user=user, vhost=vhost)


async def put_permission(
    operator: Operator, user: str, vhost: str, form: PermissionForm | TopicPermissionForm
) -> bool:
    node = _node_of(operator)

    def make(_: Entry | None) -> Entry:
        try:
            _node_of(operator, user, vhost)
        except NotFound as error:
            raise PreconditionFailed(str(error)) from None
        return form.entry()

    if isinstance(form, PermissionForm):
        return await catalog.put(node, PERMISSION, (user, vhost), make)
    return await catalog.put(node, TOPIC_PERMISSION, (user, vhost, form.exchange), make)


async def delete_permission(operator: Operator, user: str, vhost: str) -> None:
    await catalog.remove(_node_of(operator), PERMISSION, user, vhost)


async def delete_topic_permissions(
    operator: Operator, user: str, vhost: str, exchange: str | None = None
) -> None:
    node = _node_of(operator)

    def plan() -> list[Change]:
        found = node.entries.removals([TOPIC_PERMISSION], user, vhost, exchange)
        if not (changes := list(found)):
            raise NotFound(f"user '{user}' has no such topic permission in vhost '{vhost}'")
        return changes

    await node.change(plan)


def user_limits(operator: Operator, user: str | None = None) -> list[Row]:
    """Users may see their own."""
    if not operator.has(ADMINISTRATOR) and user in (None, operator.name):
        node, user = operator.node, operator.name
    else:
        node = _node_of(operator, user)
    found = sorted(node.entries.matching(USER_LIMITS, user).items())
    return [{"user": name, "value": limits} for (name,), limits in found if limits]


async def set_user_limit(operator: Operator, user: str, name: str, value: int | None) -> None:
    """None removes it."""

    def make(current: Entry | None) -> Entry:
        _node_of(operator, user)
        return catalog.with_limit(current, name, value, LIMITS)

    await catalog.put(_node_of(operator), USER_LIMITS, (user,), make)
