import pytest
from pika.spec import Queue

from conformance.support.fields import INTEGER_TYPES, Field, table
from conformance.support.rules import extension

pytestmark = extension("optional queue arguments")

TWO_VALUES = [
    ("x-message-ttl", 5000, 6000),
    ("x-expires", 60_000, 70_000),
    ("x-max-length", 1, 2),
    ("x-max-length-bytes", 1, 2),
    ("x-overflow", "drop-head", "reject-publish"),
    ("x-dead-letter-exchange", "one", "two"),
    ("x-max-priority", 1, 255),
    ("x-single-active-consumer", True, False),
]


@pytest.mark.parametrize(
    ("argument", "value"),
    [
        ("x-message-ttl", -1),
        ("x-message-ttl", "5"),
        ("x-message-ttl", 1.5),
        ("x-message-ttl", 315_360_000_001),
        ("x-expires", 0),
        ("x-max-length", -1),
        ("x-max-length-bytes", "1"),
        ("x-max-priority", -1),
        ("x-max-priority", 256),
        ("x-overflow", "foo"),
        ("x-queue-type", "foo"),
        ("x-queue-type", 1),
        ("x-dead-letter-exchange", 1),
        ("x-dead-letter-routing-key", "without an exchange"),
        ("x-single-active-consumer", "true"),
    ],
)
def test_an_invalid_value_is_refused_and_declares_nothing(wire, name, argument, value):
    queue = name()
    wire.send(Queue.Declare(queue=queue), arguments=table({argument: value}))
    wire.expect_channel_error(406, Queue.Declare, "invalid", f"arg '{argument}'", queue)

    wire.send(Queue.Declare(queue=queue, passive=True))
    wire.expect_channel_error(404, Queue.Declare)


@pytest.mark.parametrize(("argument", "value", "other"), TWO_VALUES)
def test_a_redeclaration_cannot_change_add_or_drop_an_argument(wire, argument, value, other):
    with_it, without_it = wire.queue({argument: value}), wire.queue()
    wire.call(Queue.Declare(queue=with_it, arguments={argument: value}))

    for queue, arguments in [
        (with_it, {argument: other}),
        (with_it, {}),
        (without_it, {argument: value}),
    ]:
        wire.send(Queue.Declare(queue=queue, arguments=arguments))
        wire.expect_channel_error(406, Queue.Declare, f"inequivalent arg '{argument}'", queue)


def test_a_redeclaration_may_use_another_integer_width(wire):
    queue = wire.queue({"x-max-length": 5})

    for width in INTEGER_TYPES:
        arguments = table({"x-max-length": Field(width, 5)})
        assert wire.call(Queue.Declare(queue=queue), arguments=arguments).queue == queue


@pytest.mark.parametrize(
    ("argument", "value"),
    [
        ("colour", "red"),
        ("x-mesage-ttl", 5),
        ("x-consumer-timeout", 60_000),
        ("x-queue-type", "classic"),
    ],
)
def test_a_redeclaration_may_add_or_drop(wire, argument, value):
    with_it, without_it = wire.queue({argument: value}), wire.queue()

    assert wire.call(Queue.Declare(queue=with_it)).queue == with_it
    assert wire.call(Queue.Declare(0, without_it, arguments={argument: value})).queue == without_it


@pytest.mark.parametrize(
    ("argument", "value"),
    [
        ("x-queue-mode", "lazy"),
        ("x-queue-version", 2),
        ("x-queue-master-locator", "client-local"),
        ("x-queue-leader-locator", "balanced"),
        ("x-ha-policy", "all"),
    ],
)
def test_hints_about_storage_and_placement_change_nothing(client, argument, value):
    assert client.drain(client.queue({argument: value}, holding="ab")) == ["a", "b"]
