"""The vhosts of a node, and the way from a coroutine into their synchronous core."""

import asyncio
from collections.abc import Callable
from functools import partial

from leveret.connections.census import Census
from leveret.scheduling import UNTIL_WOKEN, Job, Steps, Task
from leveret.storage.contents import Layout
from leveret.storage.pager import Cache
from leveret.storage.ports import Workers
from leveret.vhost.lifecycle import VhostRunner
from leveret.vhost.policies import VhostConfig
from leveret.vhost.vhost import VirtualHost
from leveret.wire.errors import AmqpError, ConnectionForced, InternalError, NotFound


class Vhosts:
    def __init__(
        self,
        runners: dict[str, VhostRunner],
        census: Census,
        cache: Cache,
        workers: Workers,
    ) -> None:
        self.runners = runners
        self.absence_of: Callable[[str], Exception] = self._explain_absence
        self.on_change: Callable[[], None] = lambda: None
        self._census = census
        self._cache = cache
        self._workers = workers
        self._scheduler = cache.scheduler
        self._changed = asyncio.Event()
        self._jobs: dict[asyncio.Future[None], VirtualHost] = {}

    def running(self, name: str) -> VirtualHost:
        """Raises NotFound, or InternalError if it is down."""
        runner = self.runners.get(name)
        if runner is None or runner.vhost is None or runner.vhost.stopping:
            raise self.absence_of(name)
        return runner.vhost

    def _explain_absence(self, name: str) -> Exception:
        return _down(self.runners[name]) if name in self.runners else NotFound(f"no vhost '{name}'")

    def all_running(self) -> list[VirtualHost]:
        return [runner.vhost for runner in self.runners.values() if runner.vhost is not None]

    async def perform[T](self, vhost: VirtualHost, operation: Callable[[], T]) -> T:
        """Runs an operation in a turn, and returns once its changes of topology are on disk."""
        results: list[T] = []

        def steps(task: Task) -> Steps:
            loose_before = len(vhost.loose_bindings)
            results.append(operation())
            if len(vhost.loose_bindings) > loose_before:
                while not vhost.is_tidy(task):
                    yield UNTIL_WOKEN

        await self.run(vhost, steps)
        return results[0]

    async def run(self, vhost: VirtualHost, steps: Callable[[Task], Steps]) -> None:
        """Likewise for work that takes many turns. It goes on if the caller is cancelled."""

        def guarded(task: Task) -> Steps:
            try:
                yield from steps(task)
                promise = vhost.store.last_promise
                while not vhost.store.journal.is_stored(promise, task):
                    yield UNTIL_WOKEN
            except Exception as error:
                self._resolve(done, error)
            else:
                self._resolve(done, None)

        if self.running(vhost.name) is not vhost:
            raise InternalError(f"vhost '{vhost.name}' has been restarted")
        done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._jobs[done] = vhost
        self._scheduler.begin_turn()
        Job(self._scheduler, guarded)
        self._scheduler.end_turn()
        await done

    def _resolve(self, done: asyncio.Future[None], error: Exception | None) -> None:
        self._jobs.pop(done, None)
        if done.done():
            return
        if error is None:
            done.set_result(None)
        else:
            done.set_exception(error)

    def add(self, name: str, layout: Callable[[], Layout], config: VhostConfig) -> None:
        runner = VhostRunner(name, layout, self._cache, self._workers, self._on_change)
        runner.config = config
        self.runners[name] = runner
        self._scheduler.turn(runner.start)

    async def settled(self) -> None:
        """Returns when each vhost has either started or failed."""
        await self._until(lambda: all(r.vhost or r.problem for r in self.runners.values()))

    async def configure(self, name: str, config: VhostConfig) -> None:
        runner = self.runners[name]
        runner.config = config
        if runner.vhost is not None:
            runner.vhost.config = config
            await self.run(runner.vhost, runner.vhost.apply_config)

    async def stop(self, name: str, reason: str) -> None:
        runner = self.runners[name]
        if runner.vhost is not None:
            runner.vhost.stopping = True
            clients = self._census.connections(vhost=name)
            for connection in clients:
                self._scheduler.turn(partial(connection.fail, ConnectionForced(reason)))
            while not all(connection.has_let_go() for connection in clients):
                await asyncio.sleep(0.001)
        self._scheduler.turn(runner.stop)
        self._fail_jobs(runner)
        await self._until(lambda: runner.store is None)
        del self.runners[name]

    def abandon(self, name: str, error: AmqpError) -> None:
        """Closes its connections without waiting for its store. It must be stopped next."""
        runner = self.runners.get(name)
        if runner is not None and runner.vhost is not None:
            runner.vhost.stopping = True
            for connection in self._census.connections(vhost=name):
                self._scheduler.turn(partial(connection.abandon, error))

    def _on_change(self, runner: VhostRunner) -> None:
        self._changed.set()
        self.on_change()
        if runner.vhost is None and runner.problem is not None:
            self._fail_jobs(runner)
            for connection in self._census.connections(vhost=runner.name):
                connection.abandon(_down(runner))

    def _fail_jobs(self, runner: VhostRunner) -> None:
        for done, vhost in list(self._jobs.items()):
            if vhost.name == runner.name:
                self._resolve(done, _down(runner))

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._changed.clear()
            await self._changed.wait()


def _down(runner: VhostRunner) -> InternalError:
    reason = runner.problem or "it is starting or stopping"
    return InternalError(f"vhost '{runner.name}' is down: {reason}")
