"""As over AMQP, a purge, deletion or declaration waits for dead letters that have yet to leave."""

import pytest

from leveret.vhost.spread import QUEUES_PER_TURN
from tests.support.process import wait_until

LETTERS = 100
ONWARD = {"x-dead-letter-exchange": "amq.fanout"}


@pytest.fixture
def client(api, vhost):
    names = [f"q{number}" for number in range(QUEUES_PER_TURN + 1)]  # so that each takes turns
    queues = [{"name": name} for name in names]
    bindings = [{"source": "amq.fanout", "destination": name} for name in names]
    api.post(f"definitions/{vhost}", {"queues": queues, "bindings": bindings})
    return vhost.connect()


@pytest.mark.parametrize("ending", ["/contents", ""], ids=["purge", "delete"])
def test_rejected_messages_leave_first(api, vhost, client, ending):
    source = vhost.queue("source", ONWARD)
    client.fill("source", "x" * LETTERS)
    last = client.consume("source").take(LETTERS)[-1]
    client.channel.basic_nack(last.tag, multiple=True, requeue=False)
    wait_until(lambda: client.count("q0"), "the first dead letter")

    api.delete(source + ending)

    wait_until(lambda: client.count("q0") == LETTERS, "the last dead letter")


@pytest.mark.parametrize("by_import", [False, True], ids=["put", "import"])
def test_an_auto_delete_queue_that_is_declared_anew_is_a_new_one(api, vhost, client, by_import):
    form = {"durable": True, "auto_delete": True, "arguments": ONWARD}
    api.put(f"queues/{vhost}/source", form)
    client.fill("source", [*"x" * LETTERS, "old"])
    last = client.consume("source").take(LETTERS + 1)[-2]
    client.channel.basic_nack(last.tag, multiple=True, requeue=False)
    client.channel.close()

    if by_import:
        api.post(f"definitions/{vhost}", {"queues": [form | {"name": "source"}]})
    else:
        api.put(f"queues/{vhost}/source", form)

    observer = vhost.connect()
    wait_until(lambda: observer.count("q0") == LETTERS, "the last dead letter")
    assert observer.count("source") == 0
