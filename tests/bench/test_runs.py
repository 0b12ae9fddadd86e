import asyncio
import itertools
import math
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leveret.bench.histogram import Histogram
from leveret.bench.run import Run
from leveret.bench.tally import Seen
from leveret.bench.workload import SCENARIOS, ExchangeType, QueueType, Workload
from leveret.client.url import parse_url
from tests.support.relay import is_method, relay


def brief(name):
    workload = SCENARIOS[name]
    return replace(
        workload,
        seconds=0,
        messages=20 if name in ("large", "quorum-serial") else 250,
        queues=min(workload.queues, 20),
        spread=min(workload.spread, 0.1),
    )


async def assert_clean_run(url, workload):
    workload.check()
    result = await Run(parse_url(url), workload, patience=30).perform()

    assert result.faults == {}
    assert result.published == workload.messages
    assert result.delivered == workload.messages * workload.copies
    assert result.confirmed == (result.published if workload.confirms + workload.transaction else 0)
    return result


@pytest.mark.parametrize("name", SCENARIOS)
async def test_every_scenario_delivers_all_that_it_publishes(broker, name):
    await assert_clean_run(broker.url, brief(name))


@pytest.mark.rabbitmq
@pytest.mark.parametrize("name", [name for name in SCENARIOS if not SCENARIOS[name].spread])
async def test_the_scenarios_run_on_rabbitmq(rabbitmq, name):
    result = await assert_clean_run(rabbitmq.url, brief(name))
    assert result.broker.startswith("RabbitMQ 4")


@pytest.mark.parametrize(
    "options",
    [
        {"transaction": 100, "in_flight": 10, "producers": 3},
        {"prefetch": 7, "ack_every": 7, "consumers": 3},
        {"exchange": ExchangeType.FANOUT, "queues": 3, "in_flight": 1, "ttl": 1},
        {"exchange": ExchangeType.DIRECT, "queues": 2, "bindings": 6, "task_headers": True},
        {"queue_type": QueueType.STREAM, "consumers": 2, "prefetch": 10, "ack_every": 1},
        {"reply": True, "producers": 2, "consumers": 2, "size": 200_000},
    ],
    ids=lambda options: "-".join(options),
)
async def test_options_combine(broker, options):
    await assert_clean_run(broker.url, Workload(seconds=0, messages=125, **options))


async def test_a_fixed_rate_never_runs_ahead(broker):
    result = await assert_clean_run(broker.url, Workload(seconds=0, messages=51, rate=200))
    assert result.seconds >= 0.25


async def test_at_a_fixed_rate_latency_includes_the_wait_behind_a_slow_broker(broker):
    # All are due at once, but only one may be under way: the last waits for the whole run.
    workload = Workload(seconds=0, messages=200, rate=1_000_000_000, in_flight=1)
    result = await assert_clean_run(broker.url, workload)
    assert result.latency_ms["p90"] > result.latency_ms["p50"]
    assert result.latency_ms["max"] > 500 * result.seconds


def deliveries_through(change):
    """`change` gets the frames of the third delivery."""
    held, numbers = [], itertools.count(1)

    def alter(frame):
        if not held and not is_method(frame, 60, 60):
            return frame
        held.append(frame)
        if len(held) < 3:
            return b""
        delivery = b"".join(held)
        held.clear()
        return change(delivery) if next(numbers) == 3 else delivery

    return alter


@pytest.mark.parametrize(
    ("change", "faults"),
    [
        (lambda frames: b"", {"missing": 1}),
        (lambda frames: frames * 2, {"repeated": 1}),
        (
            lambda frames: frames[:-2] + bytes([frames[-2] ^ 1]) + frames[-1:],
            {"damaged": 1, "missing": 1},
        ),
    ],
    ids=["lost", "repeated", "damaged"],
)
async def test_a_faulty_broker_is_found_out(broker, change, faults):
    with relay(broker.port, deliveries_through(change)) as url:
        result = await Run(parse_url(url), Workload(messages=5, size=64), patience=1.5).perform()
    assert result.faults == faults


async def test_messages_that_overtake_are_found_out(broker):
    late = []
    hold_third = deliveries_through(lambda frames: late.append(frames) or b"")

    def alter(frame):
        was_holding, passed = bool(late), hold_third(frame)
        return passed + late.pop() if was_holding and passed else passed

    with relay(broker.port, alter) as url:
        result = await Run(parse_url(url), Workload(messages=5), patience=30).perform()
    assert result.faults == {"out of order": 1}


async def test_refused_publishes_are_counted(broker):
    def nack(frame):
        return frame[:10] + bytes([120]) + frame[11:] if is_method(frame, 60, 80) else frame

    with relay(broker.port, nack) as url:
        result = await Run(parse_url(url), Workload(messages=5, confirms=2), patience=30).perform()
    assert result.faults == {"refused by the broker": 5}


async def test_two_runs_do_not_disturb_each_other(broker):
    await asyncio.gather(*(assert_clean_run(broker.url, brief("fanout")) for _ in range(2)))


@given(st.lists(st.integers(0, 1 << 50), min_size=1), st.sampled_from([50, 90, 99, 100]))
def test_percentiles_are_never_low_and_less_than_one_percent_high(values, percent):
    histogram = Histogram()
    for value in values:
        histogram.record(value)
    exact = sorted(values)[math.ceil(len(values) * percent / 100) - 1]
    assert exact <= histogram.percentile(percent) <= exact * 1.008


def test_a_repeat_is_noticed_long_after_the_original():
    seen = Seen()
    assert all(seen.add(serial) for serial in range(70_000) if serial != 20_000)
    assert [seen.add(serial) for serial in (5, 40_000, 20_000, 20_000)] == [0, 0, 1, 0]
