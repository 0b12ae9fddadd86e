"""pika against a real process, for what conformance cannot do: kill it, or set its limits."""

import itertools

import pika
import pytest
from pika.exceptions import ChannelClosedByBroker, ConnectionClosedByBroker

PATIENCE = 30
TO_DEAD = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}


def publish(channel, key, body, exchange="", **properties):
    channel.basic_publish(exchange, key, body, pika.BasicProperties(delivery_mode=2, **properties))


def take(channel, queue, count, **arguments):
    """The headers and bodies of the next messages."""
    deliveries = channel.consume(queue, arguments=arguments, inactivity_timeout=PATIENCE)
    taken = []
    for method, properties, body in itertools.islice(deliveries, count):
        assert method, f"nothing came from {queue}"
        channel.basic_ack(method.delivery_tag)
        taken.append((properties.headers or {}, body))
    channel.cancel()
    return taken


def bodies(taken):
    return [body for _, body in taken]


def test_the_extensions_carry_on_after_kill_9(broker, open_channel):
    channel = open_channel(broker)
    for queue, arguments in {
        "dead": {},
        "later": {},
        "expiring": TO_DEAD | {"x-message-ttl": 500},
        "urgent": {"x-max-priority": 9},
        "retried": {"x-delayed-retry-min": 500},
        "log": {"x-queue-type": "stream"},
    }.items():
        channel.queue_declare(queue, durable=True, arguments=arguments)
    channel.exchange_declare(
        "delay", "x-delayed-message", durable=True, arguments={"x-delayed-type": "direct"}
    )
    channel.queue_bind("later", "delay")
    for priority in 1, 9, 5:
        publish(channel, "urgent", str(priority), priority=priority)
        publish(channel, "log", str(priority))
    publish(channel, "retried", "again")
    channel.basic_nack(channel.basic_get("retried")[0].delivery_tag)
    publish(channel, "expiring", "expired")
    publish(channel, "later", "delayed", "delay", headers={"x-delay": 500})

    broker.kill()
    channel = open_channel(broker.start())

    channel.basic_qos(prefetch_count=10)
    assert bodies(take(channel, "urgent", 3)) == [b"9", b"5", b"1"]
    assert take(channel, "log", 1, **{"x-stream-offset": 1}) == [({"x-stream-offset": 1}, b"9")]
    assert take(channel, "retried", 1) == [({"x-delivery-count": 1}, b"again")]
    assert bodies(take(channel, "dead", 1)) == [b"expired"]
    assert bodies(take(channel, "later", 1)) == [b"delayed"]


def test_a_commit_that_takes_many_turns_survives_kill_9(broker):
    channel = pika.BlockingConnection(pika.URLParameters(broker.url)).channel()
    queues = [f"q{number}" for number in range(50)]
    for queue in queues:
        channel.queue_declare(queue, durable=True)
        channel.queue_bind(queue, "amq.fanout")
    channel.tx_select()
    for number in range(500):
        publish(channel, "", str(number), "amq.fanout")

    channel.tx_commit()
    broker.kill()

    with pika.BlockingConnection(pika.URLParameters(broker.start().url)) as connection:
        declare = connection.channel().queue_declare
        assert {declare(queue, passive=True).method.message_count for queue in queues} == {500}


def test_the_consumer_time_out_setting_reaches_every_queue(start_broker, open_channel):
    channel = open_channel(start_broker("--consumer-timeout", "0.1"))
    channel.queue_declare("q")
    publish(channel, "q", "never acked")

    with pytest.raises(ChannelClosedByBroker, match="Timeout value used: 100 ms"):
        list(itertools.islice(channel.consume("q", inactivity_timeout=PATIENCE), 2))


def test_the_nesting_setting_reaches_arguments_but_not_headers(start_broker, open_channel):
    channel = open_channel(start_broker("--max-table-nesting", "1"))
    nested = {"a": {"b": 1}}
    channel.queue_declare("q", arguments={"a": 1})
    publish(channel, "q", "", headers=nested)
    assert take(channel, "q", 1) == [(nested, b"")]

    with pytest.raises(ConnectionClosedByBroker, match="nested more than 1 deep"):
        channel.queue_declare("r", arguments=nested)
