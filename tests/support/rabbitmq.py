"""A real RabbitMQ with its management plugin, for tests that carry the marker `rabbitmq`."""

import pytest

from conformance import reference


@pytest.fixture(scope="session")
def rabbitmq():
    """Has `url` and `http_url`. Tests share it, so each keeps to vhosts or names of its own."""
    with reference.rabbitmq() as running:
        yield running
