import contextlib
import signal

import pytest
from hypothesis import settings

from tests.support.connections import Connections
from tests.support.process import BrokerProcess
from tests.support.rabbitmq import rabbitmq  # noqa: F401 - a fixture

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

# A script's background job ignores Ctrl-C, and so would each process that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def start_broker(tmp_path_factory):
    """Starts a broker process with the given options of `leveret serve`."""

    def start(*options, **where):
        broker = BrokerProcess(tmp_path_factory.mktemp("broker"), options, **where)
        running.push(broker)  # first, so that one which fails to start is killed too
        return broker.start()

    with contextlib.ExitStack() as running:
        yield start


@pytest.fixture
def broker(start_broker):
    return start_broker()


@pytest.fixture
def connections():
    with contextlib.closing(Connections()) as opened:
        yield opened
