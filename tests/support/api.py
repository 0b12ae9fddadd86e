"""Fixtures for tests that work through the management API. Most share one broker process."""

import contextlib

import psutil
import pytest

from conformance.support.api import Api
from conformance.support.target import Target
from conformance.support.vhost import Vhost
from tests.support.process import BrokerProcess


def vhost_in(broker):
    return Vhost(Api(broker.http_url), Target(broker.url, patience=30))


@pytest.fixture(scope="session")
def shared_broker(tmp_path_factory):
    with BrokerProcess(tmp_path_factory.mktemp("shared"), ["--log-level", "debug"]) as broker:
        yield broker


@pytest.fixture
def api(shared_broker):
    return Api(shared_broker.http_url)


@pytest.fixture
def vhost(shared_broker):
    with contextlib.closing(vhost_in(shared_broker)) as vhost:
        yield vhost


def fill(client, queue, bodies, **properties):
    """Much quicker than a confirm for each message."""
    unconfirmed = client.another_channel(confirms=False)
    unconfirmed.fill(queue, bodies, **properties)
    unconfirmed.channel.close()


@contextlib.contextmanager
def failing_journal(broker, vhost):
    """Writes to the vhost's journal fail, while the catalog and the log, being small, go on."""
    client = vhost.connect()
    client.queue(holding=["x" * (1 << 20)])
    client.let_pass(300)  # what the journal writes lazily must not be the first write to fail
    process = psutil.Process(broker.process.pid)
    limits = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (1 << 20, limits[1]))
    yield
    with contextlib.suppress(psutil.NoSuchProcess):
        process.rlimit(psutil.RLIMIT_FSIZE, limits)
