"""Celery speaks through py-amqp, and raises the prefetch count for each ETA task that it holds."""

from contextlib import closing, suppress

import amqp
import pytest

from conformance.support.rules import addition, differs, extension, on_all_queues

pytestmark = on_all_queues


def channel_wide(test):
    test = differs("RabbitMQ gives each consumer the limit that it started with")(test)
    return addition("channel-wide basic.qos for py-amqp")(test)


class Worker:
    def __init__(self, target, connection):
        self.target = target
        self.connection = connection
        self.channel = connection.channel()
        self.tasks = []

    def set_prefetch(self, count):
        self.channel.basic_qos(prefetch_size=0, prefetch_count=count, a_global=False)

    def consume(self, queue):
        self.channel.basic_consume(queue, callback=self.tasks.append)

    def await_tasks(self, count):
        self.target.wait_until(lambda: len(self.tasks) >= count, f"{count} tasks", self._read)

    def _read(self, seconds):
        with suppress(TimeoutError):
            self.connection.drain_events(seconds)


@pytest.fixture
def worker(target, name):
    where = target.parameters
    connection = amqp.Connection(
        f"{where.host}:{where.port}", target.user, target.password, virtual_host=where.virtual_host
    )
    with closing(connection):
        connection.connect()
        yield Worker(target, connection)


@channel_wide
def test_a_worker_on_three_queues_holds_one_task(client, worker):
    queues = [client.queue(holding="ab") for _ in range(3)]
    worker.set_prefetch(1)
    for queue in queues:
        worker.consume(queue)

    worker.await_tasks(1)
    assert sum(map(client.count, queues)) == 5

    worker.channel.basic_ack(worker.tasks[0].delivery_tag)
    worker.await_tasks(2)
    assert sum(map(client.count, queues)) == 4


@channel_wide
def test_raising_the_limit_lets_a_task_past_one_that_is_held(client, worker):
    queue = client.queue(holding=["eta task", "ordinary task", "one too many"])
    worker.set_prefetch(1)
    worker.consume(queue)
    worker.await_tasks(1)

    worker.set_prefetch(2)

    worker.await_tasks(2)
    assert client.count(queue) == 1


@extension("consumer prefetch")
def test_asking_once_for_each_consumer_lets_replies_past_requests_that_are_held(client, worker):
    """This is how nameko starts a service."""
    requests, replies = queues = [client.queue(holding="abc") for _ in range(2)]
    for _ in queues:
        worker.set_prefetch(2)
    for queue in queues:
        worker.consume(queue)

    worker.await_tasks(4)
    assert client.count(requests) == client.count(replies) == 1
