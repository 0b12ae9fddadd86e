"""Each type of exchange against the plainest statement of its rule, as bindings come and go."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from conformance.support.fields import Field, only_headers, table
from leveret.routing.bindings import Binding, binding_id
from leveret.routing.exchange import make_matcher
from leveret.wire.properties import Properties
from leveret.wire.tables import parse_table

NO_PROPERTIES = Properties(b"\0\0")


def binding(queue, key="", arguments=None):
    raw = parse_table(table(arguments or {})[4:])
    return Binding("exchange", queue, binding_id(False, queue, key, raw), raw)


def histories(rules):
    """Bindings as (queue, rule, whether it is removed again)."""
    return st.lists(st.tuples(st.sampled_from("pqr"), rules, st.booleans()), max_size=8)


def matcher_after(kind, history, make_binding):
    matcher = make_matcher(kind, {})
    added = [(make_binding(queue, rule), removed) for queue, rule, removed in history]
    for each, _ in added:
        matcher.add(each)
    for each, removed in added:
        if removed:
            matcher.remove(each)
    return matcher


def expected(history, matches):
    return sorted({queue for queue, rule, removed in history if not removed and matches(rule)})


def dotted(*words):
    return st.lists(st.sampled_from(words), max_size=4).map(".".join)


def words_of(key):
    return key.split(".") if key else []


def topic_matches(pattern, words):
    if not pattern:
        return not words
    if pattern[0] == "#":
        return any(topic_matches(pattern[1:], words[skip:]) for skip in range(len(words) + 1))
    return bool(words) and pattern[0] in ("*", words[0]) and topic_matches(pattern[1:], words[1:])


@given(histories(dotted("a", "b", "", "*", "#", "a*")), st.lists(dotted("a", "b", "", "#", "ab")))
def test_the_topic_trie_matches_as_the_naive_matcher_does(history, keys):
    matcher = matcher_after("topic", history, binding)

    for key in keys:
        assert sorted(matcher.match(key.encode(), NO_PROPERTIES)) == expected(
            history, lambda pattern, key=key: topic_matches(words_of(pattern), words_of(key))
        )


def test_a_run_of_hashes_needs_no_backtracking():
    matcher = make_matcher("topic", {})
    matcher.add(binding("queue", "#.a." * 60 + "z"))

    assert matcher.match(b"a." * 120 + b"y", NO_PROPERTIES) == []
    assert matcher.match(b"a." * 120 + b"z", NO_PROPERTIES) == ["queue"]


@given(histories(st.sampled_from(["", "a", "a.b", "#"])), st.sampled_from(["", "a", "a.b", "c"]))
def test_direct_compares_keys_and_fanout_does_not(history, key):
    direct, fanout = (matcher_after(kind, history, binding) for kind in ("direct", "fanout"))

    assert sorted(direct.match(key.encode(), NO_PROPERTIES)) == expected(history, key.__eq__)
    assert sorted(fanout.match(key.encode(), NO_PROPERTIES)) == expected(history, lambda _: True)


# Each value with what it stands for. Values match if that is the same.
MEANINGS = {
    Field("b", 1): "one",
    Field("l", 1): "one",
    Field("I", 2): "two",
    Field("f", 1.0): "1.0",
    Field("d", 1.0): "1.0",
    Field("S", "1"): "text",
    Field("x", "1"): "text",
    Field("t", True): "true",
    Field("V", b""): "void",
}
headers = st.dictionaries(st.sampled_from(["a", "b", "x-c"]), st.sampled_from(list(MEANINGS)))
modes = st.sampled_from(["all", "any", "all-with-x", "any-with-x"])


def headers_match(rule, sent):
    mode, criteria = rule
    return (all if mode.startswith("all") else any)(
        name in sent and MEANINGS[wanted] in ("void", MEANINGS[sent[name]])
        for name, wanted in criteria.items()
        if mode.endswith("-with-x") or not name.startswith("x-")
    )


@given(histories(st.tuples(modes, headers)), st.lists(headers, max_size=8))
def test_the_headers_index_matches_as_checking_every_binding_does(history, messages):
    matcher = matcher_after(
        "headers", history, lambda queue, rule: binding(queue, "", rule[1] | {"x-match": rule[0]})
    )

    for sent in messages:
        found = matcher.match(b"", Properties(only_headers(table(sent))))
        assert sorted(found) == expected(history, lambda rule, sent=sent: headers_match(rule, sent))


def hashed(weights, count=3000):
    matcher = make_matcher("x-consistent-hash", {})
    for queue, weight in weights.items():
        matcher.add(binding(queue, str(weight)))
    return [matcher.match(b"key%d" % number, NO_PROPERTIES)[0] for number in range(count)]


def test_hashing_shares_keys_by_weight():
    shares = Counter(hashed({"a": 1, "b": 2, "c": 3}))

    assert [round(shares[queue] / 500) for queue in "abc"] == [1, 2, 3]


def test_hashing_does_not_depend_on_the_order_of_binding():
    assert hashed({"a": 1, "b": 2, "c": 3}) == hashed({"c": 3, "a": 1, "b": 2})


@given(histories(st.sampled_from(["1", "01", "2", "7"])))
def test_hashing_forgets_the_bindings_that_have_gone(history):
    lasting = [each for each in history if not each[2]]
    worn, new = (matcher_after("x-consistent-hash", each, binding) for each in (history, lasting))

    for key in (b"key%d" % number for number in range(30)):
        assert worn.match(key, NO_PROPERTIES) == new.match(key, NO_PROPERTIES)
        assert len(new.match(key, NO_PROPERTIES)) == bool(lasting)


def test_a_key_keeps_its_queue_from_one_version_or_build_to_the_next():
    assert "".join(hashed({"a": 1, "b": 1, "c": 1}, 16)) == "baacaccabbbaccaa"


def test_removing_any_queue_moves_only_its_own_keys():
    before, after = hashed({"a": 1, "b": 1, "c": 1}), hashed({"b": 1, "c": 1})

    assert {old for old, new in zip(before, after, strict=True) if old != new} == {"a"}
