"""Runs a case on each broker in short turns, so that a slow spell costs them all alike."""

import time
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import psutil

from benchmarks import shapes, table
from benchmarks.target import Target

_TURNS = 8


def _cpu_seconds() -> float:
    """Of this process and those that it has started."""
    own = psutil.Process()
    return sum(sum(each.cpu_times()[:2]) for each in (own, *own.children(recursive=True)))


@dataclass
class Meter:
    step: Callable[[], int]
    operations: int = 0
    seconds: float = 0
    cpu_seconds: float = 0

    def run_for(self, seconds: float) -> None:
        cpu, started = _cpu_seconds(), time.perf_counter()
        while True:
            self.operations += self.step()
            if (elapsed := time.perf_counter() - started) >= seconds:
                break
        self.seconds += elapsed
        self.cpu_seconds += _cpu_seconds() - cpu


def _measure(case: Callable, targets: list[Target], seconds: float) -> list[Meter]:
    with ExitStack() as stack:
        vhosts = [stack.enter_context(target.own_vhost()) for target in targets]
        meters = [Meter(stack.enter_context(contextmanager(case)(own))) for own in vhosts]
        for meter in meters:
            meter.step()  # to warm up
        for _ in range(_TURNS):
            for meter in meters:
                meter.run_for(seconds / _TURNS)
    return meters


def run(cases: list, targets: list[Target], seconds: float) -> None:
    table.head("A second", "Client's CPU")
    for case in cases:
        if case not in shapes.NEED_TLS or all(target.amqps for target in targets):
            meters = _measure(case, targets, seconds)
            rates = [meter.operations / meter.seconds for meter in meters]
            table.row(case.__doc__, rates, f"{meters[0].cpu_seconds / meters[0].seconds:.0%}")
