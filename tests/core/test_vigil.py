"""The loop polls only while clients answer at once."""

import asyncio
import os

import pytest

from leveret.server.vigil import Vigil


@pytest.fixture
def polls(monkeypatch):
    made = []
    monkeypatch.setattr(os, "sched_yield", lambda: made.append(None))
    return made


async def read(vigil, times, pause):
    """The pause after each read is counted in rounds of the loop."""
    for _ in range(times):
        vigil.after_read()
        for _ in range(pause):
            await asyncio.sleep(0)


async def test_it_polls_between_quick_reads_and_then_sleeps(polls):
    await read(Vigil(lambda: True), 100, pause=10)
    assert len(polls) == 1000

    await read(Vigil(lambda: False), 1, pause=1000)
    assert len(polls) < 1050


async def test_slow_clients_cost_hardly_any_polls_and_quick_ones_win_them_back(polls):
    vigil = Vigil(lambda: True)

    await read(vigil, 1000, pause=50)
    assert len(polls) < 500

    await read(vigil, 1001, pause=1)
    polls.clear()
    await read(vigil, 10, pause=10)
    assert len(polls) == 100


async def test_it_leaves_the_interpreter_to_a_busy_thread(polls):
    await read(Vigil(lambda: False), 100, pause=10)

    assert polls == []
