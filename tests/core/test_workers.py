"""When the loop does a small sync itself, and when it leaves it to a thread."""

import asyncio
import threading
import time
from functools import partial
from types import SimpleNamespace

import pytest

from leveret.scheduling import Scheduler, Task, ignore
from leveret.server import workers
from leveret.server.loop import LoopDriver
from leveret.storage.ports import Brief

QUICK = 0.0002


@pytest.fixture
async def syncs_on_loop():
    """Does syncs that seem to take so many seconds each, and counts those done on the loop."""
    clock = SimpleNamespace(now=0.0)
    scheduler = Scheduler(lambda: 0, ignore, ignore, lambda: clock.now)
    pool = workers.ThreadWorkers(scheduler, 1, lambda: clock.now)

    def sync(seconds):
        clock.now += seconds
        return threading.current_thread().name != "leveret"

    async def count(durations, other_turns=0):
        total = 0
        for seconds in durations:
            for _ in range(other_turns):
                scheduler.turn(ignore)
            done = asyncio.get_running_loop().create_future()
            job = Brief(sync, seconds)
            scheduler.turn(partial(pool.submit, job, done.set_result, done.set_exception))
            total += await done
            await asyncio.sleep(0)
        return total

    count.bystanders = pool.bystanders
    yield count
    pool.close()


@pytest.mark.parametrize(
    ("hitch", "expected"), [(QUICK, 100), (0.008, 98), (0.05, 0)], ids=["none", "short", "long"]
)
async def test_only_a_long_hitch_ends_the_trust_in_a_quick_disk(syncs_on_loop, hitch, expected):
    await syncs_on_loop([QUICK] * 100 + [hitch])

    assert await syncs_on_loop([QUICK] * 100) == expected


async def test_a_busy_loop_leaves_syncs_to_a_thread_but_one_busy_moment_is_soon_over(syncs_on_loop):
    await syncs_on_loop([QUICK] * 100)

    assert await syncs_on_loop([QUICK], other_turns=10) == 0
    assert await syncs_on_loop([QUICK] * 100) == 97
    assert await syncs_on_loop([QUICK] * 100, other_turns=10) == 0
    assert await syncs_on_loop([QUICK] * 100) == 69


async def test_syncs_go_to_a_thread_for_a_second_after_a_bystander_speaks(syncs_on_loop):
    await syncs_on_loop([QUICK] * 100)

    syncs_on_loop.bystanders.hear("reader", has_written=False)

    assert await syncs_on_loop([0.0009] * 1100) == 0
    assert await syncs_on_loop([0.0009] * 100) > 80


async def test_a_client_that_writes_or_leaves_is_no_bystander(syncs_on_loop):
    await syncs_on_loop([QUICK] * 100)
    bystanders = syncs_on_loop.bystanders
    for client in ("leaver", "writer"):
        bystanders.hear(client, has_written=False)

    for has_written in (True, False):  # a publish may come in several reads
        bystanders.hear("writer", has_written)
    assert await syncs_on_loop([QUICK] * 10) == 0

    bystanders.forget("leaver")
    assert await syncs_on_loop([QUICK] * 10) == 10


async def test_a_small_sync_does_not_wait_behind_bulk_work():
    scheduler = LoopDriver(time.time).scheduler
    pool, bulk_may_end = workers.ThreadWorkers(scheduler, 1), threading.Event()
    synced = asyncio.get_running_loop().create_future()

    pool.submit(partial(bulk_may_end.wait, 10), ignore, ignore)
    pool.submit(Brief(bulk_may_end.is_set), synced.set_result, ignore)

    assert await asyncio.wait_for(synced, 5) is False
    bulk_may_end.set()
    pool.close()


async def test_a_slow_disk_never_holds_up_the_loop(syncs_on_loop):
    assert await syncs_on_loop([0.003] * 200) == 0


async def test_a_sync_on_the_loop_follows_the_output_and_lets_sockets_in_before_the_next():
    scheduler = LoopDriver(time.time).scheduler
    pool, events = workers.ThreadWorkers(scheduler, 1, lambda: 0.0), []

    def sync(then):
        pool.submit(Brief(events.append, "sync"), then, ignore)

    def read():
        asyncio.get_running_loop().call_soon(events.append, "sockets")
        sync(lambda _: sync(ignore))
        scheduler.soon(Task(partial(events.append, "output")))

    async def settle():
        while not pool.is_idle():
            await asyncio.sleep(0)
        await asyncio.sleep(0)

    for _ in range(100):  # to win its trust
        scheduler.turn(partial(sync, ignore))
        await settle()
    events.clear()

    scheduler.turn(read)
    assert events == ["output", "sync"]
    await settle()
    pool.close()

    assert events == ["output", "sync", "sockets", "sync"]
