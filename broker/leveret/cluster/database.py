"""Connections to PostgreSQL, on a thread of their own, for the event loop and its workers."""

import asyncio
import concurrent.futures
import os
import threading
from collections.abc import Awaitable, Callable
from importlib.resources import files
from typing import Any, TypeVar

from leveret.cluster.errors import DatabaseAway
from leveret.cluster.primary import FAILURES, Connection, Primary
from leveret.storage.batches import FORMAT_VERSION
from leveret.storage.errors import NewerFormat

T = TypeVar("T")
Job = Callable[[Connection], Awaitable[T]]

SECONDS_TO_ANSWER = 30  # a lapsing lease ends the wait sooner
_MOST_IDLE = 4


class Database:
    """Every call either is sure that its work is committed, or raises."""

    def __init__(self, url: str, provider_replicates: bool) -> None:
        self._primary = Primary(url, provider_replicates)
        self._application = "leveret"
        self._idle: list[Connection] = []
        self._busy: set[Connection] = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="leveret-database")
        self._thread.start()

    def submit(
        self, job: Job[T], seconds: float = SECONDS_TO_ANSWER
    ) -> concurrent.futures.Future[T]:
        return asyncio.run_coroutine_threadsafe(self._run(job, seconds), self._loop)

    async def run(self, job: Job[T], seconds: float = SECONDS_TO_ANSWER) -> T:
        return await asyncio.wrap_future(self.submit(job, seconds))

    async def value(self, query: str, *values: object, seconds: float = SECONDS_TO_ANSWER) -> Any:
        return await self.run(lambda connection: connection.fetchval(query, *values), seconds)

    def value_blocking(self, query: str, *values: object) -> Any:
        return self.submit(lambda connection: connection.fetchval(query, *values)).result()

    def start_afresh(self, member_id: str = "") -> None:
        """Fails every call that is under way, and looks for the primary anew."""
        self._loop.call_soon_threadsafe(self._disconnect, f"leveret {member_id}".strip())

    def _disconnect(self, application: str) -> None:
        self._application = application
        self._primary.forget()
        for connection in [*self._idle, *self._busy]:
            connection.terminate()
        self._idle.clear()

    async def _run(self, job: Job[T], seconds: float) -> T:
        connection = await self._connection()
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
        self._idle.append(connection)
        if len(self._idle) > _MOST_IDLE:
            self._idle.pop(0).terminate()
        return result

    async def _connection(self) -> Connection:
        while self._idle:
            if not (connection := self._idle.pop()).is_closed():
                return connection
        return await self._primary.connect(self._application)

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


async def set_up(connection: Connection) -> bytes:
    """Creates the schema unless it is there. Returns the cluster's secret."""
    async with connection.transaction():
        await connection.execute("SELECT pg_advisory_xact_lock(hashtext('leveret'))")
        if not await connection.fetchval("SELECT 1 FROM pg_namespace WHERE nspname = 'leveret'"):
            await connection.execute(files("leveret.cluster").joinpath("schema.sql").read_text())
            first = "INSERT INTO leveret.cluster (format, secret) VALUES ($1, $2)"
            await connection.execute(first, FORMAT_VERSION, os.urandom(32))
        [(version, secret)] = await connection.fetch("SELECT format, secret FROM leveret.cluster")
    if version > FORMAT_VERSION:
        raise NewerFormat("the cluster's database", version, FORMAT_VERSION)
    return bytes(secret)
