import pytest
from hypothesis import settings

from tests.support.process import BrokerProcess
from tests.support.rabbitmq import rabbitmq  # noqa: F401 - a fixture

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.fixture
def start_broker(tmp_path_factory):
    """Starts a broker process with the given options of `leveret serve`."""
    brokers = []

    def start(*options, **where):
        brokers.append(BrokerProcess(tmp_path_factory.mktemp("broker"), options, **where))
        return brokers[-1].start()

    yield start
    for broker in brokers:
        broker.kill()
    for broker in brokers:
        assert "Traceback" not in broker.log(), broker.log()


@pytest.fixture
def broker(start_broker):
    return start_broker()
