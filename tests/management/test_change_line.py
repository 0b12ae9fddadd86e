"""Changes to the catalog that come together share a sync, and end as if they had come in turn."""

import asyncio
import contextlib
import io
import random
import tarfile

import pytest

from leveret.management import accounts, policies, tenancy
from leveret.management.backup import backup_of
from leveret.management.change_line import ChangeLine
from leveret.management.forms import PermissionForm, PolicyForm, UserForm, VhostForm
from leveret.management.operator import Operator
from leveret.server.broker import Broker
from leveret.server.settings import Settings
from leveret.storage.catalog import Change
from leveret.storage.errors import CatalogFull
from leveret.wire.errors import NotFound, PreconditionFailed

NO_PASSWORD = UserForm(password_hash="")


def put(kind, *key):
    return [Change(kind, key, {})]


def delete(kind, *key):
    return [Change(kind, key, None)]


@pytest.fixture
def line():
    async def carry_out(group):
        line.stored.append(list(group.plan()))
        await asyncio.sleep(0)
        if any(change.kind == "too large" for change in line.stored[-1]):
            raise OSError("the disk has failed")

    line = ChangeLine(carry_out)
    line.stored = []
    return line


async def outcomes(line, *plans):
    joined = [line.join(plan if callable(plan) else plan.copy) for plan in plans]
    return await asyncio.gather(*joined, return_exceptions=True)


@pytest.mark.parametrize(
    ("first", "second", "syncs"),
    [
        (put("user", "a"), put("user", "b"), 1),
        (put("permission", "a", "/"), put("permission", "b", "/"), 1),
        (delete("permission", "a", "/") + delete("user", "a"), delete("permission", "b", "/"), 1),
        (put("user", "a"), put("user", "a"), 2),
        (delete("user", "a"), put("permission", "a", "/"), 2),
        (put("policy", "/", "p"), delete("vhost", "/"), 2),
    ],
)
async def test_only_unrelated_changes_share_a_sync(line, first, second, syncs):
    await outcomes(line, first, second)

    assert line.stored == ([first + second] if syncs == 1 else [first, second])


async def test_a_refusal_goes_to_its_own_caller_alone(line):
    def refused():
        yield from put("user", "b")
        raise NotFound("no such thing")

    first, second, third = await outcomes(line, put("user", "a"), refused, put("user", "c"))

    assert isinstance(second, NotFound)
    assert line.stored == [first + third] == [put("user", "a") + put("user", "c")]


async def test_a_long_change_goes_alone_and_takes_no_other_down_with_it(line):
    long = [Change("too large", (str(number),), {}) for number in range(1000)]

    first, second, third = await outcomes(line, put("user", "a"), long, put("user", "b"))

    assert isinstance(second, OSError)
    assert line.stored == [first, long, third]


async def test_a_failed_sync_fails_all_that_shared_it(line):
    results = await outcomes(line, put("user", "a"), put("too large", "b"))

    assert [type(each) for each in results] == [OSError, OSError]


async def test_a_change_goes_ahead_if_its_caller_leaves(line):
    line.join(put("user", "a").copy).cancel()

    await outcomes(line, put("user", "b"))

    assert line.stored == [put("user", "a") + put("user", "b")]


@pytest.fixture
async def operator(tmp_path):
    broker = Broker(Settings(data_dir=tmp_path, port=0, http_port=0), throwaway=True)
    await broker.start()
    yield Operator(broker.node)
    await broker.stop()


@pytest.fixture
def disk_with_no_room_for_users(operator, monkeypatch):
    folder, change_catalog = operator.node.folder, operator.node.folder.change_catalog

    def change(changes):
        if any(each.kind == "user" and each.value for each in changes):
            raise CatalogFull
        change_catalog(changes)

    monkeypatch.setattr(folder, "change_catalog", change)


@pytest.mark.usefixtures("disk_with_no_room_for_users")
async def test_a_full_disk_refuses_only_what_does_not_fit(operator):
    outcomes = await asyncio.gather(
        accounts.put_user(operator, "a", NO_PASSWORD),
        accounts.delete_user(operator, "guest"),
        accounts.put_user(operator, "b", NO_PASSWORD),
        return_exceptions=True,
    )

    assert [type(each) for each in outcomes] == [CatalogFull, type(None), CatalogFull]
    assert not operator.node.entries["user"]


@pytest.mark.usefixtures("disk_with_no_room_for_users")
async def test_a_change_that_fails_does_not_keep_the_vhosts_from_stopping(operator):
    change = asyncio.create_task(accounts.put_user(operator, "a", NO_PASSWORD), eager_start=True)

    await operator.node.stop()

    assert isinstance(change.exception(), CatalogFull)
    assert not operator.node.vhosts.runners


@pytest.mark.parametrize("head_start", range(4))
async def test_a_backup_has_a_vhost_whole_or_not_at_all(operator, head_start):
    await tenancy.put_vhost(operator, "doomed", VhostForm())
    deletion = asyncio.create_task(tenancy.delete_vhost(operator, "doomed"), eager_start=True)
    for _ in range(head_start):
        await asyncio.sleep(0)

    async with backup_of(operator.node) as pieces:
        await deletion
        file = io.BytesIO(b"".join([piece async for piece in pieces]))

    with tarfile.open(fileobj=file) as backup:
        assert "checksums.json" in backup.getnames()
    assert len(operator.node.folder.journal_ids()) == 1


async def test_only_one_of_those_who_create_a_thing_together_is_told_that_it_is_new(operator):
    users = [accounts.put_user(operator, "a", NO_PASSWORD) for _ in range(3)]
    vhosts = [tenancy.put_vhost(operator, "x", VhostForm()) for _ in range(3)]

    assert await asyncio.gather(*users, *vhosts) == [True, False, False] * 2


async def test_limits_that_are_set_together_all_stay(operator):
    limits = dict(zip(accounts.LIMITS, (1, 2, 3), strict=True))

    await asyncio.gather(
        *(accounts.set_user_limit(operator, "guest", *each) for each in limits.items())
    )

    assert accounts.user_limits(operator) == [{"user": "guest", "value": limits}]


async def test_nothing_outlives_its_user_or_vhost(operator):
    chance, node = random.Random(0), operator.node
    permission = PermissionForm(**accounts.FULL_PERMISSION)
    policy = PolicyForm(pattern="", definition={"max-length": 1})
    operations = [
        lambda user, _: accounts.put_user(operator, user, NO_PASSWORD),
        lambda _, vhost: tenancy.put_vhost(operator, vhost, VhostForm()),
        lambda user, vhost: accounts.put_permission(operator, user, vhost, permission),
        lambda user, vhost: policies.put_policy(operator, "policy", vhost, user, policy),
        lambda user, _: accounts.delete_user(operator, user),
        lambda _, vhost: tenancy.delete_vhost(operator, vhost),
    ]

    async def one_at_random():
        with contextlib.suppress(NotFound, PreconditionFailed):
            await chance.choice(operations)(chance.choice("ab"), chance.choice("xy"))

    for _ in range(100):
        await asyncio.gather(*(one_at_random() for _ in range(6)))

        users, vhosts = node.entries["user"], node.entries["vhost"]
        assert all((u,) in users and (v,) in vhosts for u, v in node.entries["permission"])
        assert all((vhost,) in vhosts for vhost, _ in node.entries["policy"])
        assert {(name,) for name in node.vhosts.runners} == set(vhosts)
        assert {
            change[:2] for change in node.folder.catalog.everything()
        } == node.entries.all_keys()
