"""Things that are found through an index are those that a search would find."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from conformance.support.api import part
from leveret.management.entries import Entries
from leveret.storage.catalog import Change

PARTS = st.sampled_from("ab")
KEYS = st.integers(1, 3).flatmap(lambda length: st.tuples(*[PARTS] * length))


@given(
    st.lists(st.tuples(KEYS, st.none() | st.integers())), st.lists(st.none() | PARTS, max_size=3)
)
def test_entries_match_as_a_search_would(changes, parts):
    changes = [Change("kind", key, None if n is None else {"number": n}) for key, n in changes]
    entries, model = Entries(), {change.key: change.value for change in changes}
    for start in range(0, len(changes), 3):
        asyncio.run(entries.apply(changes[start : start + 3]))

    given_parts = {(place, each) for place, each in enumerate(parts) if each is not None}
    assert entries.matching("kind", *parts) == {
        key: entry for key, entry in model.items() if entry and given_parts <= set(enumerate(key))
    }


@pytest.mark.parametrize("value", [{"new": True}, None], ids=["added", "removed"])
async def test_a_long_change_is_seen_whole_or_not_at_all(value):
    entries, keys = Entries(), [("import", str(number)) for number in range(20_000)]
    await entries.apply([Change("kind", key, None if value else {}) for key in keys])

    applying = asyncio.create_task(entries.apply([Change("kind", key, value) for key in keys]))
    seen = {len(entries.matching("kind", "import"))}
    while not applying.done():
        await asyncio.sleep(0)
        seen.add(len(entries.matching("kind", "import")))

    assert seen == {0, len(keys)}


@pytest.mark.parametrize("busier_end", ["source", "destination"])
def test_bindings_are_found_from_the_quieter_end(api, vhost, busier_end):
    for name in ("one", "other"):
        vhost.exchange(name, "direct")
        vhost.queue(name)
    keys = ["", "~", "%7E", "a b", "a~b", "é"]
    for key in keys:
        vhost.bind("one", "one", key)
        vhost.bind(*(("one", "other") if busier_end == "source" else ("other", "one")), key)
    vhost.bind("one", "one", "a b", {"also": 1})
    between = f"bindings/{vhost}/e/one/q/one"

    rows = api.get(between)

    assert [row["routing_key"] for row in rows] == [*keys, "a b"]
    assert [api.get(f"{between}/{part(row['properties_key'])}") for row in rows] == rows
    assert api.status("GET", f"{between}/{part('a b~0')}") == 404


def test_connections_are_found_by_user_by_vhost_and_by_name_until_they_close(api, vhost):
    user = vhost.user()
    vhost.connect()
    own = vhost.connect(user)

    (row,) = api.get(f"connections/username/{user.user}")
    assert user.get(f"vhosts/{vhost}/connections", columns="name") == [{"name": row["name"]}]
    assert len(api.get(f"vhosts/{vhost}/connections")) == 2
    assert api.get(f"connections/{part(row['name'])}")["user"] == user.user
    assert user.get("overview")["object_totals"]["connections"] == 1

    own.connection.close()
    assert api.get(f"connections/username/{user.user}") == []
    assert len(api.get(f"vhosts/{vhost}/connections")) == 1
    assert api.status("GET", f"connections/{part(row['name'])}") == 404


def test_a_node_answers_to_the_name_that_monitoring_scripts_assume(api):
    name = api.get("nodes")[0]["name"]

    assert api.get(f"nodes/rabbit@{name.partition('@')[2]}")["name"] == name
    assert api.status("GET", "nodes/rabbit@elsewhere") == 404
