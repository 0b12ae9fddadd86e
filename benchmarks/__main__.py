"""Measures running brokers, and prints Markdown tables.

A broker is given as its AMQP URL with an administrator's login, its HTTP URL and, for the TLS
cases, an amqps:// URL. Everything happens in vhosts that are made for it and deleted afterwards,
but it takes all of a broker's capacity and a gigabyte of its memory and disk.
"""

import argparse
import resource
import time
from collections.abc import Callable
from contextlib import contextmanager

from benchmarks import clients, isolation, latency, scale, scenarios, shapes, table
from benchmarks.target import Target

SUITES = {
    "scale": scale.CASES,
    "scenarios": scenarios.NAMES,
    "shapes": shapes.CASES,
    "clients": clients.CASES,
    "latency": latency.CASES,
    "isolation": isolation.CASES,
}


def rate(case: Callable, target: Target, seconds: float) -> float:
    with contextmanager(case)(target) as step:
        step()  # to warm up
        done, started = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - started) < seconds:
            done += step()
    return done / elapsed


def compare(cases: list, targets: list[Target], seconds: float, is_latency: bool) -> None:
    table.head("p99, ms" if is_latency else "A second")
    for case in cases:
        figures = []
        for target in targets:
            if case in shapes.NEED_TLS and not target.amqps:
                break
            with target.own_vhost() as own:
                figures.append(case(own, seconds) if is_latency else rate(case, own, seconds))
        table.row(case.__doc__, figures, is_latency)


def name_of(case: Callable | str) -> str:
    return case if isinstance(case, str) else case.__name__


def main() -> None:
    known = [*SUITES, *sorted({name_of(case) for cases in SUITES.values() for case in cases})]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--leveret", nargs="+", metavar="URL", required=True)
    parser.add_argument("--rabbitmq", nargs="+", metavar="URL", help="not for scale or isolation")
    parser.add_argument(
        "--only", nargs="+", choices=known, default=[*SUITES], metavar="NAME", help=", ".join(known)
    )
    parser.add_argument("--seconds", type=float, default=1, help="for each rate (1)")
    options = parser.parse_args()
    brokers = list(filter(None, (options.leveret, options.rabbitmq)))
    if any(len(urls) not in (2, 3) for urls in brokers):
        parser.error("give a broker as AMQP_URL HTTP_URL [AMQPS_URL]")
    targets = [Target(*urls) for urls in brokers]
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    for suite, all_cases in SUITES.items():
        cases = [case for case in all_cases if {suite, name_of(case)} & set(options.only)]
        if not cases:
            continue
        print(f"\n## {suite.title()}\n")
        if suite == "scale":
            scale.run(cases, targets[0])
        elif suite == "scenarios":
            scenarios.run(cases, targets, options.seconds)
        elif suite == "isolation":
            isolation.run(cases, targets[0])
        else:
            compare(cases, targets, options.seconds, suite == "latency")


if __name__ == "__main__":
    main()
