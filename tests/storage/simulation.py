"""Runs a workload on a disk that fails, and checks every restart against the model.

For more seeds than the tests use: `python -m tests.storage.simulation FIRST LAST`
"""

import logging
import random
import sys
from collections import Counter

from leveret.storage.compaction import Space
from tests.storage.machine import EPOCH, Machine
from tests.storage.model import Model, disagreement, look_at
from tests.storage.workload import Workload
from tests.support.disk import Crash, SimulatedDisk


class Simulation:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.disk = SimulatedDisk(seed, segment_size=self.random.choice([1024, 4096, 16384]))
        self.disk.cache_hits = self.random.choice([0, 0.5, 1])
        self.cache = self.random.choice([(500, 2, 1), (2000, 3, 2), (8000, 6, 4), (4000, 64, 10)])
        self.model = Model()
        self.workload = Workload(self.random, self.model)
        self.seen = Counter()  # so that a test can tell that the hard cases came up
        self.connected = False
        self._boot(EPOCH)

    def run(self, steps):
        for _ in range(steps):
            try:
                self._step()
            except Crash:
                self._crash()
        self._heal()
        self.disk.cut_power()
        self._restart()
        self.machine.settle()
        assert self.connected
        return self.seen

    def _boot(self, now):
        seed = self.random.random()
        self.machine = Machine(self.disk.layout, now, seed, self.cache, self._on_change)

    def _step(self):
        machine, roll = self.machine, self.random.random()
        if machine.runner.store is None and machine.runner.stopping:
            self.seen["clean stop"] += 1
            self._crash()
        elif roll < 0.012:
            self.random.choice(FAULTS)(self)
        elif roll < 0.4 and self.connected:
            self.workload.act()
        elif roll < 0.55:
            machine.now += self.random.choice([0, 1, 10, 150])
            machine.scheduler.tick()
        elif roll < 0.58:
            machine.settle()
        else:
            for _ in range(self.random.randint(1, 4)):
                machine.workers.step()

    # Faults

    def crash_now(self):
        self._crash()

    def crash_inside_a_job(self):
        self.disk.crash_in = self.random.randrange(30)

    def fail_a_sync(self):
        self.disk.fail_sync_in = self.random.randrange(10)

    def fill_the_disk(self):
        self.disk.capacity = self.disk.used() + self.random.randrange(3000)

    def run_short_of_space(self):
        if self.connected:
            self.machine.runner.store.space = Space(is_short=True)

    def stop_cleanly(self):
        if self.connected:
            self.machine.scheduler.turn(self._stop)

    def _stop(self):
        self.workload.disconnect()
        self.model.end_step()
        self.connected = False
        self.machine.runner.stop()

    def audit(self):
        """Not a fault: compares all that the running vhost holds, transient messages too."""
        self._heal()
        if self.machine.settle() and self.connected:
            found = look_at(self.machine)
            assert not (complaint := disagreement(self.model.state, found)), complaint

    def _heal(self):
        self.disk.crash_in = self.disk.fail_sync_in = self.disk.capacity = None

    def _crash(self):
        self.seen["crash" if self.connected else "crash in start or stop"] += 1
        if self.random.random() < 0.7:  # otherwise only the process dies, as with kill -9
            self.disk.cut_power()
        if self.random.random() < 0.3:
            self.disk.crash_in = self.random.randrange(10)
        self._restart()

    def _restart(self):
        self._lose_clients()
        self._boot(self.machine.now + self.random.choice([0, 50, 1000]))

    def _lose_clients(self):
        """After an unclean stop, all that was in a queue is marked as redelivered."""
        flags, runner = self.workload.redelivered, self.machine.runner
        clean = runner.stopping and runner.store is None and runner.problem is None
        for key in self.model.state.copies.keys() & flags.keys():
            if self.connected:
                flags[key] = True
            elif not clean and not flags[key]:
                flags[key] = None
        if clean:
            self.model.vouch_for(self.model.step)
        self.connected = False

    # Checks

    def _on_change(self, runner):
        if runner.vhost is not None:
            self._check_recovery()
            self.workload.connect(self.machine)
            self.connected = True
        elif runner.problem is not None:
            assert isinstance(runner.problem, OSError), repr(runner.problem)
            self.seen[runner.problem.strerror] += 1
            self._lose_clients()
            if self.random.random() < 0.5:
                self.disk.capacity = None

    def _check_recovery(self):
        """What the vhost has just recovered must be on disk, and follow from the journal alone."""
        whole, bare = self.disk.synced_copy(), self.disk.synced_copy()
        for name in bare.names("index") + bare.names("checkpoint"):
            bare.remove(name)
        self.seen.update({name.split("-")[0] for name in self.disk.files})
        self.seen["compacted"] += "journal-0000000000000000" not in whole.files
        found, rebuilt = (
            look_at(Machine(disk.layout, self.machine.now, cache=self.cache))
            for disk in (whole, bare)
        )
        state = self.model.match(found)
        assert not (complaint := disagreement(state, rebuilt)), f"from the journal: {complaint}"
        for key in state.copies:
            if state.copies[key] != self.model.state.copies.get(key):  # an undone move, perhaps
                self.workload.redelivered[key] = None
        self.model.restart_from(state)


FAULTS = [
    Simulation.crash_now,
    Simulation.crash_inside_a_job,
    Simulation.crash_inside_a_job,
    Simulation.fail_a_sync,
    Simulation.fill_the_disk,
    Simulation.run_short_of_space,
    Simulation.stop_cleanly,
    Simulation.audit,
]

if __name__ == "__main__":
    logging.disable()
    seen = Counter()
    for seed in range(int(sys.argv[1]), int(sys.argv[2]) + 1):
        try:
            seen += Simulation(seed).run(1000)
        except Exception as error:
            seen["failed"] += 1
            print(f"seed {seed}: {error!r}")
    print(dict(seen))
    sys.exit(seen["failed"] > 0)
