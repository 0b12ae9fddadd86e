"""The 99th percentile at a steady 20,000 messages a second, from `leveret bench`."""

import json
import os
import subprocess
import sys

from benchmarks.target import Target


def _p99(target: Target, scenario: str, seconds: float) -> float:
    options = f"--scenario {scenario} --rate 20000 --seconds {3 * seconds} --json".split()
    output = subprocess.check_output(
        [sys.executable, "-m", "leveret", "bench", *options],
        env=os.environ | {"LEVERET_BENCH_URL": target.url()},
    )
    return json.loads(output)["latency_ms"]["p99"]


def transient(target: Target, seconds: float) -> float:
    """1 KB tasks, acked singly"""
    return _p99(target, "acked", seconds)


def durable(target: Target, seconds: float) -> float:
    """The same, persistent and confirmed, on a quorum queue"""
    return _p99(target, "quorum", seconds)


CASES = [transient, durable]
