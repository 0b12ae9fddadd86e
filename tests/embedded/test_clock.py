import math
import threading
import time

import pika
import pytest

HOUR = 3600


def waiting_room(channel, name, seconds, then):
    arguments = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": then}
    channel.queue_declare(then, durable=True)
    if seconds is not None:
        arguments["x-message-ttl"] = seconds * 1000
    channel.queue_declare(name, durable=True, arguments=arguments)


def test_a_message_expires_once_its_time_has_been_advanced(amqp_broker, channel, bodies):
    waiting_room(channel, "waiting", HOUR, then="due")
    channel.basic_publish("", "waiting", b"job")  # with no confirm to wait for

    amqp_broker.advance(HOUR - 300)
    assert (bodies("waiting"), bodies("due")) == ([b"job"], [])

    amqp_broker.advance(300)
    assert channel.basic_get("due")[2] == b"job"


def test_so_does_one_that_is_handed_to_many_queues_on_the_way(amqp_broker, channel, bodies):
    names = [f"{number}" for number in range(600)]
    for name in names:
        channel.queue_declare(name, arguments={"x-message-ttl": HOUR * 1000})
        channel.queue_bind(name, "amq.fanout")
    onward = {"x-message-ttl": HOUR * 1000, "x-dead-letter-exchange": "amq.fanout"}
    channel.queue_declare("source", arguments=onward)
    channel.basic_publish("", "source", b"job")

    amqp_broker.advance(2 * HOUR + 60)

    assert [name for name in names if bodies(name)] == []


def test_each_link_of_a_chain_happens_at_its_own_time(amqp_broker, channel):
    arguments = {"x-dead-letter-exchange": "", "x-message-ttl": HOUR * 1000}
    for link in range(4):
        channel.queue_declare(
            f"{link}", arguments=arguments | {"x-dead-letter-routing-key": f"{link + 1}"}
        )
    began = time.time()
    channel.basic_publish("", "0", b"job")

    amqp_broker.advance(3 * HOUR)

    (message,) = amqp_broker.messages("3")
    hours = {d["queue"]: round((d["time"] - began) / HOUR, 1) for d in message.headers["x-death"]}
    assert hours == {"0": 1, "1": 2, "2": 3}


def test_messages_arrive_in_the_order_in_which_they_fall_due(amqp_broker, channel, bodies):
    waiting_room(channel, "waiting", None, then="due")
    for minutes in (30, 10, 20, 90):
        properties = pika.BasicProperties(expiration=str(minutes * 60_000))
        channel.basic_publish("", "waiting", str(minutes), properties)

    amqp_broker.advance(HOUR)

    assert bodies("due") == [b"10", b"20", b"30"]


def test_a_large_backlog_is_done_with_on_return(amqp_broker, channel):
    waiting_room(channel, "waiting", HOUR, then="due")
    for _ in range(5000):
        channel.basic_publish("", "waiting", bytes(100), pika.BasicProperties(delivery_mode=2))
    amqp_broker.restart()  # so that it has to be read from disk

    amqp_broker.advance(HOUR)

    with pika.BlockingConnection(pika.URLParameters(amqp_broker.url)) as connection:
        assert connection.channel().queue_declare("due", passive=True).method.message_count == 5000


def test_a_retry_waits_for_its_back_off(amqp_broker, channel):
    retries = {"x-delayed-retry-min": HOUR * 1000, "x-delayed-retry-multiplier": 2}
    channel.queue_declare("jobs", arguments=retries)
    channel.basic_publish("", "jobs", b"job")

    for hours in (1, 2, 4):
        channel.basic_reject(channel.basic_get("jobs")[0].delivery_tag)
        amqp_broker.advance(hours * HOUR - 300)
        assert [m.status for m in amqp_broker.messages("jobs")] == ["waiting to be retried"]
        amqp_broker.advance(300)

    assert [(m.status, m.delivery_count) for m in amqp_broker.messages("jobs")] == [("ready", 3)]


def test_a_delayed_exchange_lets_go(amqp_broker, channel, bodies):
    channel.exchange_declare("later", "x-delayed-message", arguments={"x-delayed-type": "fanout"})
    channel.queue_declare("jobs")
    channel.queue_bind("jobs", "later")
    channel.basic_publish("later", "", b"job", pika.BasicProperties(headers={"x-delay": 60_000}))
    assert [message.body for message in amqp_broker.delayed_messages("later")] == [b"job"]

    amqp_broker.advance(60)

    assert (amqp_broker.delayed_messages("later"), bodies("jobs")) == ([], [b"job"])


def test_a_stream_drops_what_has_grown_too_old(amqp_broker, channel, bodies):
    arguments = {"x-queue-type": "stream", "x-max-age": "1h"}
    channel.queue_declare("events", durable=True, arguments=arguments)
    for body in (b"first", b"second", b"newest"):
        channel.basic_publish("", "events", body)

    amqp_broker.advance(HOUR)

    assert bodies("events") == [b"newest"]


def test_years_pass_while_a_dead_letter_waits_for_its_queue(amqp_broker, channel, bodies):
    arguments = {
        "x-queue-type": "quorum",
        "x-overflow": "reject-publish",
        "x-dead-letter-strategy": "at-least-once",
        "x-dead-letter-exchange": "",
        "x-dead-letter-routing-key": "due",
        "x-message-ttl": 1000,
    }
    channel.queue_declare("waiting", durable=True, arguments=arguments)
    channel.basic_publish("", "waiting", b"job")

    amqp_broker.advance(10 * 365 * 24 * HOUR)
    assert [m.status for m in amqp_broker.messages("waiting")] == ["waiting to be dead-lettered"]

    channel.queue_declare("due")
    amqp_broker.advance(1)
    assert bodies("due") == [b"job"]


def test_an_unused_queue_expires(amqp_broker, channel):
    channel.queue_declare("idle", arguments={"x-expires": HOUR * 1000})

    amqp_broker.advance(HOUR)

    with pytest.raises(LookupError, match="no queue 'idle'"):
        amqp_broker.messages("idle")


def test_years_cost_neither_a_connection_nor_an_unacked_delivery(amqp_broker, connect, bodies):
    channel = connect(amqp_broker, "?heartbeat=60")
    channel.queue_declare("jobs", durable=True)
    channel.basic_publish("", "jobs", b"job", pika.BasicProperties(delivery_mode=2))
    tag = channel.basic_get("jobs")[0].delivery_tag

    amqp_broker.advance(50 * 365 * 24 * HOUR)

    channel.basic_ack(tag)
    assert bodies("jobs") == []
    assert channel.queue_declare("jobs", passive=True).method.message_count == 0


@pytest.mark.amqp_broker(consumer_timeout="50ms")
def test_a_consumer_still_times_out_in_real_time(amqp_broker, channel):
    amqp_broker.advance(HOUR)
    channel.queue_declare("jobs")
    channel.basic_publish("", "jobs", b"job")
    channel.basic_consume("jobs", lambda *delivery: None)

    with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="timed out"):
        channel.start_consuming()


def test_the_clock_keeps_its_lead_over_a_restart(amqp_broker, channel, bodies):
    waiting_room(channel, "waiting", HOUR, then="due")
    channel.basic_publish("", "waiting", b"job", pika.BasicProperties(delivery_mode=2))

    amqp_broker.advance(HOUR / 2)
    amqp_broker.restart()
    amqp_broker.advance(HOUR / 2)

    assert bodies("due") == [b"job"]


def test_a_client_that_never_pauses_does_not_hold_it_up(amqp_broker, channel, connect, bodies):
    waiting_room(channel, "waiting", HOUR, then="due")
    channel.basic_publish("", "waiting", b"job")
    busy, done = connect(amqp_broker), threading.Event()
    busy.queue_declare("flood", durable=True, arguments={"x-max-length": 10})

    def flood():
        while not done.is_set():
            busy.basic_publish("", "flood", b"noise", pika.BasicProperties(delivery_mode=2))

    (thread := threading.Thread(target=flood)).start()
    try:
        amqp_broker.advance(HOUR)
    finally:
        done.set()
        thread.join()

    assert bodies("due") == [b"job"]


@pytest.mark.parametrize("seconds", [-1, math.nan, math.inf, 1e12])
def test_it_goes_only_forward_and_only_so_far(amqp_broker, seconds):
    with pytest.raises(ValueError, match="from 0 to 100 years"):
        amqp_broker.advance(seconds)
