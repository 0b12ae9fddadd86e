"""A costly regular expression costs its author a refusal, and the broker next to nothing."""

import asyncio
from types import SimpleNamespace

import pytest
import regex
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from pika.exceptions import ChannelClosedByBroker

from conformance.support.vhost import EVERYTHING
from leveret.access import patterns
from leveret.access.patterns import Pattern
from leveret.management.entries import Entries
from leveret.management.vhost_config import OPERATOR_POLICY, POLICY, VHOST, Configs, vhost_entry
from leveret.storage.catalog import Change
from leveret.vhost.policies import choose

COSTLY = r"^(a|aa)+\1$"  # on BAIT it would backtrack for longer than any test may run
BAIT = "a" * 200 + "!"
PIECES = [*"aAb.-^$*+?|", r"\.", r"\b", "{0}", "{e<=1}", "(?i)", "(?m)", "(a)", "[ab]"]


@settings(max_examples=1000)
@given(st.lists(st.sampled_from(PIECES), max_size=4), st.text("aAb.-\n", max_size=4))
def test_the_shortcut_for_a_literal_start_changes_no_verdict(pieces, name):
    text = "^a" + "".join(pieces)
    try:
        pattern = Pattern(text)
    except ValueError:
        assume(False)

    assert pattern.matches(name) == bool(regex.search(text, name))


def test_a_search_that_times_out_finds_nothing_and_others_still_work():
    pattern = Pattern(COSTLY)

    assert not pattern.matches(BAIT)
    assert pattern.timed_out
    assert pattern.matches("aa")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("((a{1000}){1000}){1000}", "repeat counts"),
        ("(" * 40 + "a" + ")+" * 40, "repeat counts"),
        ("(?x) (a {1000}) {1000}", "flags"),
        ("a" * 5000, "at most 4096"),
        ("(" * 1000 + ")" * 1000, "not a valid"),
    ],
    ids=range(5),
)
def test_a_pattern_too_costly_to_compile_is_refused(api, vhost, text, cause):
    for reply in (
        api.call("PUT", f"permissions/{vhost}/guest", EVERYTHING | {"read": text}),
        api.call("PUT", f"policies/{vhost}/p", {"pattern": text, "definition": {"expires": 1}}),
        api.call("GET", f"queues/{vhost}", use_regex="true", name=text),
    ):
        assert reply.status == 400
        assert cause in reply.reason


def test_a_permission_that_times_out_denies(vhost, shared_broker):
    client = vhost.connect(vhost.user(configure=COSTLY))

    with pytest.raises(ChannelClosedByBroker, match="403"):
        client.queue(name=BAIT)

    assert "took too long" in shared_broker.log()


def test_a_policy_that_times_out_does_not_apply(api, vhost):
    bait, plain = vhost.queue(BAIT), vhost.queue("aa")

    vhost.policy({"max-length": 1}, COSTLY)

    assert (api.get(bait)["policy"], api.get(plain)["policy"]) == (None, "p")


@pytest.fixture
def catalog(monkeypatch):
    """Here COSTLY uses all the time that it is given, and other patterns none."""
    catalog = SimpleNamespace(entries=Entries(), compiled=[], seconds=0.0)

    def search_with(text):
        def search(name, concurrent, timeout):
            if text == COSTLY:
                catalog.seconds += timeout
                raise TimeoutError
            return True

        catalog.compiled.append(text)
        return SimpleNamespace(search=search)

    def put(name, pattern, kind=POLICY):
        policy = {"pattern": pattern, "apply-to": "all", "priority": 0, "definition": {}}
        asyncio.run(catalog.entries.apply([Change(kind, ("/", name), policy)]))

    monkeypatch.setattr(patterns, "_compile", search_with)
    monkeypatch.setattr(patterns, "time", SimpleNamespace(thread_time=lambda: catalog.seconds))
    asyncio.run(catalog.entries.apply([Change(VHOST, ("/",), vhost_entry())]))
    catalog.put, catalog.configs = put, Configs(catalog.entries, SimpleNamespace(spend=bool))
    return catalog


def test_costly_policies_share_their_time_and_ordinary_ones_still_apply(catalog):
    for number in range(200):
        catalog.put(f"costly {number}", COSTLY)
    catalog.put("ordinary", "^a")

    assert choose(catalog.configs.of("/").policies, "classic", BAIT).name == "ordinary"
    assert catalog.seconds == pytest.approx(0.005 + 199 * 0.00005)


def test_a_change_of_one_policy_compiles_no_other(catalog):
    catalog.put("kept", "kept")
    catalog.put("changed", "before", OPERATOR_POLICY)
    catalog.configs.of("/")

    catalog.put("changed", "after", OPERATOR_POLICY)
    catalog.configs.of("/")

    assert catalog.compiled == ["kept", "before", "after"]


def test_a_filter_that_times_out_is_refused_rather_than_answered_wrongly(api, vhost):
    vhost.queue(BAIT)

    reply = api.call("GET", f"queues/{vhost}", name=COSTLY, use_regex="true")

    assert reply.status == 400
    assert "takes too long" in reply.reason


def test_a_users_name_is_not_a_pattern_in_a_topic_permission(api, vhost):
    user = vhost.user()
    vhost.permit_topics(user, "amq.topic", write="^{username}$")

    with pytest.raises(ChannelClosedByBroker, match="403"):
        vhost.connect(user).publish(user.user.replace(".", "x"), exchange="amq.topic")


@pytest.mark.parametrize("header", ["CC", "BCC"])
def test_extra_routing_keys_need_topic_permission_too(vhost, header):
    user = vhost.user()
    vhost.permit_topics(user, "amq.topic", write="^public$")

    with pytest.raises(ChannelClosedByBroker, match="topic 'private'"):
        vhost.connect(user).publish("public", exchange="amq.topic", headers={header: ["private"]})
