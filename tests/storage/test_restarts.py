"""What survives kill -9, with real processes and files."""

import pika
import pytest

from conformance.support.client import dead_letters_to
from tests.support.clients import (
    PERSISTENT,
    Publisher,
    channel_to,
    connect,
    count_of,
    drain,
    fill,
    job,
    number_of,
    take,
)
from tests.support.process import wait_until


def crash(broker):
    broker.kill()
    broker.start()


def test_two_workers_get_all_100_jobs_that_a_script_published_without_confirms(broker):
    fill(broker, 100)
    crash(broker)

    with channel_to(broker) as first, channel_to(broker) as second:
        done = take(first, "jobs", 50) + take(second, "jobs", 50)
        assert count_of(first, "jobs") == 0

    assert [body for *_, body in done] == [job(number) for number in range(100)]
    assert all(method.redelivered for method, *_ in done)


def test_every_confirmed_message_survives_a_kill_under_load(broker):
    for _ in range(3):
        publishers = {name: Publisher(broker, name, 20_000) for name in ("a", "b", "c")}
        for publisher in publishers.values():
            wait_until(lambda publisher=publisher: publisher.confirmed > 150, "some confirms")
        broker.kill()
        for publisher in publishers.values():
            publisher.stop()
        broker.start()

        for name, publisher in publishers.items():
            numbers = drain(broker, name)
            assert numbers == list(range(len(numbers)))
            assert len(numbers) - publisher.confirmed in (0, 1)


def test_a_clean_stop_marks_only_what_was_delivered_as_redelivered(broker):
    fill(broker, 2)
    connect(broker).channel().basic_get("jobs")
    assert broker.stop() == 0
    broker.start()

    with channel_to(broker) as channel:
        assert [method.redelivered for method, *_ in take(channel, "jobs", 2)] == [True, False]


def test_what_was_acked_purged_deleted_or_never_durable_stays_gone(broker):
    for queue in ("acked", "purged", "deleted"):
        fill(broker, 5, queue=queue)
    fill(broker, 5, queue="transient messages", properties=None)
    with channel_to(broker) as channel:
        take(channel, "acked", 3)
    channel = connect(broker).channel()
    channel.queue_declare("exclusive", durable=True, exclusive=True)
    channel.queue_declare("transient")
    channel.queue_purge("purged")
    channel.queue_delete("deleted")
    crash(broker)

    assert drain(broker, "acked") == [3, 4]
    assert drain(broker, "purged") == drain(broker, "transient messages") == []
    for queue in ("deleted", "exclusive", "transient"):
        with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="NOT_FOUND"):
            drain(broker, queue)


def test_a_committed_transaction_survives_and_an_open_one_does_not(broker):
    fill(broker, 2)
    channel = connect(broker).channel()
    channel.tx_select()
    for number, commits in [(10, True), (11, False)]:
        channel.basic_ack(channel.basic_get("jobs")[0].delivery_tag)
        channel.basic_publish("", "jobs", job(number), PERSISTENT)
        channel.tx_commit() if commits else count_of(channel, "jobs")
    crash(broker)

    assert drain(broker) == [1, 10]


def test_routing_survives(broker):
    with channel_to(broker) as channel:
        channel.exchange_declare("rest", "fanout", durable=True)
        channel.exchange_declare("shards", "x-consistent-hash", durable=True)
        channel.exchange_declare(
            "in", "topic", durable=True, arguments={"alternate-exchange": "rest"}
        )
        channel.exchange_bind("shards", "in", "user.*")
        for queue, exchange in [("one", "shards"), ("two", "shards"), ("other", "rest")]:
            channel.queue_declare(queue, durable=True)
            channel.queue_bind(queue, exchange, "1")

    def spread():
        with channel_to(broker) as channel:
            for number in range(21):
                channel.basic_publish("in", f"user.{number}" if number else "odd", job(number))
        return [drain(broker, queue) for queue in ("one", "two", "other")]

    before = spread()
    crash(broker)

    assert spread() == before
    assert all(before)
    assert before[2] == [0]


COUNT, SIZE, HOUR = 2100, 9000, 3_600_000  # more than a page of slots, and than the cache holds


FEATURES = {
    "ranked": {"x-max-priority": 1},
    "capped": {"x-max-length": COUNT - 10, **dead_letters_to("overflowed")},
    "full": {"x-max-length": COUNT, "x-overflow": "reject-publish"},
    "expiring": {"x-message-ttl": 3000, **dead_letters_to("expired")},
    "counting": {"x-queue-type": "quorum", "x-delivery-limit": 1, **dead_letters_to("poison")},
    "retrying": {"x-delayed-retry-min": HOUR},
    "stream": {"x-queue-type": "stream"},
}


def build_backlogs(channel):
    channel.exchange_declare("all", "fanout", durable=True)
    ballast = {f"ballast {number}": {} for number in range(50)}  # pushes older pages out of memory
    for queue, arguments in (FEATURES | ballast).items():
        channel.queue_declare(queue, durable=True, arguments=arguments)
        channel.queue_bind(queue, "all")
    for queue in ("overflowed", "expired", "poison", "due", "lapsed"):
        channel.queue_declare(queue, durable=True)
    channel.queue_declare("mixed", durable=True, arguments=dead_letters_to("lapsed"))
    delayed = {"x-delayed-type": "fanout"}
    channel.exchange_declare("later", "x-delayed-message", durable=True, arguments=delayed)
    channel.queue_bind("due", "later")
    for number in range(COUNT):
        wait = 3000 if number == 500 else HOUR
        postponed = pika.BasicProperties(delivery_mode=2, headers={"x-delay": wait})
        channel.basic_publish("later", "", job(number), postponed)
        expiring = pika.BasicProperties(delivery_mode=2, expiration=str(wait))
        channel.basic_publish("", "mixed", job(number), expiring)
    for number in range(COUNT):
        ranked = pika.BasicProperties(delivery_mode=2, priority=int(number == 700))
        channel.basic_publish("all", "", job(number, SIZE), ranked)
    for queue in ("counting", "retrying"):
        channel.basic_reject(channel.basic_get(queue)[0].delivery_tag)


@pytest.mark.parametrize("killed", [False, True])
def test_every_feature_works_on_a_backlog_that_has_left_memory(broker, killed):
    with channel_to(broker) as channel:
        build_backlogs(channel)
    if killed:
        crash(broker)

    def numbers(queue, count, **arguments):
        return [number_of(body) for *_, body in take(channel, queue, count, **arguments)]

    with channel_to(broker) as channel:
        for queue, arguments in FEATURES.items():
            channel.queue_declare(queue, durable=True, arguments=arguments)  # still the same
        assert numbers("ranked", 2) == [700, 0]
        assert numbers("overflowed", 10) + numbers("capped", 1) == list(range(11))
        assert numbers("stream", 2, **{"x-stream-offset": 2047}) == [2047, 2048]
        assert (count_of(channel, "retrying"), numbers("retrying", 1)) == (COUNT - 1, [1])

        method, properties, _ = channel.basic_get("counting")
        assert properties.headers["x-delivery-count"] == 1
        channel.basic_reject(method.delivery_tag)
        assert numbers("poison", 1) == [0]

        assert numbers("expired", COUNT) == list(range(COUNT))
        assert numbers("due", 1) == numbers("lapsed", 1) == [500]
        assert (count_of(channel, "due"), count_of(channel, "mixed")) == (0, COUNT - 1)

        channel.confirm_delivery()
        with pytest.raises(pika.exceptions.NackError):
            channel.basic_publish("", "full", b"one too many")
