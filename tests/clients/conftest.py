import contextlib

import aio_pika
import pika
import pytest


@pytest.fixture
async def robust(broker):
    """An aio-pika connection that comes back by itself."""
    connection = await aio_pika.connect_robust(broker.url, reconnect_interval=0.05)
    yield connection
    await connection.close()


@pytest.fixture
def open_channel():
    """Opens a pika channel, with confirms, on a new connection to the given broker."""
    connections = []

    def open_channel(broker):
        connections.append(pika.BlockingConnection(pika.URLParameters(broker.url)))
        channel = connections[-1].channel()
        channel.confirm_delivery()
        return channel

    yield open_channel
    for connection in connections:
        with contextlib.suppress(pika.exceptions.AMQPError):
            connection.close()
