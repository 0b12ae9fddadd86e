import asyncio
from contextlib import closing

import aio_pika
import pika
import pytest

from conformance.support.target import Target
from conformance.support.wire import Wire
from leveret.testing import QueuedMessage

PERSISTENT = pika.BasicProperties(delivery_mode=2)


def wait_for(channel, condition):
    while not condition():
        channel.connection.process_data_events(0.01)


def test_messages_shows_a_message_whole_and_leaves_it_be(amqp_broker, channel):
    channel.queue_declare("jobs")
    channel.queue_bind("jobs", "amq.topic", "#")
    properties = pika.BasicProperties(content_type="image/png", headers={"size": 3})
    channel.basic_publish("amq.topic", "resize", b"\x89PNG\xff", properties)

    assert amqp_broker.messages("jobs") == [
        QueuedMessage(
            body=b"\x89PNG\xff",
            exchange="amq.topic",
            routing_key="resize",
            properties={"content_type": "image/png"},
            headers={"size": 3},
            status="ready",
            redelivered=False,
            delivery_count=0,
        )
    ]
    assert not channel.basic_get("jobs")[0].redelivered
    assert [message.status for message in amqp_broker.messages("jobs")] == ["unacked"]


def test_messages_shows_every_one_even_of_an_exclusive_queue(channel, bodies):
    channel.queue_declare("jobs", exclusive=True)
    sent = [b"", "größe".encode() * 200_000, *(b"%d" % number for number in range(1998))]
    for body in sent:
        channel.basic_publish("", "jobs", body)

    assert bodies("jobs") == sent


def test_a_misspelt_queue_does_not_pass_for_an_empty_one(amqp_broker):
    with pytest.raises(LookupError, match="no queue 'jbos'"):
        amqp_broker.messages("jbos")
    with pytest.raises(LookupError, match="no vhost 'shop'"):
        amqp_broker.messages("jobs", vhost="shop")


def test_dropping_connections_requeues_what_they_held(amqp_broker, channel, connect):
    channel.queue_declare("jobs")
    channel.basic_publish("", "jobs", b"job")
    channel.basic_get("jobs")

    assert amqp_broker.drop_connections() == 1

    with pytest.raises(pika.exceptions.StreamLostError):
        channel.queue_declare("jobs")
    assert connect(amqp_broker).basic_get("jobs")[0].redelivered


def test_one_that_has_closed_but_keeps_its_socket_is_not_counted(amqp_broker):
    with closing(Wire(Target(amqp_broker.url, patience=60)).open()) as wire:
        wire.call(pika.spec.Connection.Close(200, "", 0, 0), channel=0)

        assert amqp_broker.drop_connections() == 0


@pytest.mark.parametrize("mishap", ["drop_connections", "restart"])
async def test_a_client_that_reconnects_gets_its_messages_again(amqp_broker, mishap):
    received = asyncio.Queue()
    async with await aio_pika.connect_robust(amqp_broker.url, reconnect_interval=0.01) as client:
        channel = await client.channel()
        await (await channel.declare_queue("jobs", durable=True)).consume(received.put)
        await channel.default_exchange.publish(aio_pika.Message(b"job", delivery_mode=2), "jobs")
        assert not (await received.get()).redelivered

        getattr(amqp_broker, mishap)()

        assert (await received.get()).redelivered


def test_blocked_publishers_are_told_and_lose_nothing(amqp_broker, channel, bodies):
    notices = []
    channel.connection.add_on_connection_blocked_callback(lambda *_: notices.append("blocked"))
    channel.connection.add_on_connection_unblocked_callback(lambda *_: notices.append("free"))
    channel.queue_declare("jobs")
    channel.basic_publish("", "jobs", b"before")

    with amqp_broker.block_publishers():
        channel.basic_publish("", "jobs", b"during")
        wait_for(channel, lambda: notices == ["blocked"])
        assert bodies("jobs") == [b"before"]

    assert bodies("jobs") == [b"before", b"during"]
    wait_for(channel, lambda: notices == ["blocked", "free"])


def test_a_plain_call_blocks_until_it_is_undone(amqp_broker, channel, bodies):
    channel.queue_declare("jobs")

    amqp_broker.block_publishers()
    channel.basic_publish("", "jobs", b"job")
    assert bodies("jobs") == []

    amqp_broker.unblock_publishers()
    assert bodies("jobs") == [b"job"]


def test_a_restart_keeps_the_ports_and_what_is_durable(amqp_broker, channel, connect, bodies):
    urls = amqp_broker.url, amqp_broker.http_url
    channel.queue_declare("fleeting")
    channel.queue_declare("jobs", durable=True)
    channel.basic_publish("", "jobs", b"transient")
    channel.basic_publish("", "jobs", b"persistent", PERSISTENT)

    amqp_broker.restart()

    with pytest.raises(pika.exceptions.ConnectionClosedByBroker, match="320"):
        channel.connection.sleep(30)
    assert (amqp_broker.url, amqp_broker.http_url) == urls
    assert bodies("jobs") == [b"persistent"]
    with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="404"):
        connect(amqp_broker).queue_declare("fleeting", passive=True)


def test_nobody_can_connect_during_an_outage(amqp_broker, connect):
    with amqp_broker.outage(), pytest.raises(pika.exceptions.AMQPConnectionError):
        connect(amqp_broker)

    assert connect(amqp_broker).is_open


@pytest.mark.amqp_broker(definitions={"queues": [{"name": "given", "durable": True}]})
def test_a_reset_leaves_only_the_definitions(amqp_broker, channel, connect, bodies):
    url = amqp_broker.url
    channel.queue_declare("declared", durable=True)
    channel.basic_publish("", "given", b"old", PERSISTENT)
    amqp_broker.block_publishers()

    amqp_broker.reset()

    connect(amqp_broker).basic_publish("", "given", b"new")
    assert (amqp_broker.url, bodies("given")) == (url, [b"new"])
    with pytest.raises(LookupError):
        amqp_broker.messages("declared")
