"""Everything that has a due time, to the millisecond: in memory, on disk, and across a crash."""

import decimal

import pytest
from pika.spec import Basic, Queue

from conformance.support.fields import Field
from tests.support.peer import bodies

pytestmark = pytest.mark.usefixtures("any_cache")

TO_DEAD = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}


def takes(rig, milliseconds, happened):
    rig.advance(milliseconds - 1)
    assert not happened()
    rig.advance(1)
    assert happened()


@pytest.fixture
def delayed(peer):
    peer.exchange("delayed", "x-delayed-message", {"x-delayed-type": "fanout"})
    peer.bind(peer.queue("q"), "delayed")
    return "delayed"


@pytest.mark.parametrize("mode", [1, 2], ids=["transient", "persistent"])
def test_each_message_expires_on_time_wherever_it_is(rig, peer, mode):
    peer.queue("dead")
    peer.queue("q", TO_DEAD)
    lifetimes = [10 * (1 + index * 7 % 20) for index in range(20)]
    for ttl in lifetimes:
        peer.publish("q", str(ttl), expiration=str(ttl), delivery_mode=mode)

    for ttl in sorted(lifetimes):
        takes(rig, 10, lambda: peer.count("dead"))
        assert peer.drain("dead") == [str(ttl)]


def test_a_backlog_needs_one_timer(rig, peer):
    peer.queue("q", {"x-message-ttl": 5000}, holding=["first"])
    rig.advance(500)
    timers = len(rig.scheduler.timers.heap)

    peer.fill("q", ["more"] * 50)
    rig.advance(500)

    assert len(rig.scheduler.timers.heap) == timers


def test_a_lifetime_runs_on_through_a_crash(rig, peer):
    peer.queue("dead")
    peer.queue("q", TO_DEAD | {"x-message-ttl": 1000}, holding=list("abcdefghi"))

    peer = rig.crash(downtime=600)

    takes(rig, 400, lambda: peer.count("dead"))
    assert peer.drain("dead") == list("abcdefghi")


def test_an_unused_queue_expires_and_stays_gone(rig, peer):
    peer.queue("q", {"x-expires": 1000})
    rig.advance(900)
    peer.get("q")

    takes(rig, 1000, lambda: "q" not in rig.vhost.queues)

    rig.advance(200)
    rig.crash()
    assert "q" not in rig.vhost.queues


@pytest.mark.parametrize(
    ("arguments", "waits"),
    [
        ({}, [100, 200, 300, 400]),
        ({"x-delayed-retry-max": 250}, [100, 200, 250, 250]),
        ({"x-delayed-retry-multiplier": 3}, [100, 300, 900, 2700]),
        ({"x-delayed-retry-multiplier": 1}, [100, 100, 100]),
        ({"x-delayed-retry-multiplier": 1.5, "x-delayed-retry-max": 300}, [100, 150, 225, 300]),
    ],
    ids=str,
)
def test_retries_back_off(rig, peer, arguments, waits):
    peer.queue("q", {"x-delayed-retry-min": 100} | arguments, holding=["job"])

    for wait in waits:
        peer.reject(peer.get("q"))
        takes(rig, wait, lambda: peer.count("q"))


def test_the_multiplier_may_be_a_decimal_as_pika_sends_fractions(rig, peer):
    arguments = {"x-delayed-retry-min": 100, "x-delayed-retry-multiplier": decimal.Decimal("2.5")}
    peer.call(Queue.Declare(queue="q", arguments=arguments))
    peer.publish("q")

    for wait in 100, 250:
        peer.reject(peer.get("q"))
        takes(rig, wait, lambda: peer.count("q"))


def test_a_retry_keeps_its_wait_and_its_count_through_a_crash(rig, peer):
    peer.queue("q", {"x-delayed-retry-min": 1000}, holding=["retried", *"abcdefgh"])
    peer.reject(peer.get("q"))
    rig.advance(200)

    peer = rig.crash(downtime=300)

    assert peer.drain("q") == list("abcdefgh")
    takes(rig, 500, lambda: peer.count("q"))
    assert peer.get("q").headers == {"x-delivery-count": 1}


@pytest.mark.parametrize("retry_type", ["all", "failed", "returned"])
def test_a_message_that_the_default_limit_keeps_still_backs_off(rig, peer, retry_type):
    backoff = {"x-delayed-retry-min": 10, "x-delayed-retry-type": retry_type}
    peer.queue("q", backoff | {"x-dead-letter-exchange": "missing"}, holding=["poison"])
    give_back = peer.nack if retry_type == "returned" else peer.reject

    for attempt in range(1, 24):
        give_back(peer.get("q"))
        takes(rig, 10 * attempt, lambda: peer.count("q"))


def test_delayed_messages_fire_in_order_of_their_times(rig, peer, delayed):
    delays = [10 * (1 + index * 7 % 20) for index in range(20)]
    for delay in delays:
        peer.publish("", str(delay), exchange=delayed, headers={"x-delay": delay})

    peer = rig.crash()

    for delay in sorted(delays):
        takes(rig, 10, lambda: peer.count("q"))
        (message,) = peer.take_all("q")
        assert (message.body, message.headers) == (str(delay), {"x-delay": -delay})


def test_after_downtime_they_fire_by_the_second_and_then_as_published(rig, peer, delayed):
    for body, delay in ("d", 5000), ("a", 300), ("c", 1200), ("b", 100):
        peer.publish("", body, exchange=delayed, headers={"x-delay": delay})

    assert rig.restart(downtime=10_000).drain("q") == list("abcd")


@pytest.mark.parametrize("downtime", [0, 500_000])
def test_equal_delays_keep_their_order_in_a_long_line(rig, peer, delayed, downtime):
    sent = [str(number) for number in range(200)]
    for body in sent:
        peer.publish("", body, exchange=delayed, headers={"x-delay": 100_000})
        rig.advance(450)

    peer = rig.crash(downtime)
    rig.advance(100_000)

    assert peer.drain("q") == sent


def test_a_long_line_of_shuffled_delays_has_few_pages_with_anything_due(rig, peer, delayed):
    delays = [1000 * (1 + index * 37 % 50) for index in range(600)]
    for delay in delays:
        peer.publish("", str(delay), exchange=delayed, headers={"x-delay": delay})

    pages = rig.vhost.exchanges[delayed].delay_line.backlog.pages()
    assert sum(page.deadline <= rig.now + 10_000 for page in pages) <= 16 + 10 * 3
    rig.advance(50_000)
    assert peer.drain("q") == [str(delay) for delay in sorted(delays)]


@pytest.mark.parametrize(
    "delay",
    [Field("s", 250), 249.5, Field("f", 250), Field("D", b"\1\0\0\x09\xc4"), "250"],
    ids=str,
)
def test_a_delay_may_be_any_kind_of_number(rig, peer, delayed, delay):
    peer.publish("", exchange=delayed, typed={"x-delay": delay})

    takes(rig, 250, lambda: peer.count("q"))


@pytest.mark.parametrize("delay", ["soon", "", float("nan"), -1e300, None, [1]], ids=repr)
def test_a_delay_that_is_no_positive_number_is_none(peer, delayed, delay):
    peer.publish("", exchange=delayed, typed={"x-delay": delay})

    assert peer.count("q") == 1


@pytest.mark.parametrize("delay", [2**63 - 1, float("inf"), "9" * 400], ids=["long", "inf", "text"])
def test_an_enormous_delay_does_not_wrap(rig, peer, delayed, delay):
    peer.publish("", exchange=delayed, typed={"x-delay": delay})
    rig.advance(2000)

    assert peer.count("q") == 0


def test_a_delayed_message_that_nothing_takes_is_counted_and_logged(rig, peer, delayed, caplog):
    peer.publish("", exchange=delayed, headers={"x-delay": 10})
    peer.call(Queue.Delete(queue="q"))

    rig.advance(10)

    assert rig.vhost.forwarder.lost_delayed == 1
    assert "delayed messages of exchange 'delayed'" in caplog.text


def test_the_consumer_time_out_counts_from_each_delivery(rig, peer):
    peer.consume(peer.queue("q", {"x-consumer-timeout": 1000}, holding=["a"]))
    rig.advance(600)
    peer.publish("q", "b")
    peer.ack(peer.deliveries()[0])

    takes(rig, 1000, lambda: peer.inbox)

    assert "timed out. Timeout value used: 1000 ms" in peer.refusal()
    assert rig.connect().drain("q") == ["b"]


def read_stream(peer, offset):
    tag = peer.consume("s", 100, {"x-stream-offset": offset})
    peer.call(Basic.Cancel(tag))
    return peer.deliveries()


def test_a_stream_is_read_from_the_first_message_since_a_time(rig, peer):
    peer.queue("s", {"x-queue-type": "stream"})
    start = rig.now // 1000
    for second in range(12):
        peer.fill("s", [f"{second}a", f"{second}b"])
        rig.advance(1000)

    peer = rig.crash()

    assert bodies(read_stream(peer, "2s")) == ["10a", "10b", "11a", "11b"]
    for second in range(12):
        assert read_stream(peer, Field("T", start + second))[0].body == f"{second}a"
    assert read_stream(peer, Field("T", 2**64 - 1)) == []


def test_a_stream_forgets_old_messages_but_the_newest_and_offsets_go_on(rig, peer):
    peer.queue("s", {"x-queue-type": "stream", "x-max-age": "2s"}, holding=list("abcdefghij"))

    rig.advance(1999)
    assert peer.count("s") == 10
    rig.advance(500)
    peer = rig.crash()
    peer.publish("s", "k")
    rig.advance(0)

    assert [(m.body, m.headers["x-stream-offset"]) for m in read_stream(peer, 0)] == [("k", 10)]
