"""The scenarios of `leveret bench`, on each broker in turn."""

import statistics
from contextlib import ExitStack

from benchmarks import table
from benchmarks.target import Target, bench
from leveret.bench.workload import SCENARIOS

ROUNDS = 3
# `delayed` keeps to a timetable, so its rate says nothing.
NAMES = [name for name in SCENARIOS if name != "delayed"]
# The same at other sizes. Each starts with its scenario.
NAMES += [
    "large --size=100000 --in-flight=100",
    "large --size=10000000 --in-flight=4",
    "quorum --size=100000 --in-flight=100",
    "quorum --size=10000000 --in-flight=4",
]


def median_rates(name: str, urls: list[str], seconds: float) -> list[float]:
    """The rounds alternate between the brokers, so that a slow spell costs them all alike."""
    scenario, *options = name.split()
    options += [] if SCENARIOS[scenario].messages else [f"--seconds={seconds}"]
    rounds = [[bench(url, scenario, *options)["rate"] for url in urls] for _ in range(ROUNDS)]
    return [statistics.median(rates) for rates in zip(*rounds, strict=True)]


def run(names: list[str], targets: list[Target], seconds: float) -> None:
    table.head("Deliveries a second")
    for name in names:
        with ExitStack() as stack:
            urls = [stack.enter_context(target.own_vhost()).url() for target in targets]
            table.row(f"`{name}`", median_rates(name, urls, seconds))
