"""Crashes, failed syncs and full disks at random points never break storage's promises."""

from collections import Counter

import pytest

from tests.storage.simulation import Simulation


@pytest.mark.parametrize("first_seed", [0, 10, 20])
def test_every_restart_gives_a_state_that_the_model_allows(first_seed):
    seen = sum((Simulation(first_seed + n).run(700) for n in range(10)), Counter())

    faults = {"crash", "crash in start or stop", "Input/output error", "No space left on device"}
    assert faults | {"clean stop", "torn", "compacted", "checkpoint", "index"} <= set(+seen)


@pytest.mark.parametrize("unsynced", ["journal", "."])
def test_the_simulation_fails_without_the_syncs_of(unsynced):
    def run_without_syncs():
        for seed in range(10):
            simulation = Simulation(seed)
            simulation.disk.ignores_sync = lambda name: name.startswith(unsynced)
            simulation.run(700)

    with pytest.raises(AssertionError, match=r"impossible state|is damaged"):
        run_without_syncs()
