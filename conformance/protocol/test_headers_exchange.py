import pytest
from pika.spec import Queue

from conformance.support.fields import INTEGER_TYPES, NO_PROPERTIES, Field, only_headers, table
from conformance.support.rules import extension, spec

pytestmark = spec("3.1.3.4")


@pytest.fixture
def matches(wire):
    """Whether a binding with these criteria takes a message with these headers."""

    def matches(criteria, headers):
        exchange, queue = wire.exchange("headers"), wire.queue()
        bind = Queue.Bind(queue=queue, exchange=exchange, routing_key="ignored")
        wire.call(bind, arguments=table(criteria))
        properties = NO_PROPERTIES if headers is None else only_headers(table(headers))
        wire.publish("", b"matched", properties, exchange)
        wire.publish(queue, b"end")
        return wire.get(queue).body == b"matched"

    return matches


@pytest.mark.parametrize("mode", [{}, {"x-match": "all"}], ids=["default", "all"])
def test_all_needs_every_criterion(matches, mode):
    criteria = mode | {"a": "1", "b": "2"}

    assert matches(criteria, {"b": "2", "a": "1", "extra": "3"})
    assert not matches(criteria, {"a": "1"})
    assert not matches(criteria, {"a": "1", "b": "other"})
    assert not matches(criteria, None)


def test_any_needs_one_criterion(matches):
    criteria = {"x-match": "any", "a": "1", "b": "2"}

    assert matches(criteria, {"a": "other", "b": "2"})
    assert not matches(criteria, {"a": "2", "b": "1"})
    assert not matches(criteria, None)


@pytest.mark.parametrize("headers", [None, {"a": 1}], ids=["no headers", "headers"])
def test_without_criteria_all_matches_everything_and_any_nothing(matches, headers):
    assert matches({}, headers)
    assert not matches({"x-match": "any"}, headers)


@pytest.mark.parametrize("width", INTEGER_TYPES)
def test_an_integer_matches_at_any_width(matches, width):
    assert matches({"a": Field("I", 1)}, {"a": Field(width, 1)})


@pytest.mark.parametrize(
    "pair",
    [(Field("f", 0.5), 0.5), (Field("x", "text"), "text"), (Field("t", b"\x02"), True)],
    ids=["float", "string", "bool"],
)
def test_other_values_match_in_either_encoding(matches, pair):
    assert matches({"a": pair[0]}, {"a": pair[1]})
    assert matches({"a": pair[1]}, {"a": pair[0]})


@pytest.mark.parametrize("lookalike", ["1", 1.0, True], ids=repr)
def test_an_integer_matches_no_other_type(matches, lookalike):
    assert not matches({"a": 1}, {"a": lookalike})
    assert matches({"a": lookalike}, {"a": lookalike})


def test_void_matches_whenever_the_header_is_present(matches):
    assert matches({"a": None}, {"a": "anything"})
    assert not matches({"a": None}, {"b": "anything"})


def test_criteria_starting_with_x_are_ignored(matches):
    assert matches({"x-match": "all", "x-a": 1}, {"x-a": 2})
    assert not matches({"x-match": "any", "x-a": 1}, {"x-a": 1})


@extension("all-with-x and any-with-x")
@pytest.mark.parametrize("mode", ["all-with-x", "any-with-x"])
def test_the_with_x_modes_compare_criteria_starting_with_x(matches, mode):
    assert matches({"x-match": mode, "x-a": 1}, {"x-a": 1})
    assert not matches({"x-match": mode, "x-a": 1}, {"x-a": 2})


@pytest.mark.parametrize("mode", ["foo", 1])
def test_an_unknown_mode_is_refused(wire, mode):
    bind = Queue.Bind(queue=wire.queue(), exchange="amq.headers")
    wire.send(bind, arguments=table({"x-match": mode}))

    wire.expect_channel_error(406, Queue.Bind, "x-match")
