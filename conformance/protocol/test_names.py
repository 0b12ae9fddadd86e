import pytest
from pika.spec import Basic, Exchange, Queue

from conformance.support.rules import differs, spec

pytestmark = spec("4.2.5.3")

NOT_UTF_8 = b"\xff\xfe"
LONGEST = 255


@pytest.mark.parametrize(
    "suffix",
    ["주문", "🐇", "a*#", "celery@host:1 /+,", "'\"\\%s{}", "/../..", "x" * 231],
    ids=["korean", "emoji", "wildcards", "punctuation", "quotes", "path", "255 bytes"],
)
def test_a_name_may_be_any_utf_8(wire, name, suffix):
    text = name(suffix)
    wire.call(Exchange.Declare(exchange=text, durable=True))
    assert wire.call(Queue.Declare(queue=text, durable=True)).queue == text
    wire.call(Queue.Bind(queue=text, exchange=text, routing_key=text))

    wire.publish(text, exchange=text)
    assert wire.get(text).method == Basic.GetOk(1, False, text, text, 0)

    assert wire.consume(text, consumer_tag=text) == text
    wire.publish(text, exchange=text)
    assert wire.expect_content().method == Basic.Deliver(text, 2, False, text, text)

    wire.publish(suffix, exchange=text, mandatory=True)
    assert wire.expect_content(Basic.Return).method == Basic.Return(312, "NO_ROUTE", text, suffix)


@pytest.mark.parametrize(
    "request_for",
    [
        pytest.param(lambda _: Queue.Declare(queue=NOT_UTF_8), id="queue"),
        pytest.param(lambda _: Exchange.Declare(exchange=NOT_UTF_8), id="exchange"),
        pytest.param(lambda queue: Queue.Bind(0, queue, "amq.topic", NOT_UTF_8), id="binding key"),
        pytest.param(lambda queue: Basic.Consume(0, queue, NOT_UTF_8), id="consumer tag"),
    ],
)
def test_a_name_must_be_utf_8(wire, request_for):
    wire.send(request_for(wire.queue()))

    wire.expect_connection_error(501, None, "UTF-8")


@pytest.mark.parametrize("exchange_type", ["fanout", "topic"])
def test_the_routing_key_of_a_message_may_be_binary(wire, exchange_type):
    exchange, queue = wire.exchange(exchange_type), wire.queue()
    wire.call(Queue.Bind(queue=queue, exchange=exchange, routing_key="#"))

    wire.publish(NOT_UTF_8, exchange=exchange)

    assert wire.get(queue).method.routing_key == NOT_UTF_8


def test_a_binary_routing_key_is_returned_as_it_came(wire):
    wire.publish(NOT_UTF_8, mandatory=True)

    assert wire.expect_content(Basic.Return).method.routing_key == NOT_UTF_8


def test_line_breaks_are_removed_from_a_declared_name(wire, name):
    clean = name()
    broken = f"{clean[:3]}\n{clean[3:]}\r"

    assert wire.call(Queue.Declare(queue=broken)).queue == clean
    wire.call(Exchange.Declare(exchange=broken))
    wire.call(Exchange.Declare(exchange=clean, passive=True))


@pytest.mark.parametrize(
    "queue",
    [
        pytest.param("x" * LONGEST, id="ascii"),
        pytest.param(
            "한" * (LONGEST // 3),
            id="korean",
            marks=differs("RabbitMQ fails with an internal error"),
        ),
    ],
)
def test_a_long_reply_text_is_cut_between_characters(wire, queue):
    wire.send(Queue.Declare(queue=queue, passive=True))

    text = wire.expect_channel_error(404, Queue.Declare, f"no queue '{queue[:20]}")
    assert text.endswith(f"{queue[0]}...")
    assert LONGEST - 3 < len(text.encode()) <= LONGEST
