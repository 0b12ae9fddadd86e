"""A running broker. It changes nothing global, so several can share a process."""

import asyncio
import contextlib
import socket
import time
from collections.abc import Callable
from functools import partial

from leveret.access.logins import Logins
from leveret.connections.connection import Connection
from leveret.connections.environment import Environment
from leveret.connections.heartbeat import TICKS_PER_SECOND
from leveret.scheduling import Task
from leveret.server.listeners import open_listeners
from leveret.server.loop import LoopDriver
from leveret.server.protocol import AmqpProtocol
from leveret.server.resources import ResourceMonitor
from leveret.server.settings import Settings
from leveret.server.workers import ThreadWorkers
from leveret.storage.catalog import Change
from leveret.storage.data_folder import DataFolder
from leveret.storage.errors import StorageError
from leveret.storage.pager import Cache
from leveret.vhost.lifecycle import VhostRunner
from leveret.wire.errors import ConnectionForced, InternalError

_DISK_THREADS = 4
_GOODBYE_SECONDS = 1  # how long clients get to answer a close when the broker stops


class Broker:
    """Create it on the event loop that is to run it, then `await start()`."""

    def __init__(self, settings: Settings, clock: Callable[[], float] = time.time) -> None:
        self.settings = settings
        self.connections: dict[Connection, None] = {}
        self.vhosts: dict[str, VhostRunner] = {}
        self.listeners: list[socket.socket] = []
        self._driver = LoopDriver(clock)
        self.scheduler = self._driver.scheduler
        self.environment = Environment(self.scheduler, settings.limits(), Logins(), self.vhosts)
        self._workers = ThreadWorkers(self.scheduler, _DISK_THREADS)
        self._cache = Cache(self.scheduler)
        self._vhosts_changed = asyncio.Event()
        self._cleanup = contextlib.AsyncExitStack()

    async def start(self) -> None:
        try:
            await self._start()
        except BaseException:
            await self.stop()
            raise

    async def stop(self) -> None:
        await self._cleanup.aclose()

    async def _start(self) -> None:
        settings, cleanup = self.settings, self._cleanup
        cleanup.callback(self._driver.stop)
        self.listeners = open_listeners(settings.host, settings.port, "--port")
        for listener in self.listeners:
            cleanup.enter_context(listener)
        self.folder = DataFolder(settings.data_path())
        cleanup.callback(self.folder.close)
        cleanup.callback(self._workers.close)
        self.resources = ResourceMonitor(settings, self.folder, self.environment.alarms)
        self.scheduler.turn(self._check_resources)
        self.environment.alarms.monitor = Task(self._check_resources)

        cleanup.push_async_callback(self._stop_vhosts)
        await self._start_vhosts()
        cleanup.callback(asyncio.create_task(self._keep_ticking()).cancel)
        cleanup.push_async_callback(self._close_connections)
        protocol = partial(AmqpProtocol, self.environment, self.connections)
        for listener in self.listeners:
            server = await asyncio.get_running_loop().create_server(
                protocol, sock=listener, backlog=4096
            )
            cleanup.callback(server.close)

    async def _start_vhosts(self) -> None:
        catalog = self.folder.catalog
        if not catalog.entries("vhost"):
            catalog.apply([Change("vhost", ("/",), {"journal": self.folder.create_journal()})])
        for (name,), entry in catalog.entries("vhost").items():
            layout = partial(self.folder.layout, entry["journal"])
            runner = VhostRunner(name, layout, self._cache, self._workers, self._on_vhost_change)
            self.vhosts[name] = runner
            self.scheduler.turn(runner.start)
        runners = self.vhosts.values()
        await self._until(lambda: all(runner.vhost or runner.problem for runner in runners))
        if not any(runner.vhost for runner in runners):
            raise StorageError("no vhost could be started")

    def _on_vhost_change(self, runner: VhostRunner) -> None:
        self._vhosts_changed.set()
        if runner.vhost is None and runner.problem is not None:
            error = InternalError(f"vhost '{runner.name}' has stopped: {runner.problem}")
            for connection in list(self.connections):
                if connection.client is not None and connection.client.vhost.name == runner.name:
                    connection.abandon(error)

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._vhosts_changed.clear()
            await self._vhosts_changed.wait()

    async def _keep_ticking(self) -> None:
        while True:
            await asyncio.sleep(1 / TICKS_PER_SECOND)
            self.scheduler.turn(self._tick)

    def _tick(self) -> None:
        self._check_resources()
        for connection in list(self.connections):
            connection.tick()

    def _check_resources(self) -> None:
        self.resources.check()
        for runner in self.vhosts.values():
            if runner.store is not None:
                runner.store.short_of_space = self.environment.alarms.disk

    async def _close_connections(self) -> None:
        for runner in self.vhosts.values():
            if runner.vhost is not None:
                runner.vhost.stopping = True
        error = ConnectionForced("broker forced connection closure with reason 'shutdown'")
        for connection in list(self.connections):
            self.scheduler.turn(partial(connection.fail, error))
        deadline = time.monotonic() + _GOODBYE_SECONDS
        while self.connections:
            await asyncio.sleep(0.002)
            if time.monotonic() > deadline:
                for connection in list(self.connections):
                    connection.hang_up_if_done()

    async def _stop_vhosts(self) -> None:
        for runner in self.vhosts.values():
            self.scheduler.turn(runner.stop)
        await self._until(lambda: all(runner.store is None for runner in self.vhosts.values()))
