import pytest

from tests.migration.brokers import Pair, Site
from tests.support.process import BrokerProcess

WITH_RABBITMQ = [
    pytest.param(direction, marks=pytest.mark.rabbitmq)
    for direction in ("rabbitmq-to-leveret", "leveret-to-rabbitmq")
]


@pytest.fixture(scope="module")
def two_leverets(tmp_path_factory):
    first, second = (BrokerProcess(tmp_path_factory.mktemp("broker")) for _ in range(2))
    with first, second:
        yield first, second


@pytest.fixture(params=["leveret-to-leveret", *WITH_RABBITMQ])
def pair(request, two_leverets):
    """A source with a vhost of the test's own, and a target that lacks it."""
    source, target = (
        request.getfixturevalue("rabbitmq") if name == "rabbitmq" else leveret
        for name, leveret in zip(request.param.split("-to-"), two_leverets, strict=True)
    )
    pair = Pair(Site(source), Site(target))
    pair.target.vhost = pair.source.vhost
    pair.source.create()
    yield pair
    pair.source.remove()
    pair.target.remove()
