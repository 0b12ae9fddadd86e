import asyncio
import socket
import ssl
from collections import Counter
from contextlib import ExitStack

from leveret.server.acceptor import Acceptor, Service
from leveret.server.descriptors import Descriptors

CLIENTS = 60


async def rounds_of_handshakes(listener, clients):
    """The round of the event loop in which each began, if all say hello at once."""
    began, rounds = [], 0

    def make_protocol():
        began.append(rounds)
        return asyncio.Protocol()

    acceptor = Acceptor(Descriptors({}), handshake_timeout=60)
    acceptor.serve(listener, Service(make_protocol, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)))
    for _ in range(20):
        await asyncio.sleep(0)
    assert began == []
    for client in clients:
        client.sendall(b"\x16")
    while len(began) < len(clients):
        rounds += 1
        await asyncio.sleep(0)
    await asyncio.sleep(0)
    await acceptor.close()
    return began


def test_a_crowd_takes_turns_at_the_tls_handshake():
    with socket.create_server(("127.0.0.1", 0), backlog=CLIENTS) as listener, ExitStack() as stack:
        address = listener.getsockname()
        clients = [stack.enter_context(socket.create_connection(address)) for _ in range(CLIENTS)]

        began = asyncio.run(rounds_of_handshakes(listener, clients))

    assert max(Counter(began).values()) <= 8
