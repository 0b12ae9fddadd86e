"""A running broker. It changes nothing global, so several can share a process."""

import asyncio
import contextlib
import logging
import socket
import sys
import time
from collections.abc import Awaitable, Callable
from functools import partial

from leveret.access.access import Access
from leveret.connections.connection import tick_some
from leveret.connections.environment import Environment
from leveret.connections.heartbeat import TICKS_PER_SECOND
from leveret.connections.shedding import Shedder
from leveret.management.node import Listener, Node
from leveret.scheduling import Task, ignore
from leveret.server import first_start
from leveret.server.acceptor import Acceptor, Service
from leveret.server.descriptors import Descriptors
from leveret.server.http_gateway import HttpGateway
from leveret.server.listeners import admin_listener, open_ports
from leveret.server.loop import LoopDriver
from leveret.server.protocol import AmqpProtocol
from leveret.server.resources import ResourceMonitor
from leveret.server.settings import Settings
from leveret.server.tls import Certificates
from leveret.server.tls_handshakes import TlsHandshakes
from leveret.server.vigil import Vigil
from leveret.server.workers import ThreadWorkers
from leveret.storage.data_folder import DataFolder
from leveret.storage.disk import NO_DESCRIPTORS
from leveret.wire.errors import ConnectionForced

logger = logging.getLogger(__name__)

_DISK_THREADS = 4
_GOODBYE_SECONDS = 1  # how long clients get to answer a close when the broker stops


async def _despite_bugs(routine: Callable[[], Awaitable[None]]) -> None:
    """Heartbeats and alarms must go on, whatever one connection's handling has raised."""
    logged: set[type[Exception]] = set()
    while True:
        try:
            await routine()
        except Exception as error:
            if type(error) not in logged:
                logged.add(type(error))
                logger.exception("Internal error in the broker's housekeeping")
        await asyncio.sleep(1 / TICKS_PER_SECOND)


class Broker:
    """Create it on the event loop that is to run it, then `await start()`.

    A `throwaway` one never waits for the disk to sync, nor for clients to answer its goodbye.
    """

    def __init__(self, settings: Settings, *, throwaway: bool = False) -> None:
        self.settings = settings
        self._throwaway = throwaway
        self.certificates = Certificates(settings) if settings.tls_certificate else None
        self._driver = LoopDriver(self._make_clock())
        self.scheduler = self._driver.scheduler
        self._workers = ThreadWorkers(self.scheduler, _DISK_THREADS)
        # A throw-away broker shares the interpreter lock with its clients.
        polls = not throwaway and sys.platform == "linux"
        self._after_read = Vigil(self._workers.threads_are_idle).after_read if polls else ignore
        access = Access(self.scheduler, self._workers, settings.guest_networks)
        self.environment = Environment(self.scheduler, settings.limits(), access, {})
        self._shedder = Shedder(self.environment)
        self._check_problem = ""
        self._descriptors = Descriptors(self.environment.vhosts)
        self.sockets: dict[str, list[socket.socket]] = {}
        self._cleanup = contextlib.AsyncExitStack()

    def _make_clock(self) -> Callable[[], float]:
        return time.time

    async def start(self) -> None:
        try:
            await self._start()
        except BaseException:
            await self.stop()
            raise

    async def stop(self) -> None:
        await self._cleanup.aclose()

    def is_idle(self) -> bool:
        return self.scheduler.is_idle() and self._workers.is_idle()

    def listener(self, protocol: str) -> Listener | None:
        return next((each for each in self.node.listeners if each.protocol == protocol), None)

    async def _start(self) -> None:
        cleanup = self._cleanup
        cleanup.callback(self._driver.stop)
        self.sockets = cleanup.enter_context(open_ports(self.settings))
        await self._open_node()
        cleanup.push_async_callback(self._stop_node)
        seconds, memory = self.settings.handshake_timeout, self.environment.alarms.allowance
        self._acceptor = Acceptor(self._descriptors, TlsHandshakes(seconds, memory))
        gateway = HttpGateway(self.node, self._after_read)
        cleanup.push_async_callback(gateway.close)
        if admin := cleanup.enter_context(admin_listener(self.node.folder.path)):
            self._acceptor.serve(admin, gateway.service("owner"))
        cleanup.push_async_callback(self._acceptor.close)
        self._serve_http(gateway)  # before recovery, so that probes can follow it
        await self.node.start()
        await first_start.prepare(self.node, self.settings)
        for routine in (self._keep_ticking, self.node.sampler.run):
            cleanup.callback(asyncio.create_task(_despite_bugs(routine)).cancel)
        self._serve_amqp()
        self.node.recovered = True

    async def _open_node(self) -> None:
        folder = DataFolder(self.settings.data_path(), synced=not self._throwaway)
        alarms = self.environment.alarms
        self._cleanup.callback(folder.close)
        self._cleanup.callback(self._workers.close)
        self.resources = ResourceMonitor(self.settings, folder, alarms, self._workers)
        self.node = await self._make_node(folder)
        if self.certificates is not None:
            self.node.certificate_expiry = self.certificates.expiry
        for protocol, sockets in self.sockets.items():
            self.node.listeners += [Listener(protocol, *each.getsockname()[:2]) for each in sockets]
        self.scheduler.turn(self._check_resources)
        alarms.monitor = Task(self._check_resources)

    async def _make_node(self, folder: DataFolder) -> Node:
        return Node(self.environment, folder, self._workers, self.resources)

    def _serve_http(self, gateway: HttpGateway) -> None:
        self._serve("http", gateway.service("api"))
        self._serve("http/prometheus", gateway.service("metrics"))
        if self.certificates is not None:
            self._serve("https", gateway.service("api", self.certificates.for_http))

    def _serve_amqp(self) -> None:
        self._serve("amqp", Service(partial(self._make_amqp_protocol, None)))
        if self.certificates is not None:
            secure = partial(self._make_amqp_protocol, self.certificates)
            self._serve("amqp/ssl", Service(secure, self.certificates.for_amqp))

    def _make_amqp_protocol(self, certificates: Certificates | None) -> AmqpProtocol:
        return AmqpProtocol(self.node, self._workers.bystanders, self._after_read, certificates)

    def _serve(self, protocol: str, service: Service) -> None:
        for listener in self.sockets.get(protocol, ()):
            self._acceptor.serve(listener, service)

    async def _keep_ticking(self) -> None:
        while True:
            due = time.monotonic() + 1 / TICKS_PER_SECOND
            await asyncio.sleep(1 / TICKS_PER_SECOND)
            self.node.loop_lag = max(time.monotonic() - due, 0)
            live = self.node.connections
            waiting = list(live)
            while waiting:
                self.scheduler.turn(partial(tick_some, waiting, live, self.scheduler))
                await asyncio.sleep(0)
            self.scheduler.turn(self._watch)

    def _watch(self) -> None:
        self._driver.report_clock_jump()
        self._check_resources()
        self._shedder.tick(self.node.connections)

    def _check_resources(self) -> None:
        stores = [runner.store for runner in self.node.vhosts.runners.values() if runner.store]
        try:
            self.resources.check(sum(store.journal.size() for store in stores))
        except OSError as error:
            if error.errno in NO_DESCRIPTORS:  # measuring memory opens a file
                self._descriptors.note_shortage()
            elif str(error) != self._check_problem:
                self._check_problem = str(error)
                logger.error("Cannot measure memory and disk space: %s", error)
        for store in stores:
            store.space = self.resources.space

    async def _stop_node(self) -> None:
        self.node.recovered, connections = False, self.node.connections
        deadline = time.monotonic() + (0 if self._throwaway else _GOODBYE_SECONDS)
        await self.node.stop()
        for connection in list(connections):  # those that had not opened a vhost yet
            self.scheduler.turn(partial(connection.fail, ConnectionForced("broker is stopping")))
        while connections:
            await asyncio.sleep(0.002)
            for connection in list(connections):
                if connection.leaves_socket_to_client() or time.monotonic() > deadline:
                    connection.hang_up_if_done()
