import math

import pytest
from pika.spec import Basic, Queue

from conformance.support import frames
from conformance.support.fields import INTEGER_TYPES, Field, nested_table, only_headers, table
from conformance.support.rules import differs, on_all_queues, spec

pytestmark = spec("4.2.6.1")

crashes_rabbitmq = differs("RabbitMQ fails with an internal error")
rewritten_by_rabbitmq = differs("RabbitMQ sorts headers, drops duplicates and turns L into l")


@pytest.fixture
def round_trip(wire):
    def round_trip(properties):
        queue = wire.queue()
        wire.publish(queue, b"body", properties)
        return wire.get(queue).properties

    return round_trip


@on_all_queues
def test_every_property_comes_back_byte_for_byte(wire, client, target):
    queue = client.queue()
    properties = frames.properties(
        content_type="application/json",
        content_encoding="utf-8",
        headers={"task": "add"},
        delivery_mode=2,
        priority=7,
        correlation_id="correlation",
        reply_to="replies",
        expiration="600000",
        message_id="message",
        timestamp=1_700_000_000,
        type="order",
        user_id=target.user,
        app_id="shop",
        cluster_id="cluster",
    )

    wire.publish(queue, b"{}", properties)
    wire.consume(queue)

    assert wire.expect_content().properties == properties


@pytest.mark.parametrize(
    "values",
    [
        pytest.param({}, id="none"),
        pytest.param({"content_type": "", "message_id": "", "reply_to": ""}, id="empty strings"),
        pytest.param({"headers": {}}, id="empty headers"),
        pytest.param({"correlation_id": b"\xff\x00\xfe"}, id="binary correlation id"),
        pytest.param({"delivery_mode": 0}, id="delivery mode 0"),
        pytest.param({"priority": 255}, id="priority 255"),
        pytest.param({"timestamp": 1_700_000_000_000}, id="milliseconds"),
        pytest.param({"timestamp": 1_700_000_000_000_000_000}, id="nanoseconds"),
        pytest.param({"timestamp": 2**64 - 1}, id="largest timestamp"),
    ],
)
def test_unusual_properties_come_back_byte_for_byte(round_trip, values):
    properties = frames.properties(**values)

    assert round_trip(properties) == properties


@spec("4.2.5.5")
@pytest.mark.parametrize(
    "entries",
    [
        pytest.param({width: Field(width, 1) for width in sorted(INTEGER_TYPES)}, id="integers"),
        pytest.param({"a": Field("I", 40_000), "b": Field("i", 2**32 - 1)}, id="32-bit integers"),
        pytest.param({"a": 0.1, "b": 1e300, "c": Field("f", 0.5)}, id="floats"),
        pytest.param({"a": Field("D", b"\x02\x00\x00\x01\x3a")}, id="decimal"),
        pytest.param({"a": True, "b": None, "c": ""}, id="boolean, void, empty"),
        pytest.param({"a": Field("S", b"\xff\xfe"), "b": Field("x", b"\x00\xff")}, id="binary"),
        pytest.param({"a": Field("T", 1_700_000_000_000_000)}, id="microseconds"),
        pytest.param({"a": [1, "two", [], {"b": {}}]}, id="containers"),
        pytest.param({b"\xff\xfe": 1}, id="binary key"),
        pytest.param({"k" * 255: 1}, id="255-byte key"),
        pytest.param({"a": Field("F", nested_table(1000))}, id="1000 deep"),
        pytest.param({"a": [Field("t", True)] * 50_000}, id="50000 items"),
        pytest.param({"a": math.nan}, id="nan", marks=crashes_rabbitmq),
        pytest.param({"a": math.inf}, id="infinity", marks=crashes_rabbitmq),
        pytest.param({"z": 1, "a": 2}, id="unsorted", marks=rewritten_by_rabbitmq),
        pytest.param([("a", 1), ("a", 2)], id="duplicates", marks=rewritten_by_rabbitmq),
        pytest.param({"a": Field("L", 1)}, id="type L", marks=rewritten_by_rabbitmq),
    ],
)
def test_headers_come_back_byte_for_byte(round_trip, entries):
    properties = only_headers(table(entries))

    assert round_trip(properties) == properties


@crashes_rabbitmq
def test_truncated_properties_are_a_frame_error(wire):
    wire.publish(wire.queue(), b"body", frames.properties(content_type="text/plain")[:-1])

    wire.expect_connection_error(501, None)


@spec("4.2.5.5")
@crashes_rabbitmq
def test_a_header_of_unknown_type_is_carried_or_else_a_frame_error(wire):
    queue = wire.queue()
    wire.consume(queue)
    properties = only_headers(table({"a": Field("?", b"\x00")}))

    wire.publish(queue, b"body", properties)

    answer = wire.read_frame().method()
    if isinstance(answer, Basic.Deliver):
        assert wire.read_frame().payload.endswith(properties)
    else:
        assert answer.reply_code == 501


@spec("4.2.5.5")
@differs("RabbitMQ decodes tables of any depth")
def test_arguments_nested_too_deeply_are_refused(wire, name):
    wire.send(Queue.Declare(queue=name()), arguments=nested_table(1000))

    wire.expect_connection_error(501, None)
