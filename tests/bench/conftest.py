import pytest

from tests.support.process import BrokerProcess


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    """One is enough for a module, since runs keep out of each other's way."""
    running = BrokerProcess(tmp_path_factory.mktemp("broker")).start()
    yield running
    running.kill()
    assert "Traceback" not in running.log(), running.log()
