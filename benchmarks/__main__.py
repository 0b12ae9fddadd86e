"""Measures running brokers, and prints Markdown tables.

A broker is given as its AMQP URL with an administrator's login, its HTTP URL and, for the TLS
cases, an amqps:// URL. Everything happens in vhosts that are made for it and deleted afterwards,
but it takes all of a broker's capacity and a gigabyte of its memory and disk.
"""

import argparse
import resource
from collections.abc import Callable

from benchmarks import (
    clients,
    crowds,
    isolation,
    latency,
    lookups,
    operating,
    rates,
    scale,
    scenarios,
    shapes,
    web,
)
from benchmarks.target import Target

SUITES = {
    "scenarios": scenarios.NAMES,
    "shapes": shapes.CASES,
    "crowds": crowds.CASES,
    "web": web.CASES,
    "clients": clients.CASES,
    "latency": latency.CASES,
    "isolation": isolation.CASES,
    "operating": operating.CASES,
    "lookups": lookups.CASES,
    "scale": scale.CASES,
}
_USUAL = [suite for suite in SUITES if suite != "scale"]  # which needs brokers just started


def name_of(case: Callable | str) -> str:
    return case.split()[0] if isinstance(case, str) else case.__name__


def main() -> None:
    known = [*SUITES, *sorted({name_of(case) for cases in SUITES.values() for case in cases})]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--leveret", nargs="+", metavar="URL", required=True)
    parser.add_argument("--rabbitmq", nargs="+", metavar="URL", help="not for isolation")
    parser.add_argument(
        "--only", nargs="+", choices=known, default=_USUAL, metavar="NAME", help=", ".join(known)
    )
    parser.add_argument("--seconds", type=float, default=2, help="for each rate (2)")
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
        match suite:
            case "scale":
                scale.run(cases, targets)
            case "lookups":
                lookups.run(targets)
            case "scenarios":
                scenarios.run(cases, targets, options.seconds)
            case "shapes" | "crowds" | "web" | "clients":
                rates.run(cases, targets, options.seconds)
            case "latency":
                latency.run(cases, targets, options.seconds)
            case "isolation":
                isolation.run(cases, targets[0])
            case "operating":
                operating.run(cases, targets)


if __name__ == "__main__":
    main()
