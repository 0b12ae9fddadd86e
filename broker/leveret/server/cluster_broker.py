"""A broker that is one node of a cluster."""

import asyncio
import ipaddress
import socket
import time
from collections.abc import Callable

from leveret.cluster.database import Database, set_up
from leveret.cluster.forwarding import Forwarding
from leveret.cluster.lease import Address
from leveret.cluster.links import Links
from leveret.cluster.neighbours import Neighbours
from leveret.cluster.node import ClusterNode
from leveret.connections.connection import Connection
from leveret.connections.endpoints import Endpoints
from leveret.management.node import Node
from leveret.server.acceptor import Service
from leveret.server.broker import Broker
from leveret.server.http_gateway import HttpGateway
from leveret.server.protocol import AmqpProtocol
from leveret.server.settings import Settings
from leveret.server.tls import Certificates
from leveret.storage.catalog import VHOST
from leveret.storage.data_folder import DataFolder
from leveret.storage.errors import StorageError

_THREADS = 64  # each vhost has one waiting for its commit


class ClusterBroker(Broker):
    def __init__(self, settings: Settings) -> None:
        self._member: ClusterNode | None = None
        super().__init__(settings)
        self._workers.prepare_for_network(_THREADS)

    def _make_clock(self) -> Callable[[], float]:
        def clock_that_minds_lease() -> float:
            # Every turn begins by reading the clock, so a node that was frozen serves nobody.
            if self._member is not None:
                self._member.membership.check_lease()
            return time.time()

        return clock_that_minds_lease

    async def _make_node(self, folder: DataFolder) -> Node:
        settings, certificates = self.settings, self.certificates
        if folder.catalog.entries(VHOST):
            raise StorageError(
                f"{folder.path} holds a single broker's data. Copy it into the cluster with "
                "`leveret cluster import`, and give the node another --data-dir"
            )
        database = Database(str(settings.cluster), settings.cluster_provider_replicates)
        self._cleanup.callback(database.close)
        secret = await database.run(set_up)
        address = await self._address(database)
        node = ClusterNode(
            self.environment, folder, self._workers, self.resources, database, address
        )
        self._links = Links(secret, (lambda: certificates.served) if certificates else None)
        self._neighbours = node.peers = Neighbours(node, self._links)
        self._member = node
        return node

    async def _address(self, database: Database) -> Address:
        host, port = self.sockets["clustering"][0].getsockname()[:2]
        if self.settings.advertise is not None:
            host, port = self.settings.advertise[0], self.settings.advertise[1] or port
        elif ipaddress.ip_address(host).is_unspecified:
            seen = await database.value("SELECT inet_client_addr()")
            host = socket.gethostname() if seen is None or seen.is_loopback else str(seen)
        return Address(host, port, self.certificates is not None)

    def _serve_http(self, gateway: HttpGateway) -> None:
        super()._serve_http(gateway)
        assert self._member is not None
        self._forwarding = Forwarding(
            self._member, self._links, self._neighbours, self._adopt, gateway.make_peer_protocol
        )
        tls = self.certificates.for_http if self.certificates else None
        self._serve("clustering", Service(self._forwarding.make_link, tls))

    def _make_amqp_protocol(self, certificates: Certificates | None) -> AmqpProtocol:
        protocol = super()._make_amqp_protocol(certificates)
        protocol.on_made = self._forwarding.watch
        return protocol

    def _adopt(
        self, transport: asyncio.Transport, endpoints: Endpoints, on_ended: Callable[[], None]
    ) -> Connection:
        return self._make_amqp_protocol(None).adopt(transport, endpoints, on_ended)

    async def _stop_node(self) -> None:
        await super()._stop_node()
        if hasattr(self, "_forwarding"):
            await self._forwarding.close()
