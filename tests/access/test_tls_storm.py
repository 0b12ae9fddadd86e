import asyncio
import socket
from collections import Counter
from contextlib import ExitStack
from ssl import PROTOCOL_TLS_SERVER, SSLContext

from leveret.server.acceptor import Acceptor, Service
from leveret.server.descriptors import Descriptors
from leveret.server.tls_handshakes import TlsHandshakes

CLIENTS = 60


class Recording(SSLContext):
    """Notes the round of the event loop in which each handshake begins."""

    def __init__(self, protocol):
        self.began, self.round = [], 0

    def wrap_bio(self, *arguments, **options):
        self.began.append(self.round)
        return super().wrap_bio(*arguments, **options)

    async def go_on(self, rounds):
        for _ in range(rounds):
            self.round += 1
            await asyncio.sleep(0)


async def greet(stack, memory):
    """A crowd begins its hellos at once, and never ends them."""
    listener = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=CLIENTS))
    address, context = listener.getsockname(), Recording(PROTOCOL_TLS_SERVER)
    clients = [stack.enter_context(socket.create_connection(address)) for _ in range(CLIENTS)]
    acceptor = Acceptor(Descriptors({}), TlsHandshakes(60, memory))
    acceptor.serve(listener, Service(asyncio.Protocol, context))
    await context.go_on(20)
    assert context.began == []
    for client in clients:
        client.sendall(b"\x16")
    await context.go_on(200)
    return acceptor, context, clients


async def test_a_crowd_takes_turns_at_the_tls_handshake():
    with ExitStack() as stack:
        acceptor, context, _ = await greet(stack, memory=1 << 30)
        await acceptor.close()

    assert len(context.began) == CLIENTS
    assert max(Counter(context.began).values()) <= 8


async def test_those_that_stall_make_way_long_before_their_time_is_up():
    with ExitStack() as stack:
        acceptor, context, _ = await greet(stack, memory=8 << 20)

        for _ in range(600):
            if len(context.began) < CLIENTS:
                await asyncio.sleep(0.05)
        await acceptor.close()

    assert len(context.began) == CLIENTS


async def test_only_as_many_begin_as_there_is_memory_for():
    with ExitStack() as stack:
        acceptor, context, clients = await greet(stack, memory=4 << 20)
        assert len(context.began) == 16

        for client in clients:
            client.close()
        await context.go_on(200)
        await acceptor.close()

    assert len(context.began) == CLIENTS
