"""Client programs that run in a process of their own, and print what they saw as JSON."""

import json
import subprocess

import pytest

from conformance.support.target import Target


def run_script(command: list, target: Target, name: str, env: dict | None = None) -> object:
    """The program is also given the broker's URL, and a name for its queue and exchange."""
    result = subprocess.run(
        [*command, target.url, name],
        env=env,
        capture_output=True,
        text=True,
        timeout=3 * target.patience,
        check=False,
    )
    if result.returncode:
        pytest.fail(result.stderr, pytrace=False)
    return json.loads(result.stdout)
