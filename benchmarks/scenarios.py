"""The scenarios of `leveret bench`, on each broker in turn."""

import statistics
from contextlib import ExitStack

from benchmarks import table
from benchmarks.target import Target, bench
from leveret.bench.workload import SCENARIOS

ROUNDS = 3
# `delayed` keeps to a timetable, so its rate says nothing.
NAMES = [name for name in SCENARIOS if name != "delayed"]


def median_rates(scenario: str, urls: list[str], seconds: float) -> list[float]:
    """The rounds alternate between the brokers, so that a slow spell costs them all alike."""
    limit = [] if SCENARIOS[scenario].messages else [f"--seconds={seconds}"]
    rounds = [[bench(url, scenario, *limit)["rate"] for url in urls] for _ in range(ROUNDS)]
    return [statistics.median(rates) for rates in zip(*rounds, strict=True)]


def run(names: list[str], targets: list[Target], seconds: float) -> None:
    table.head("Deliveries a second")
    for name in names:
        with ExitStack() as stack:
            urls = [stack.enter_context(target.own_vhost()).url() for target in targets]
            table.row(f"`{name}`", median_rates(name, urls, 2 * seconds))
