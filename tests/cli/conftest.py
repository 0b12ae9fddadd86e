import os
import uuid
from urllib.parse import quote

import pytest

from tests.cli.terminal import Cli
from tests.support.process import BrokerProcess


@pytest.fixture(autouse=True)
def _no_inherited_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("LEVERET_")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    with BrokerProcess(tmp_path_factory.mktemp("cli")) as broker:
        yield broker


@pytest.fixture
def name():
    """One that no other test has."""
    return f"t{uuid.uuid4().hex[:8]}"


@pytest.fixture
def vhost(server, name):
    Cli(LEVERET_URL=server.http_url)("vhost", "add", name)
    return name


@pytest.fixture
def leveret(server, vhost):
    return Cli(LEVERET_DATA_DIR=server.data_dir, LEVERET_VHOST=vhost)


@pytest.fixture
def remote(server, vhost):
    return Cli(LEVERET_URL=server.http_url, LEVERET_VHOST=vhost)


@pytest.fixture(params=["leveret", "remote"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def connect(server, vhost, connections):
    def connect(user="guest", password="guest", vhost=vhost, **client_properties):
        login = f"{user}:{quote(password, safe='')}"
        url = f"amqp://{login}@127.0.0.1:{server.port}/{quote(vhost, safe='')}"
        return connections.open(url, **client_properties)

    return connect


@pytest.fixture
def channel(connect):
    channel = connect().channel()
    channel.confirm_delivery()
    return channel
