import pytest
from pika.spec import Basic

from conformance.support import frames
from conformance.support.rules import extension, on_all_queues

pytestmark = extension("sender-selected distribution")


@on_all_queues
def test_cc_and_bcc_are_more_routing_keys_and_bcc_is_removed(client):
    to, cc, bcc = (client.queue() for _ in range(3))

    client.publish(to, headers={"BCC": [bcc], "CC": [cc], "other": 1})

    for queue in to, cc, bcc:
        message = client.get(queue)
        assert (message.method.routing_key, message.headers) == (to, {"CC": [cc], "other": 1})


@pytest.mark.parametrize("exchange_type", ["direct", "topic"])
def test_a_queue_that_matches_several_keys_gets_one_copy(client, exchange_type):
    exchange = client.exchange(exchange_type)
    queue = client.bound_queue(exchange, "cc")
    client.channel.queue_bind(queue, exchange, "bcc")

    client.publish("to", "once", exchange, mandatory=True, headers={"CC": ["cc"], "BCC": ["bcc"]})

    assert client.drain(queue) == ["once"]


def test_items_that_are_not_strings_are_ignored(client, name):
    queue = client.queue()

    client.publish(name(), "copy", headers={"CC": [1, queue]})

    assert client.drain(queue) == ["copy"]


@pytest.mark.parametrize("header", ["CC", "BCC"])
def test_the_header_must_be_an_array(wire, header):
    wire.publish("key", b"", frames.properties(headers={header: "one"}))

    wire.expect_channel_error(406, Basic.Publish, "invalid message", header)
