import pytest

from tests.support.process import BrokerProcess


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    """One is enough for a module, since runs keep out of each other's way."""
    with BrokerProcess(tmp_path_factory.mktemp("broker")) as broker:
        yield broker
