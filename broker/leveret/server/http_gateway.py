"""Accepts HTTP connections. The web server is loaded for the first: most brokers never see one."""

import asyncio
from functools import partial
from importlib import import_module
from ssl import SSLContext
from typing import cast

from leveret.management.node import Node
from leveret.server.acceptor import Service
lazy from leveret.management.http.site import Site


class HttpGateway:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._loading: asyncio.Task[Site] | None = None

    def make_protocol(self, door: str) -> asyncio.Protocol:
        """For a door whose callers are trusted: "owner" (the Unix socket) or "peer"."""
        loading = self._start_loading()
        return loading.result().make_protocol(door) if loading.done() else _Lobby(loading, door)

    def public_service(self, door: str, tls: SSLContext | None = None) -> Service:
        """For a door that anyone may knock at: "api" or "metrics"."""
        return Service(
            lambda: self._start_loading().result().make_public_protocol(door),
            tls,
            lambda: asyncio.shield(self._start_loading()),
        )

    def _start_loading(self) -> asyncio.Task[Site]:
        # An import fails if descriptors have run out, and is worth trying again.
        if self._loading is None or (self._loading.done() and self._loading.exception()):
            self._loading = asyncio.get_running_loop().create_task(self._load())
        return self._loading

    async def _load(self) -> Site:
        module = await self._node.off_loop(partial(import_module, "leveret.management.http.site"))
        site: Site = module.Site(self._node)
        await site.start()
        return site

    async def close(self) -> None:
        if self._loading is not None:
            await (await self._loading).close()


class _Lobby(asyncio.Protocol):
    """Keeps a connection until the web server can take it."""

    def __init__(self, loading: asyncio.Task[Site], door: str) -> None:
        self._loading = loading
        self._door = door
        self._early = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._loading.add_done_callback(self._hand_over)

    def data_received(self, data: bytes) -> None:
        self._early += data
        self._transport.pause_reading()

    def _hand_over(self, loading: asyncio.Task[Site]) -> None:
        if self._transport.is_closing():
            return
        try:
            protocol = loading.result().make_protocol(self._door)
        except BaseException:  # the loop logs why the web server did not load
            self._transport.abort()
            raise
        self._transport.set_protocol(protocol)
        protocol.connection_made(self._transport)
        if self._early:
            self._transport.resume_reading()
            protocol.data_received(self._early)
