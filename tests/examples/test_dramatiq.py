import time

import dramatiq
import pika
import pytest
from dramatiq.brokers.rabbitmq import RabbitmqBroker

from tests.examples.programs import queue_state
from tests.support.process import wait_until


@pytest.fixture
def transport(broker):
    transport = RabbitmqBroker(url=broker.url, confirm_delivery=True)
    worker = dramatiq.Worker(transport, worker_threads=1, worker_timeout=100)
    worker.start()
    yield transport
    worker.stop()
    transport.close()


def test_a_failing_message_is_delayed_retried_and_dead_lettered(broker, transport):
    attempts = []

    @dramatiq.actor(broker=transport, max_retries=2, min_backoff=50, max_backoff=100)
    def print_label(parcel):
        attempts.append(time.time())
        raise OSError(f"no paper for {parcel}")

    sent_at = time.time()
    sent = print_label.send_with_options(args=["teapot"], delay=300)

    wait_until(lambda: queue_state(broker.url, "default.XQ").message_count, "the dead letter")
    assert len(attempts) == 3
    assert attempts[0] - sent_at >= 0.299  # Dramatiq rounds its due times down to a millisecond.
    with pika.BlockingConnection(pika.URLParameters(broker.url)) as connection:
        _, properties, body = connection.channel().basic_get("default.XQ", auto_ack=True)
    assert dramatiq.Message.decode(body).message_id == sent.message_id
    (death,) = properties.headers["x-death"]
    assert (death["queue"], death["reason"]) == ("default", "rejected")
