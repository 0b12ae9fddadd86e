"""Mixed load on one broker, amid kills: python -m tests.soak.soak MINUTES

The broker is killed only in the first half, so that a leak has the second half in which to show.
"""

import contextlib
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

from tests.soak.checker import Checker, Usage, early_and_late, growth
from tests.soak.flows import FLOWS
from tests.support.process import BrokerProcess, wait_until

_ROOT = Path(__file__).parents[2]
_CLIENTS = [
    ("pika", "churn"),
    *((flow.publisher, "publish", name) for name, flow in FLOWS.items()),
    *((flow.consumer, "consume", name) for name, flow in FLOWS.items()),
]
_ROUNDS_PER_BROKER_KILL = 5


class Soak:
    def __init__(self, broker, seed=0):
        self.checker = Checker()
        self.kills = Counter()
        self.samples = []
        self._broker = broker
        self._random = random.Random(seed)
        self._faults = []
        self._clients = {}

    def run(self, rounds, seconds_each):
        """Each round kills a client, and leaves it dead until the next. Returns the faults."""
        with self._running_clients():
            self._wait_for_progress()
            for number in range(rounds):
                is_stormy = number < rounds // 2
                victim = self._random.choice(_CLIENTS)
                self._kill(victim)
                self.kills["client"] += 1
                time.sleep(seconds_each * self._random.uniform(0.5, 1.5))
                if not is_stormy:
                    self.samples.append(Usage.of(self._broker))
                self._launch(victim)
                if is_stormy and number % _ROUNDS_PER_BROKER_KILL == 0:
                    self._kill_broker()
            self._wait_for_progress()
            self._drain()
        self._read_log()
        return self._faults + self.checker.faults() + growth(self.samples)

    @contextlib.contextmanager
    def _running_clients(self):
        reports, self._pipe = os.pipe()
        reader = threading.Thread(target=self._read_reports, args=[reports])
        reader.start()
        try:
            for client in _CLIENTS:
                self._launch(client)
            yield
        finally:
            for client in list(self._clients):
                self._kill(client)
            os.close(self._pipe)
            reader.join()

    def _read_reports(self, descriptor):
        with open(descriptor) as lines:
            for line in lines:
                self.checker.read(line)

    def _launch(self, client):
        library, *job = client
        command = [sys.executable, "-m", f"tests.soak.{library}_client", self._broker.url, *job]
        self._clients[client] = subprocess.Popen(command, stdout=self._pipe, cwd=_ROOT)

    def _kill(self, client):
        process = self._clients.pop(client)
        if process.poll() is not None:
            self._faults.append(f"{' '.join(client)} ended by itself")
        process.kill()
        process.wait()

    def _kill_broker(self):
        self._read_log()
        self._broker.kill()
        self._broker.start()
        self.kills["broker"] += 1
        self._wait_for_progress()

    def _read_log(self):
        if self._broker.process.poll() is not None:
            self._faults.append("the broker ended by itself")
        self._faults += [
            line for line in self._broker.log().splitlines() if "ERROR" in line.upper()
        ]

    def _wait_for_progress(self):
        progress = self.checker.progress
        for name in ("churn", *(flow.exit for flow in FLOWS.values())):
            before = progress[name]
            wait_until(lambda: progress[name] > before, f"progress in {name}", 60)  # noqa: B023

    def _drain(self):
        for client in _CLIENTS:
            if "consume" not in client:
                self._kill(client)
        with contextlib.suppress(AssertionError):  # the checker will name what is missing
            wait_until(lambda: not self.checker.missing(), seconds=60)

    def summary(self):
        events, (early, late) = self.checker.events, early_and_late(self.samples)
        return (
            f"{events['confirmed']:,} confirmed, {events['redelivered']:,} redelivered, "
            f"{events['returned']:,} retried, {events['churned']:,} short connections\n"
            f"{self.kills['client']} clients killed, {self.kills['broker']} brokers killed\n"
            f"Early in the second half: {early}\nAt its end: {late}"
        )


def main(minutes):
    with tempfile.TemporaryDirectory(prefix="leveret-soak-") as folder:
        broker = BrokerProcess(Path(folder)).start()
        print(broker.log().strip(), flush=True)
        try:
            soak = Soak(broker, seed=time.time_ns())
            faults = soak.run(rounds=max(round(minutes * 12), 2), seconds_each=5)
        finally:
            broker.kill()
    print(soak.summary(), f"{len(faults)} faults", *faults[:50], sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1])))
