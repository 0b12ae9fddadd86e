import pytest
from pika.exceptions import UnroutableError
from pika.spec import Exchange

from conformance.support.rules import extension, on_classic_queues

pytestmark = extension("alternate exchanges")


@on_classic_queues
def test_the_alternate_takes_only_what_is_unroutable_and_keeps_its_origin(client):
    alternate = client.exchange("fanout")
    leftovers = client.bound_queue(alternate)
    exchange = client.exchange(arguments={"alternate-exchange": alternate})
    client.bound_queue(exchange, "known")

    for key in "known", "unknown":
        client.publish(key, exchange=exchange, mandatory=True)

    [message] = client.take(leftovers, 1)
    assert (message.method.exchange, message.method.routing_key) == (exchange, "unknown")


def test_an_alternate_may_have_an_alternate(client):
    last = client.exchange("fanout")
    queue = client.bound_queue(last)
    middle = client.exchange(arguments={"alternate-exchange": last})
    first = client.exchange(arguments={"alternate-exchange": middle})

    client.publish("key", "passed on", first)

    assert client.drain(queue) == ["passed on"]


def test_a_matching_exchange_binding_counts_as_a_route(client):
    alternate = client.exchange("fanout")
    leftovers = client.bound_queue(alternate)
    exchange = client.exchange("fanout", {"alternate-exchange": alternate})
    client.channel.exchange_bind(client.exchange(), exchange)

    client.publish("key", exchange=exchange)

    assert client.drain(leftovers) == []


@pytest.mark.parametrize("alternate", ["missing", "itself"])
def test_a_mandatory_message_that_no_alternate_takes_is_returned(client, name, alternate):
    names = {"missing": name(), "itself": name()}
    arguments = {"alternate-exchange": names[alternate]}
    client.channel.exchange_declare(names["itself"], arguments=arguments)

    with pytest.raises(UnroutableError):
        client.publish("key", exchange=names["itself"], mandatory=True)


def test_the_alternate_must_be_a_string(wire, name):
    wire.send(Exchange.Declare(exchange=name(), arguments={"alternate-exchange": 1}))

    wire.expect_channel_error(406, Exchange.Declare, "invalid", "'alternate-exchange'")


def test_a_redeclaration_must_name_the_same_alternate(wire):
    wire.send(Exchange.Declare(exchange=wire.exchange(), arguments={"alternate-exchange": "new"}))

    wire.expect_channel_error(406, Exchange.Declare, "inequivalent arg 'alternate-exchange'")
