import contextlib

import pika
import pytest


@pytest.fixture
def connect():
    """Opens a pika channel. Whatever is still open is closed after the test."""
    connections = []

    def connect(broker, options=""):
        connections.append(pika.BlockingConnection(pika.URLParameters(broker.url + options)))
        return connections[-1].channel()

    yield connect
    for connection in connections:
        with contextlib.suppress(pika.exceptions.AMQPError):
            connection.close()


@pytest.fixture
def channel(amqp_broker, connect):
    return connect(amqp_broker)


@pytest.fixture
def bodies(amqp_broker):
    return lambda queue: [message.body for message in amqp_broker.messages(queue)]
