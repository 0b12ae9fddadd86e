import asyncio
import socket

import pytest
import uvloop

from leveret.server.acceptor import Acceptor, Service
from leveret.server.descriptors import Descriptors
from leveret.server.tls_handshakes import TlsHandshakes


async def left_open_after(rounds):
    """Stops accepting while a client arrives, and hangs up as a stopping broker does."""
    transports = {}

    class Recorded(asyncio.Protocol):
        def connection_made(self, transport):
            transports[self] = transport

        def connection_lost(self, exc):
            del transports[self]

    acceptor = Acceptor(Descriptors({}), TlsHandshakes(60, 1 << 20))
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()),
    ):
        acceptor.serve(listener, Service(Recorded))
        for _ in range(rounds):
            await asyncio.sleep(0)
        await acceptor.close()
        for transport in list(transports.values()):
            transport.abort()
        for _ in range(5):
            await asyncio.sleep(0)
    return transports


@pytest.mark.parametrize("run", [uvloop.run, asyncio.run], ids=["uvloop", "asyncio"])
@pytest.mark.parametrize("rounds", range(6))
def test_a_client_that_arrives_as_the_broker_stops_cannot_keep_it_waiting(run, rounds):
    assert run(left_open_after(rounds)) == {}
