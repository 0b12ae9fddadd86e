"""A backlog that nobody reads is left to the disk."""

import pytest

from tests.support.peer import publication
from tests.support.rig import Rig

BODIES = [f"{number:1000}" for number in range(200)]


def piled_up(queues, consumer=False, max_pile=50_000):
    rig = Rig({"page_bits": 3, "max_pile": max_pile})
    peer = rig.connect()
    for name in queues:
        peer.queue(name)
    if consumer:
        rig.connect().consume(queues[0], prefetch=1)
    for body in BODIES:
        peer.put(*(publication(name, body) for name in queues))
    return rig


def test_it_leaves_memory_and_the_systems_cache_and_comes_back_whole():
    rig = piled_up("q")

    assert rig.vhost.queues["q"].tally.memory.used < 25_000
    assert 140_000 < rig.disk.uncached < 180_000
    assert rig.connect().drain("q") == BODIES


@pytest.mark.parametrize(
    "case",
    [{"queues": "q", "max_pile": 300_000}, {"queues": "q", "consumer": True}, {"queues": "abc"}],
    ids=["short", "consumed", "mixed with others"],
)
def test_any_other_stays_in_the_systems_cache(case):
    assert piled_up(**case).disk.uncached == 0
