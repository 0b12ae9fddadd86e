"""Loads the HTTP API and the console for the first who calls: most brokers never see one."""

import asyncio
from collections.abc import Callable
from importlib import import_module
from ssl import SSLContext

from leveret.management.node import Node
from leveret.server.acceptor import Service
lazy from leveret.management.http.arrivals import Door
lazy from leveret.management.http.site import Site


class HttpGateway:
    def __init__(self, node: Node, after_read: Callable[[], None]) -> None:
        self._node = node
        self._after_read = after_read
        self._loading: asyncio.Task[Site] | None = None

    def service(self, door: Door, tls: SSLContext | None = None) -> Service:
        return Service(lambda: self._site.make_protocol(door), tls, self._load, door == "owner")

    async def _load(self) -> None:
        # An import fails if descriptors have run out, and is worth trying again.
        if self._loading is None or (self._loading.done() and self._loading.exception()):
            self._loading = asyncio.create_task(self._node.off_loop(self._make_site))
        self._site = await asyncio.shield(self._loading)

    def _make_site(self) -> Site:
        module = import_module("leveret.management.http.site")
        site: Site = module.Site(self._node, self._after_read)
        return site

    async def make_peer_protocol(self) -> asyncio.BaseProtocol:
        await self._load()
        return self._site.make_protocol("peer")

    async def close(self) -> None:
        if self._loading is not None:
            await (await self._loading).close()
