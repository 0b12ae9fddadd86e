"""The 99th percentile at a steady 20,000 messages a second, from `leveret bench`."""

from benchmarks import table
from benchmarks.target import Target, bench


def _p99(target: Target, scenario: str, seconds: float) -> float:
    result = bench(target.url(), scenario, "--rate=20000", f"--seconds={3 * seconds}")
    return result["latency_ms"]["p99"]


def transient(target: Target, seconds: float) -> float:
    """1 KB tasks, acked singly"""
    return _p99(target, "acked", seconds)


def durable(target: Target, seconds: float) -> float:
    """The same, persistent and confirmed, on a quorum queue"""
    return _p99(target, "quorum", seconds)


CASES = [transient, durable]


def run(cases: list, targets: list[Target], seconds: float) -> None:
    table.head("p99, ms")
    for case in cases:
        figures = []
        for target in targets:
            with target.own_vhost() as own:
                figures.append(case(own, seconds))
        table.row(case.__doc__, figures, is_time=True)
