import shutil
from pathlib import Path

import pytest

from conformance.support.rules import differs, spec
from conformance.support.scripts import run_script

pytestmark = pytest.mark.node

NODE = Path(__file__).parents[1] / "node"


@pytest.fixture(
    params=[
        pytest.param("amqplib", id="current"),
        pytest.param(
            "amqplib-old",
            id="0.10.3",
            marks=differs("RabbitMQ 4 refuses this version's frame size of 4096"),
        ),
    ]
)
def run(request, target, name):
    if not (shutil.which("node") and (NODE / "node_modules").is_dir()):
        pytest.fail("Install Node.js, and run `npm ci --prefix conformance/node`.", pytrace=False)
    command = ["node", NODE / "scenarios.js", request.param]
    return lambda scenario: run_script([*command, scenario], target, name())


@spec("basic.consume")
def test_a_worker_takes_confirmed_tasks_in_order(run):
    assert run("workQueue") == ["first", "second"]


@spec("3.1.3.3")
def test_a_subscriber_receives_its_topics_only(run):
    assert run("topics") == "kern"


@spec("4.2.6")
def test_a_large_message_comes_back_with_its_headers(run):
    assert run("largeMessage") == {
        "intact": True,
        "headers": {"count": 40_000, "ratio": 0.1, "tags": ["a", True], "nested": {"word": "주문"}},
    }


@spec("basic.return")
def test_an_unroutable_mandatory_message_is_returned(run):
    assert run("returned") == "NO_ROUTE"


@spec("queue.declare")
def test_a_missing_queue_closes_only_the_channel(run):
    assert run("missingQueue") == 404
