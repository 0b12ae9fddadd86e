from itertools import pairwise

import pytest
from pika.spec import Exchange

from conformance.support.rules import extension, on_classic_queues

pytestmark = extension("exchange-to-exchange bindings")


@on_classic_queues
def test_a_message_must_match_at_each_exchange_and_keeps_its_origin(client):
    source, inner = client.exchange("topic"), client.exchange("topic", internal=True)
    client.channel.exchange_bind(inner, source, "eu.*")
    queue = client.bound_queue(inner, "*.order")

    for key in "eu.refund", "us.order", "eu.order":
        client.publish(key, exchange=source)

    [message] = client.take(queue, 1)
    assert (message.method.exchange, message.method.routing_key) == (source, "eu.order")


def test_every_binding_is_followed_and_each_queue_gets_one_copy(client):
    source, left, right = (client.exchange("fanout") for _ in range(3))
    shared, own = client.bound_queue(source), client.bound_queue(right)
    for branch in left, right:
        client.channel.exchange_bind(branch, source)
        client.channel.queue_bind(shared, branch)

    client.publish("", "once", source)

    assert (client.drain(shared), client.drain(own)) == (["once"], ["once"])


def test_a_long_chain_that_loops_delivers_once(client):
    chain = [client.exchange("fanout") for _ in range(40)]
    for source, destination in pairwise([*chain, chain[0], chain[0]]):
        client.channel.exchange_bind(destination, source)
    queue = client.bound_queue(chain[-1])

    client.publish("", "once", chain[0])

    assert client.drain(queue) == ["once"]


def test_routing_follows_changes_behind_the_first_exchange(client):
    source, inner = client.exchange("fanout"), client.exchange("fanout")
    client.channel.exchange_bind(inner, source)
    client.publish("", "before", source)

    queue = client.bound_queue(inner)
    client.publish("", "bound", source)
    client.channel.exchange_unbind(inner, source)
    client.publish("", "unbound", source)

    assert client.drain(queue) == ["bound"]


def test_deleting_a_destination_auto_deletes_the_sources_behind_it(client):
    first, second = client.exchange(auto_delete=True), client.exchange(auto_delete=True)
    last = client.exchange()
    client.channel.exchange_bind(second, first)
    client.channel.exchange_bind(last, second)

    client.channel.exchange_delete(last)

    assert not client.has_exchange(second)
    assert not client.has_exchange(first)


@pytest.mark.parametrize("end", ["source", "destination"])
def test_binding_needs_both_exchanges_and_unbinding_neither(wire, name, end):
    ends = {"source": wire.exchange(), "destination": wire.exchange(), end: name()}

    wire.send(Exchange.Bind(**ends))
    wire.expect_channel_error(404, Exchange.Bind, f"no exchange '{ends[end]}'")

    wire.call(Exchange.Unbind(**ends))
