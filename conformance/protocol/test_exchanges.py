import pytest
from pika.spec import Basic, Exchange, Queue

from conformance.support.fields import table
from conformance.support.rules import extension, spec

pytestmark = spec("exchange.declare")


@spec("3.1.3")
@pytest.mark.parametrize(
    ("exchange", "exchange_type"),
    [
        ("amq.direct", "direct"),
        ("amq.fanout", "fanout"),
        ("amq.topic", "topic"),
        ("amq.headers", "headers"),
        ("amq.match", "headers"),
    ],
)
def test_a_standard_exchange_exists_and_may_be_redeclared(wire, exchange, exchange_type):
    wire.send(Exchange.Declare(exchange=exchange, type=exchange_type, durable=True))

    wire.expect(Exchange.DeclareOk)


def test_the_amq_prefix_is_reserved(wire):
    wire.send(Exchange.Declare(exchange="amq.foo"))

    wire.expect_channel_error(403, Exchange.Declare, "exchange name 'amq.foo'", "reserved prefix")


def test_a_passive_declare_finds_no_missing_exchange(wire, name):
    exchange = name()
    wire.send(Exchange.Declare(exchange=exchange, passive=True))

    wire.expect_channel_error(404, Exchange.Declare, f"no exchange '{exchange}' in vhost")


def test_a_passive_declare_compares_nothing(wire):
    exchange = wire.exchange("direct")
    wire.send(Exchange.Declare(exchange=exchange, type="topic", durable=True, passive=True))

    wire.expect(Exchange.DeclareOk)


@pytest.mark.parametrize("exchange_type", ["foo", "x-foo"])
def test_an_unknown_type_is_refused(wire, name, exchange_type):
    wire.send(Exchange.Declare(exchange=name(), type=exchange_type))

    wire.expect_channel_error(406, Exchange.Declare, f"exchange type '{exchange_type}'")


@pytest.mark.parametrize(
    ("field", "value", "difference"),
    [
        ("type", "topic", "received 'topic' but current is 'direct'"),
        ("durable", True, "received 'true' but current is 'false'"),
        ("auto_delete", True, "received 'true' but current is 'false'"),
        ("internal", True, "received 'true' but current is 'false'"),
    ],
)
def test_a_redeclaration_must_be_equivalent(wire, field, value, difference):
    exchange = wire.exchange("direct")
    wire.send(Exchange.Declare(exchange=exchange, **{field: value}))

    wire.expect_channel_error(
        406, Exchange.Declare, f"inequivalent arg '{field}' for exchange '{exchange}'", difference
    )


def test_a_redeclaration_keeps_bindings_and_ignores_unknown_arguments(wire):
    exchange, queue = wire.exchange(), wire.queue()
    wire.call(Queue.Bind(queue=queue, exchange=exchange, routing_key="key"))

    wire.call(Exchange.Declare(exchange=exchange), arguments=table({"colour": "red"}))

    wire.publish("key", b"routed", exchange=exchange)
    assert wire.get(queue).body == b"routed"


@spec("3.1.3.1")
@pytest.mark.parametrize(
    "request_for",
    [
        pytest.param(lambda _: Exchange.Declare(exchange=""), id="declare"),
        pytest.param(lambda _: Exchange.Declare(exchange="", passive=True), id="passive declare"),
        pytest.param(lambda _: Exchange.Delete(exchange=""), id="delete"),
        pytest.param(lambda queue: Queue.Bind(0, queue, "", "key"), id="bind"),
        pytest.param(lambda queue: Queue.Unbind(0, queue, "", queue), id="unbind"),
        pytest.param(lambda _: Exchange.Bind(0, "amq.direct", ""), id="as source"),
        pytest.param(lambda _: Exchange.Bind(0, "", "amq.direct"), id="as destination"),
    ],
)
def test_the_default_exchange_is_only_for_publishing(wire, request_for):
    request = request_for(wire.queue())
    wire.send(request)

    wire.expect_channel_error(403, type(request), "not permitted on the default exchange")


@spec("exchange.delete")
def test_a_standard_exchange_cannot_be_deleted(wire):
    wire.send(Exchange.Delete(exchange="amq.direct"))

    wire.expect_channel_error(403, Exchange.Delete, "deletion of system exchange 'amq.direct'")


@spec("exchange.delete")
def test_deleting_a_missing_exchange_is_no_error(wire, name):
    wire.send(Exchange.Delete(exchange=name()))

    wire.expect(Exchange.DeleteOk)


@spec("exchange.delete")
def test_deleting_an_exchange_removes_its_bindings(client):
    exchange = client.exchange("fanout")
    queue = client.bound_queue(exchange)

    client.channel.exchange_delete(exchange)
    assert not client.has_exchange(exchange)

    client.channel.exchange_declare(exchange, "fanout")
    client.publish("", exchange=exchange)
    assert client.count(queue) == 0


@spec("exchange.delete")
def test_if_unused_deletes_only_an_exchange_without_bindings(wire):
    exchange, queue = wire.exchange(), wire.queue()
    wire.call(Queue.Bind(queue=queue, exchange=exchange, routing_key="key"))
    delete = Exchange.Delete(exchange=exchange, if_unused=True)

    wire.send(delete)
    wire.expect_channel_error(406, Exchange.Delete, f"exchange '{exchange}'", "in use")

    wire.call(Queue.Delete(queue=queue))
    wire.call(delete)


@extension("internal exchanges")
def test_an_internal_exchange_takes_no_publishes(wire):
    exchange = wire.exchange(internal=True)
    wire.publish("key", exchange=exchange)

    wire.expect_channel_error(403, Basic.Publish, f"publish to internal exchange '{exchange}'")


@extension("auto-delete exchanges")
def test_an_auto_delete_exchange_goes_with_its_last_binding(client):
    exchange = client.exchange(auto_delete=True)
    unbound, deleted = client.bound_queue(exchange, "key"), client.bound_queue(exchange, "key")

    client.channel.queue_unbind(unbound, exchange, "key")
    assert client.has_exchange(exchange)

    client.channel.queue_delete(deleted)
    assert not client.has_exchange(exchange)


def test_no_wait_suppresses_the_replies(wire, name):
    exchange = name()
    wire.send(Exchange.Declare(exchange=exchange, nowait=True))
    wire.send(Exchange.Bind(0, exchange, "amq.direct", exchange, nowait=True))
    wire.send(Exchange.Unbind(0, exchange, "amq.direct", exchange, nowait=True))
    wire.send(Exchange.Delete(exchange=exchange, nowait=True))

    wire.send(Exchange.Declare(exchange=exchange, passive=True))
    wire.expect_channel_error(404, Exchange.Declare)
