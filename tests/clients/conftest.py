import aio_pika
import pytest


@pytest.fixture
async def robust(broker):
    """An aio-pika connection that comes back by itself."""
    connection = await aio_pika.connect_robust(broker.url, reconnect_interval=0.05)
    yield connection
    await connection.close()


@pytest.fixture
def open_channel(connections):
    """Opens a pika channel, with confirms, on a new connection to the given broker."""
    return lambda broker: connections.confirming_channel(broker.url)
