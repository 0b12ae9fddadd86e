"""A costly regular expression costs its author a refusal, and the broker next to nothing."""

import pytest
from pika.exceptions import ChannelClosedByBroker

from conformance.support.vhost import EVERYTHING
from leveret.access.patterns import Pattern

COSTLY = r"^(a|aa)+\1$"  # on BAIT it would backtrack for longer than any test may run
BAIT = "a" * 200 + "!"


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
