import asyncio
from types import SimpleNamespace

import pytest

from leveret.management import sampling
from leveret.management.console import charts
from leveret.management.sampling import READY, Sampler, Usage, reading_of
from leveret.management.views.stats import DELIVERED
from tests.support.rig import Rig


class Bench:
    """A sampler of one vhost, whose rounds come when a test says."""

    def __init__(self):
        self.now, self.usage, self.vhost = 100.0, Usage(0, 0), Rig().vhost

    def start(self):
        names = ("connections_opened", "connections_closed", "channels_opened", "channels_closed")
        census = SimpleNamespace(**dict.fromkeys(names, 0))
        vhosts = SimpleNamespace(all_running=lambda: [self.vhost])
        self.sampler = Sampler(vhosts, {}, census, lambda: self.usage)

    def queue(self, name):
        return self.vhost.declare_queue(name, False, False, {}, None)

    async def round(self):
        self.now += sampling.SECONDS_BETWEEN_ROUNDS
        await self.sampler.take_round()


@pytest.fixture
def bench(monkeypatch):
    bench = Bench()
    monkeypatch.setattr(sampling, "time", SimpleNamespace(monotonic=lambda: bench.now))
    bench.start()
    return bench


async def test_memory_and_disk_are_charted_in_a_unit_that_suits_them(bench):
    for mebibytes in (30, 50):
        bench.usage = Usage(mebibytes << 20, mebibytes << 30)
        await bench.round()
    bench.now, bench.usage = bench.now + 1, Usage(40 << 20, 1 << 29)

    history = bench.sampler.usage_history()

    memory, disk = charts.memory_chart(history), charts.disk_chart(history)
    assert (memory.lines[0].values, memory.unit) == ([30, 50, 40], " MiB")
    assert (disk.lines[0].values, disk.unit) == ([30, 50, 0.5], " GiB")


async def test_queues_are_ranked_by_their_rates_and_not_their_totals(bench):
    busy, once_busy, idle = map(bench.queue, ("busy", "once busy", "idle"))
    once_busy.traffic.consumed = 1000
    await bench.round()
    once_busy.traffic.consumed += 5
    busy.traffic.consumed = busy.traffic.got = 4
    await bench.round()

    ranking = bench.sampler.ranking_by_rate(DELIVERED)

    assert sorted([busy, once_busy, idle], key=ranking) == [idle, once_busy, busy]


async def test_a_chart_shows_no_zeros_for_a_time_that_was_not_kept(bench, monkeypatch):
    monkeypatch.setattr(sampling, "_MOST_QUEUES_CHARTED", 1)
    first, second = bench.queue("first"), bench.queue("second")
    for depth in range(1, 9):
        first.tally.ready = second.tally.ready = depth
        await bench.round()

    for _ in range(2):
        history = await bench.sampler.history([second])
        assert [each.reading[READY] for each in history] == [6, 7, 8, 8]


async def test_recovered_messages_do_not_seem_to_have_just_arrived(bench):
    queue = bench.queue("recovered")
    queue.tally.ready = 1000
    bench.now += 1
    running = asyncio.create_task(bench.sampler.run())
    while bench.sampler.rounds[0] != bench.now:
        await asyncio.sleep(0)
    running.cancel()
    bench.now += 1

    assert bench.sampler.rates(queue, reading_of(queue))[READY] == 0
    assert [each.reading[READY] for each in await bench.sampler.history([queue])] == [1000, 1000]
