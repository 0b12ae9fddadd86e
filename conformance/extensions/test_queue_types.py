import pytest
from pika.spec import Basic, Queue

from conformance.support.rules import extension, on

pytestmark = extension("x-queue-type")

replicated_types = pytest.mark.parametrize("queue_type", ["quorum", "stream"])


@replicated_types
@pytest.mark.parametrize(
    ("flags", "fault"),
    [
        ({}, "non-durable"),
        ({"durable": True, "exclusive": True}, "exclusive"),
        ({"durable": True, "auto_delete": True}, "auto-delete"),
    ],
)
def test_only_a_classic_queue_may_be_temporary(wire, name, queue_type, flags, fault):
    wire.send(Queue.Declare(queue=name(), arguments={"x-queue-type": queue_type}, **flags))

    wire.expect_channel_error(406, Queue.Declare, f"invalid property '{fault}")


@replicated_types
def test_only_a_classic_queue_may_be_named_by_the_broker(wire, queue_type):
    wire.send(Queue.Declare(queue="", durable=True, arguments={"x-queue-type": queue_type}))

    wire.expect_channel_error(406, Queue.Declare, "server-named")


@pytest.mark.parametrize(
    ("current", "received"),
    [("classic", "quorum"), ("quorum", "classic"), ("quorum", None), ("stream", "quorum")],
)
def test_the_type_is_remembered(wire, current, received):
    queue = wire.queue({"x-queue-type": current}, durable=True)
    wire.call(Queue.Declare(queue=queue, durable=True, arguments={"x-queue-type": current}))

    arguments = {"x-queue-type": received} if received else {}
    wire.send(Queue.Declare(queue=queue, durable=True, arguments=arguments))

    wire.expect_channel_error(
        406, Queue.Declare, "inequivalent arg 'x-queue-type'", f"current is '{current}'"
    )


@pytest.mark.parametrize(
    ("queue_type", "argument", "value"),
    [
        ("classic", "x-max-age", "1h"),
        ("quorum", "x-max-age", "1h"),
        ("quorum", "x-dead-letter-strategy", "foo"),
        ("quorum", "x-quorum-initial-group-size", 0),
        ("stream", "x-message-ttl", 1000),
        ("stream", "x-max-length", 1000),
        ("stream", "x-dead-letter-exchange", "any"),
        ("stream", "x-max-age", "1w"),
        ("stream", "x-max-age", 5),
        ("stream", "x-stream-max-segment-size-bytes", -1),
    ],
)
def test_an_argument_that_the_type_cannot_honour_is_refused(
    wire, name, queue_type, argument, value
):
    arguments = {"x-queue-type": queue_type, argument: value}
    wire.send(Queue.Declare(queue=name(), durable=True, arguments=arguments))

    wire.expect_channel_error(406, Queue.Declare, f"invalid arg '{argument}'")


@on("transient", "quorum")
def test_only_a_stream_has_offsets(wire, client):
    wire.send(Basic.Consume(queue=client.queue(), arguments={"x-stream-offset": "first"}))

    wire.expect_channel_error(406, Basic.Consume, "invalid arg 'x-stream-offset'")


@extension("quorum queues")
@on("quorum")
def test_a_quorum_queue_takes_its_usual_arguments(client):
    arguments = {
        "x-quorum-initial-group-size": 3,
        "x-quorum-target-group-size": 3,
        "x-queue-leader-locator": "client-local",
        "x-max-in-memory-length": 1,
        "x-max-in-memory-bytes": 1,
        "x-delivery-limit": 5,
        "x-overflow": "reject-publish",
        "x-dead-letter-exchange": "",
        "x-dead-letter-strategy": "at-least-once",
        "x-message-ttl": 2**27 * 1000,
    }

    assert client.drain(client.queue(arguments, holding="ab")) == ["a", "b"]
