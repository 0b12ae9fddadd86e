import signal
from contextlib import closing

import pytest

from conformance.support import processes
from conformance.support.rules import spec
from conformance.support.target import Target
from conformance.support.wire import Wire

pytestmark = spec("connection.close")


@pytest.fixture
def server(pytestconfig, tmp_path):
    if pytestconfig.getoption("url"):
        pytest.skip("the suite stops only a broker that it started")
    with processes.leveret(tmp_path) as server:
        yield server


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT], ids=lambda stop: stop.name)
def test_a_stopping_broker_tells_its_clients_and_exits_cleanly(server, stop):
    with closing(Wire(Target(server.url))) as wire:
        wire.open()

        server.process.send_signal(stop)

        wire.expect_connection_error(320, None)
    assert server.process.wait(processes.STOP_SECONDS) == 0
