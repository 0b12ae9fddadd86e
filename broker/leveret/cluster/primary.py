"""Finds the primary among a URL's hosts, and checks that it keeps what it commits."""

import asyncio
import contextlib
import logging
import re
from typing import TYPE_CHECKING, NamedTuple

import asyncpg

from leveret.cluster.errors import DatabaseAway, UnsafeDatabase
from leveret.storage.errors import StorageError

if TYPE_CHECKING:
    Connection = asyncpg.Connection[asyncpg.Record]
else:
    Connection = asyncpg.Connection

logger = logging.getLogger(__name__)

FAILURES = (
    OSError,
    ValueError,
    OverflowError,  # a port above 65535
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,  # as when the server has just ended an idle connection
)
_HOST = r"(?:\[[\w:.%]+\]|[\w.%-]*)(?::[0-9]+)?"
_URL = re.compile(
    rf"(?P<login>postgres(?:ql)?://(?:[^/?#@\[\]]*@)?)(?P<hosts>{_HOST}(?:,{_HOST})*)"
    r"(?P<rest>(?:/[^?#@]*)?(?:\?(?:[\w.]+=[^&#]*(?:&(?=.)|$))*)?)",
    re.ASCII,
)
_SECONDS_TO_CONNECT = 2
_SECONDS_FOR_RIVALS = 0.1  # for which other hosts are awaited once a primary has answered
_SESSION = {
    "client_min_messages": "warning",  # a warning is the only sign of an unreplicated commit
    "default_transaction_isolation": "read committed",
    "statement_timeout": "0",
    "lock_timeout": "0",
    "idle_in_transaction_session_timeout": "10s",
}
_HEALTH = """
    SELECT CASE WHEN NOT pg_is_in_recovery()
            THEN left(pg_walfile_name(pg_current_wal_lsn()), 8) END,
        current_setting('fsync'),
        -- Once set for the session, it no longer follows the server's configuration.
        set_config('synchronous_commit', current_setting('synchronous_commit'), false),
        current_setting('synchronous_standby_names') <> '',
        ARRAY(SELECT sync_state FROM pg_stat_replication WHERE state IS DISTINCT FROM 'backup'
              AND pid NOT IN (SELECT active_pid FROM pg_replication_slots
                              WHERE slot_type = 'logical' AND active))
"""


class Health(NamedTuple):
    timeline: str | None  # None on a standby. Each promotion raises it
    fsync: str
    synchronous_commit: str
    waits_for_standbys: bool
    standbys: list[str | None]  # the state of each, if the role may see it


class Primary:
    def __init__(self, url: str, provider_replicates: bool) -> None:
        self._urls = _one_for_each_host(url)
        self._provider_replicates = provider_replicates
        self._url: str | None = None
        self._timeline = ""
        self._report = ""

    async def connect(self, application: str) -> Connection:
        """To the host that was the primary last, until `forget` is called."""
        urls = [self._url] if self._url else self._urls
        probes = {asyncio.create_task(_probe(url, application)): url for url in urls}
        try:
            best = await self._choose(list(probes))
            connection, health = best.result()
            self._check(health, probes[best])
            self._url, self._timeline = probes.pop(best), health.timeline or ""
            return connection
        finally:
            for probe in probes:
                probe.add_done_callback(_hang_up)
                probe.cancel()

    def forget(self) -> None:
        self._url = None

    async def _choose(
        self, probes: list[asyncio.Task[tuple[Connection, Health]]]
    ) -> asyncio.Task[tuple[Connection, Health]]:
        def primaries() -> list[asyncio.Task[tuple[Connection, Health]]]:
            answered = [probe for probe in probes if probe.done() and not probe.exception()]
            return [probe for probe in answered if timeline_of(probe) >= (self._timeline or "0")]

        def timeline_of(probe: asyncio.Task[tuple[Connection, Health]]) -> str:
            return probe.result()[1].timeline or ""

        pending = set(probes)
        while pending and not primaries():
            _, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
        if pending:
            await asyncio.wait(pending, timeout=_SECONDS_FOR_RIVALS)
        if not primaries():
            self.forget()
            reasons = [probe.exception() or "a host is not the latest primary" for probe in probes]
            raise DatabaseAway(f"cannot reach PostgreSQL: {'; '.join(map(str, reasons))}")
        return max(primaries(), key=timeline_of)

    def _check(self, health: Health, url: str) -> None:
        server = f"PostgreSQL at {_host_of(url)}"
        if health.fsync != "on":
            raise UnsafeDatabase(f"{server} has fsync off, so a power cut could lose commits")
        if health.synchronous_commit not in ("on", "remote_apply"):
            raise UnsafeDatabase(
                f"{server} has synchronous_commit = {health.synchronous_commit}, so a crash or "
                "a failover could lose commits. Set it to on"
            )
        only_asynchronous = health.standbys and not health.waits_for_standbys
        if only_asynchronous and not self._provider_replicates:
            raise UnsafeDatabase(
                f"{server} has only asynchronous standbys, so a failover could lose commits. Set "
                "synchronous_standby_names; or, if its provider replicates its disk, "
                "--cluster-provider-replicates"
            )
        if health.waits_for_standbys:
            report = f"{server} commits to a synchronous standby"
        elif self._provider_replicates:
            report = f"{server} is left to its provider to replicate"
        else:
            report = f"{server} has no standby: its disk holds the only copy"
        if report != self._report:
            self._report = report
            logger.info("%s", report)


async def _probe(url: str, application: str) -> tuple[Connection, Health]:
    settings = _SESSION | {"application_name": application}
    with contextlib.ExitStack() as unless_healthy:
        try:
            async with asyncio.timeout(_SECONDS_TO_CONNECT):
                connection = await asyncpg.connect(url, server_settings=settings)
                unless_healthy.callback(connection.terminate)
                health = Health(*(await connection.fetch(_HEALTH))[0])
        except FAILURES as error:
            raise DatabaseAway(f"{_host_of(url)}: {str(error) or 'no answer'}") from None
        unless_healthy.pop_all()
        return connection, health


def _hang_up(probe: asyncio.Task[tuple[Connection, Health]]) -> None:
    if not probe.cancelled() and not probe.exception():
        probe.result()[0].terminate()


def _one_for_each_host(url: str) -> list[str]:
    """Refuses a URL in which part of a password could be taken for a host, and so be logged."""
    found = _URL.fullmatch(url.strip())
    if found is None:
        raise StorageError(
            "the cluster's URL is not of the form postgresql://user:password@host:port/database. "
            "In a password, write @ / ? # [ ] & % as %40 %2F %3F %23 %5B %5D %26 %25"
        )
    return [found["login"] + host + found["rest"] for host in found["hosts"].split(",")]


def _host_of(url: str) -> str:
    found = _URL.fullmatch(url)
    return (found and found["hosts"]) or "its default address"
