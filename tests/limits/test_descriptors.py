"""A real broker whose limit on open files is lowered while it runs."""

import contextlib
import sys

import psutil
import pytest
from pika.spec import Confirm, Queue

from conformance.support import frames
from tests.support.clients import MIB, segments_of
from tests.support.process import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
PERSISTENT = frames.properties(delivery_mode=2)
SHORTAGE = "Out of file descriptors"


@contextlib.contextmanager
def open_files_limited(broker, limit):
    process = psutil.Process(broker.process.pid)
    usual = process.rlimit(psutil.RLIMIT_NOFILE)
    process.rlimit(psutil.RLIMIT_NOFILE, (limit, usual[1]))
    yield
    process.rlimit(psutil.RLIMIT_NOFILE, usual)


@pytest.fixture
def publisher(broker, wire_to):
    wire = wire_to(broker).open()
    wire.call(Queue.Declare(queue="jobs", durable=True))
    wire.call(Confirm.Select())
    return wire


def overfill_a_segment(publisher):
    publisher.publish("jobs", bytes(17 * MIB), PERSISTENT)


def is_served(client):
    with contextlib.suppress(ConnectionError):
        client.sendall(frames.PROTOCOL_HEADER)
        return bool(client.recv(1))


def test_clients_cannot_take_the_descriptors_that_storage_needs(broker, publisher, dial):
    with open_files_limited(broker, 100):
        crowd = [dial(broker.port) for _ in range(150)]
        assert 10 < sum(map(bool, map(is_served, crowd))) < 50

        overfill_a_segment(publisher)
        publisher.expect_confirms(1)
        assert len(segments_of(broker)) > 1

        for client in crowd:
            client.close()
        wait_until(lambda: is_served(dial(broker.port)), "a new client to be served")

    assert broker.log().count(SHORTAGE) == 1


def test_with_none_left_at_all_the_broker_waits_and_goes_on(broker, publisher, wire_to, dial):
    hearty = wire_to(broker).open(heartbeat=2)

    with open_files_limited(broker, 8):
        late, web = wire_to(broker), dial(broker.http_port)
        overfill_a_segment(publisher)
        wait_until(lambda: SHORTAGE in broker.log(), "the warning")
        assert hearty.read_frame().type == frames.HEARTBEAT

    publisher.expect_confirms(1)
    assert late.open().count("jobs") == 1
    web.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
    assert b" 200 " in web.recv(100)
    assert broker.log().count(SHORTAGE) == 1
    assert "has stopped" not in broker.log()
