import os
import sys
from pathlib import Path

import pytest

from conformance.support.rules import extension, spec
from conformance.support.scripts import run_script

pytestmark = pytest.mark.old_pika

SCENARIOS = Path(__file__).with_name("old_pika_scenarios.py")


@pytest.fixture
def run(target, name):
    folder = os.environ.get("OLD_PIKA_PATH")
    if not folder:
        pytest.fail(
            "Run `pip install --target FOLDER -r conformance/old-clients.txt`, "
            "and set OLD_PIKA_PATH to FOLDER.",
            pytrace=False,
        )
    env = os.environ | {"PYTHONPATH": folder}
    return lambda scenario: run_script([sys.executable, SCENARIOS, scenario], target, name(), env)


@spec("basic.consume")
def test_a_worker_takes_persistent_tasks_in_order(run):
    assert run("work_queue") == ["first", "second"]


@spec("3.1.3.3")
def test_a_subscriber_receives_its_topics_only(run):
    assert run("topics") == "kern"


@extension("publisher confirms")
def test_a_publisher_learns_which_message_was_routed(run):
    assert run("confirms") == [True, False]
