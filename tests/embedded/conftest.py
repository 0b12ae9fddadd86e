import pytest


@pytest.fixture
def connect(connections):
    """Opens a pika channel on a new connection to the given broker."""
    return lambda broker, options="": connections.open(broker.url + options).channel()


@pytest.fixture
def channel(amqp_broker, connect):
    return connect(amqp_broker)


@pytest.fixture
def bodies(amqp_broker):
    return lambda queue: [message.body for message in amqp_broker.messages(queue)]
