"""Connections to PostgreSQL, on a thread of their own, for the event loop and its workers."""

import asyncio
import concurrent.futures
import os
import threading
import time
from collections.abc import Awaitable, Callable
from importlib.resources import files
from typing import Any

from leveret.cluster.errors import DatabaseAway
from leveret.cluster.primary import FAILURES, Connection, Primary
from leveret.storage.batches import FORMAT_VERSION
from leveret.storage.errors import NewerFormat

type Job[T] = Callable[[Connection], Awaitable[T]]

SECONDS_TO_ANSWER = 30  # a lapsing lease ends the wait sooner
_SECONDS_IDLE = 60  # after which a firewall may have forgotten a connection

# What connections are for. Each use has its own, so that no load keeps the lease waiting.
COMMITS, FETCHES, UPKEEP = "commits", "fetches", "upkeep"
_MOST_CONNECTIONS = {COMMITS: 8, FETCHES: 2, UPKEEP: 2}


class Database:
    """Every call either is sure that its work is committed, or raises."""

    def __init__(self, url: str, provider_replicates: bool) -> None:
        self._primary = Primary(url, provider_replicates)
        self._application = "leveret"
        self._fresh_starts = 0
        self._turns = {use: asyncio.Semaphore(most) for use, most in _MOST_CONNECTIONS.items()}
        self._idle: dict[str, dict[Connection, float]] = {use: {} for use in _MOST_CONNECTIONS}
        self._busy: set[Connection] = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="leveret-database")
        self._thread.start()

    def submit[T](
        self, job: Job[T], seconds: float = SECONDS_TO_ANSWER, use: str = COMMITS
    ) -> concurrent.futures.Future[T]:
        return asyncio.run_coroutine_threadsafe(self._run_in_turn(job, seconds, use), self._loop)

    async def run[T](
        self, job: Job[T], seconds: float = SECONDS_TO_ANSWER, use: str = COMMITS
    ) -> T:
        return await asyncio.wrap_future(self.submit(job, seconds, use))

    async def value(
        self, query: str, *values: object, seconds: float = SECONDS_TO_ANSWER, use: str = COMMITS
    ) -> Any:
        return await self.run(lambda connection: connection.fetchval(query, *values), seconds, use)

    def value_blocking(self, query: str, *values: object) -> Any:
        return self.submit(lambda connection: connection.fetchval(query, *values)).result()

    def start_afresh(self, member_id: str = "") -> None:
        """Fails every call that is under way, and looks for the primary anew."""
        self._loop.call_soon_threadsafe(self._disconnect, f"leveret {member_id}".strip())

    def _disconnect(self, application: str) -> None:
        self._application = application
        self._fresh_starts += 1
        self._primary.forget()
        for connection in self._busy:
            connection.terminate()
        for idle in self._idle.values():
            while idle:
                idle.popitem()[0].terminate()

    async def _run_in_turn[T](self, job: Job[T], seconds: float, use: str) -> T:
        fresh_starts, idle = self._fresh_starts, self._idle[use]
        async with self._turns[use]:
            if fresh_starts == self._fresh_starts:
                connection = _take_usable(idle) or await self._primary.connect(self._application)
                if fresh_starts == self._fresh_starts:
                    result = await self._run(connection, job, seconds)
                    idle[connection] = time.monotonic()
                    return result
                connection.terminate()
        raise DatabaseAway("this node has lost touch with the cluster's database")

    async def _run[T](self, connection: Connection, job: Job[T], seconds: float) -> T:
        warnings: list[object] = []

        def note(_: object, message: object) -> None:
            warnings.append(message)

        # Never a cancel request: a commit that is cancelled while it awaits a standby succeeds.
        timer = self._loop.call_later(seconds, connection.terminate)
        self._busy.add(connection)
        try:
            connection.add_log_listener(note)
            result = await job(connection)
            if warnings:
                raise DatabaseAway(f"PostgreSQL warned: {warnings[0]}")
        except BaseException as error:
            connection.terminate()
            if isinstance(error, FAILURES):
                raise DatabaseAway(f"PostgreSQL failed: {str(error) or 'no answer'}") from None
            raise
        finally:
            timer.cancel()
            self._busy.discard(connection)
        connection.remove_log_listener(note)
        return result

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._finish(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _finish(self) -> None:
        self._disconnect(self._application)
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)


def _take_usable(idle: dict[Connection, float]) -> Connection | None:
    while idle:
        connection, since = idle.popitem()
        if not connection.is_closed() and time.monotonic() < since + _SECONDS_IDLE:
            return connection
        connection.terminate()
    return None


async def set_up(connection: Connection) -> bytes:
    """Creates the schema unless it is there. Returns the cluster's secret."""
    async with connection.transaction():
        await connection.execute("SELECT pg_advisory_xact_lock(hashtext('leveret'))")
        is_there = "SELECT 1 FROM pg_tables WHERE (schemaname, tablename) = ('leveret', 'cluster')"
        if not await connection.fetchval(is_there):
            await connection.execute(files("leveret.cluster").joinpath("schema.sql").read_text())
            first = "INSERT INTO leveret.cluster (format, secret) VALUES ($1, $2)"
            await connection.execute(first, FORMAT_VERSION, os.urandom(32))
        [(version, secret)] = await connection.fetch("SELECT format, secret FROM leveret.cluster")
    if version > FORMAT_VERSION:
        raise NewerFormat("the cluster's database", version, FORMAT_VERSION)
    return bytes(secret)
