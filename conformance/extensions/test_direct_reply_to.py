from pika.spec import Basic, Queue

from conformance.support import frames
from conformance.support.rules import extension

pytestmark = extension("direct reply-to")

REPLY_TO = "amq.rabbitmq.reply-to"


def ask(requester, server):
    """Sends a request. Returns the consumer of replies, and the address that the server sees."""
    requests = server.queue()
    replies = requester.consume(REPLY_TO, auto_ack=True)
    requester.publish(requests, reply_to=REPLY_TO)
    return replies, server.get(requests, auto_ack=True).properties.reply_to


def test_each_reply_reaches_the_channel_that_asked(client, connect):
    server = connect()
    askers = [ask(client, server), ask(client.another_channel(), server)]

    for _, address in askers:
        server.publish(address, f"for {address}", correlation_id="7")

    for replies, address in askers:
        reply = replies.next()
        assert address.startswith(f"{REPLY_TO}.")
        assert (reply.body, reply.properties.correlation_id) == (f"for {address}", "7")


def test_only_reply_to_is_rewritten(client):
    queue = client.queue()
    client.consume(REPLY_TO, auto_ack=True)

    client.publish(queue, reply_to=REPLY_TO, correlation_id="7", headers={"a": 1}, app_id="shop")

    seen = client.get(queue).properties
    assert (seen.correlation_id, seen.headers, seen.app_id) == ("7", {"a": 1}, "shop")


def test_a_mandatory_reply_is_confirmed_and_not_returned(client, connect):
    server = connect()
    replies, address = ask(client, server)

    server.publish(address, "answer", mandatory=True)

    assert replies.next().body == "answer"


def test_an_address_exists_as_long_as_its_consumer(client, connect):
    server = connect()
    replies, address = ask(client, server)
    assert server.has_queue(address)

    replies.cancel()

    server.wait_until(lambda: not server.has_queue(address), "the address to go")


def test_a_reply_to_a_requester_that_has_left_is_dropped(client, wire):
    requester = client.another_channel()
    _, address = ask(requester, client)
    requester.channel.close()

    wire.publish(address, b"too late")

    wire.expect_silence()


def test_the_pseudo_queue_may_be_declared(wire):
    for passive in True, False:
        declare = Queue.Declare(0, REPLY_TO, passive, durable=True, arguments={"x-expires": 1})
        assert wire.call(declare) == Queue.DeclareOk(REPLY_TO, message_count=0, consumer_count=1)


def test_a_request_needs_a_reply_consumer_on_its_own_channel(wire, client):
    client.consume(REPLY_TO, auto_ack=True)
    wire.publish(wire.queue(), b"", frames.properties(reply_to=REPLY_TO))

    wire.expect_channel_error(406, Basic.Publish, "fast reply consumer does not exist")


def test_a_reply_consumer_cannot_acknowledge(wire):
    wire.send(Basic.Consume(queue=REPLY_TO, no_ack=False))

    wire.expect_channel_error(406, Basic.Consume, "reply consumer cannot acknowledge")


def test_a_channel_has_one_reply_consumer_at_a_time(wire):
    wire.call(Basic.Cancel(wire.consume(REPLY_TO, no_ack=True)))
    wire.consume(REPLY_TO, no_ack=True)

    wire.send(Basic.Consume(queue=REPLY_TO, no_ack=True))

    wire.expect_channel_error(406, Basic.Consume, "reply consumer already set")
