import socket
import sys

import pytest

from leveret.server.listeners import open_ports
from leveret.server.settings import Settings


def congestion_control(of):
    return of.getsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, 16).rstrip(b"\0")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux is told")
@pytest.mark.parametrize("host", [None, "*"])
def test_only_loopback_listeners_leave_the_systems_congestion_control(host):
    with open_ports(Settings(host=host, port=0, http_port=0)) as ports, socket.socket() as plain:
        expected = congestion_control(plain) if host else b"reno"

        assert set(map(congestion_control, ports["amqp"])) == {expected}
