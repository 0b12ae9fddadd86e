"""As over AMQP, a purge or deletion waits for dead letters that have yet to leave the queue."""

import pytest

from leveret.vhost.spread import QUEUES_PER_TURN
from tests.support.process import wait_until

LETTERS = 100


@pytest.mark.parametrize("ending", ["/contents", ""], ids=["purge", "delete"])
def test_rejected_messages_leave_first(api, vhost, ending):
    names = [f"q{number}" for number in range(QUEUES_PER_TURN + 1)]  # so that each takes turns
    queues = [{"name": name} for name in names]
    bindings = [{"source": "amq.fanout", "destination": name} for name in names]
    api.post(f"definitions/{vhost}", {"queues": queues, "bindings": bindings})
    source = vhost.queue("source", {"x-dead-letter-exchange": "amq.fanout"})
    client = vhost.connect()
    client.fill("source", "x" * LETTERS)
    last = client.consume("source").take(LETTERS)[-1]
    client.channel.basic_nack(last.tag, multiple=True, requeue=False)
    wait_until(lambda: client.count("q0"), "the first dead letter")

    api.delete(source + ending)

    wait_until(lambda: client.count("q0") == LETTERS, "the last dead letter")
