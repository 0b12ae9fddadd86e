"""Leveret applies py-amqp's `basic.qos` to the whole channel, running consumers included.

RabbitMQ 4 fixes a separate limit for each consumer when it starts, and fails these tests.
"""

import kombu.pools
import pytest

from tests.examples.frugal_worker import QUEUES, create_app
from tests.examples.programs import HERE, PATIENCE, queue_state
from tests.support.process import wait_until


@pytest.fixture(params=["classic", "quorum"])
def queue_type(request):
    return request.param


@pytest.fixture
def app(broker, queue_type):
    with create_app(broker.url, queue_type) as app:
        yield app
    kombu.pools.reset()


def start_worker(programs, queue_type):
    options = ["--without-mingle", "--without-gossip"]
    return programs.celery_worker(HERE / "frugal_worker.py", *options, QUEUE_TYPE=queue_type)


def tasks_in_worker(app, state):
    (tasks,) = getattr(app.control.inspect(limit=1, timeout=PATIENCE), state)().values()
    return tasks


def test_eta_tasks_do_not_stall_a_worker(app, programs, queue_type, tmp_path):
    worker = start_worker(programs, queue_type)
    for _ in range(3):
        app.send_task("wait_for_file", [str(tmp_path)], countdown=600)

    ordinary = app.send_task("wait_for_file", [str(tmp_path)])

    worker.wait_for(f"[{ordinary.id}] succeeded")
    assert len(tasks_in_worker(app, "scheduled")) == 3


def test_a_worker_on_three_queues_holds_exactly_one_task(
    app, broker, programs, queue_type, tmp_path
):
    gate = tmp_path / "gate"
    for queue in QUEUES * 2:
        app.send_task("wait_for_file", [str(gate)], queue=queue)

    worker = start_worker(programs, queue_type)
    worker.wait_for("task is running")
    wait_until(
        lambda: all(queue_state(broker.url, queue).consumer_count for queue in QUEUES),
        "a consumer on every queue",
    )

    assert len(tasks_in_worker(app, "active")) == 1
    assert tasks_in_worker(app, "reserved") == []
    assert sum(queue_state(broker.url, queue).message_count for queue in QUEUES) == 5

    gate.touch()
    assert len(worker.wait_for("succeeded", 6)) == 6
