import pytest
from pika.spec import Basic

from conformance.support import frames
from conformance.support.client import bodies
from conformance.support.rules import on_all_queues, spec

pytestmark = spec("basic.publish")


def test_publishing_needs_the_exchange(wire, name):
    exchange = name()
    wire.publish("key", exchange=exchange)

    wire.expect_channel_error(404, Basic.Publish, f"no exchange '{exchange}'")


def test_an_unroutable_message_is_dropped(wire, name):
    wire.publish(name(), b"lost")

    wire.expect_silence()


@spec("basic.return")
@pytest.mark.parametrize("exchange", ["", "amq.direct"], ids=["default", "direct"])
def test_an_unroutable_mandatory_message_is_returned_whole(wire, name, exchange):
    key, properties, body = name(), frames.properties(message_id="1"), bytes(200_000)
    wire.publish(key, body, properties, exchange, mandatory=True)

    assert wire.expect_content(Basic.Return) == (
        Basic.Return(312, "NO_ROUTE", exchange, key),
        properties,
        body,
    )


def test_a_routed_mandatory_message_needs_no_consumer(wire):
    queue = wire.queue()
    wire.publish(queue, b"kept", mandatory=True)

    assert wire.get(queue).body == b"kept"


def test_immediate_is_not_implemented(wire):
    wire.publish("key", immediate=True)

    wire.expect_connection_error(540, Basic.Publish, "immediate=true")


@spec("4.7")
@on_all_queues
def test_order_holds_across_sizes_and_delivery_modes(client):
    queue = client.queue()
    sent = [str(number).ljust(20_000 if number % 7 == 0 else 0) for number in range(500)]
    publisher = client.another_channel(confirms=False)
    for number, body in enumerate(sent):
        publisher.publish(queue, body, delivery_mode=1 + number % 2)

    assert bodies(client.consume(queue, auto_ack=True).take(len(sent))) == sent
