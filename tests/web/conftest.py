"""A web server with a few handlers, on each kind of event loop."""

import asyncio
import socket
import threading
from functools import partial

import pytest
import uvloop

from leveret.scheduling import ignore
from leveret.web.errors import HttpError
from leveret.web.responses import Response
from leveret.web.server import Connection, WebServer

LARGEST_BODY = 1 << 20


def explain(error):
    return Response([str(error).encode()], status=error.status)


class Site:
    def __init__(self):
        self.server = WebServer(5, explain, ignore)
        self.served = 0
        self.cancelled = threading.Event()

    async def handle(self, request):
        self.served += 1
        try:
            return await getattr(self, request.path[1:])(request)
        except HttpError as error:
            return explain(error)

    async def hello(self, request):
        return Response([b"hello ", request.query.get("name", "").encode()])

    async def echo(self, request):
        return Response([await request.body.read(LARGEST_BODY, 5)])

    async def header(self, request):
        return Response([request.headers["x-word"].encode()], {"X-Name": request.query["name"]})

    async def cookie(self, request):
        return Response([request.cookie("ours").encode()])

    async def large(self, request):
        return Response([bytes([number]) * 700_000 for number in range(10)])

    async def stream(self, request):
        await request.reply.begin(response := Response())
        for piece in (b"one ", b"", b"two"):
            await request.reply.write(piece)
        return Response(status=500) if "fail" in request.query else response

    async def wait(self, request):
        try:
            await asyncio.Event().wait()
        finally:
            self.cancelled.set()


@pytest.fixture(params=[uvloop, asyncio], ids=["uvloop", "asyncio"])
def site(request):
    site, loop = Site(), request.param.new_event_loop()
    make_protocol = partial(Connection, site.server, site.handle)
    listener = loop.run_until_complete(
        loop.create_server(make_protocol, "127.0.0.1", 0, backlog=512)
    )
    site.port = listener.sockets[0].getsockname()[1]
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield site
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    listener.close()
    loop.run_until_complete(site.server.close())
    loop.close()
    assert not site.server.connections


@pytest.fixture
def dial(site):
    clients = []

    def dial():
        clients.append(socket.create_connection(("127.0.0.1", site.port), 30))
        clients[-1].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return clients[-1]

    yield dial
    for client in clients:
        client.close()
