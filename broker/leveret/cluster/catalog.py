"""The catalog in PostgreSQL. A change names the version that it was planned on."""

import json
import os
from collections.abc import Iterable
from functools import partial
from typing import Any

from leveret.cluster.database import Database
from leveret.cluster.primary import Connection
from leveret.management.entries import Entries
from leveret.storage.catalog import VHOST, Change, Key
from leveret.storage.contents import first_batch

_NEWS = """
    SELECT catalog_version, (SELECT count(*) FROM leveret.entries), ARRAY(
        SELECT ARRAY[kind, key, value] FROM leveret.entries WHERE version > $1
    ) FROM leveret.cluster
"""
_CHANGE = """
    SELECT CASE WHEN leveret.change_catalog($1, $2, $3, $4)
        THEN CASE WHEN $5::text[] IS NULL THEN true ELSE leveret.list_journals($5) END
    END
"""


class SharedCatalog:
    """`entries` is the caller's copy. It must take in what each method returns or is given."""

    def __init__(self, database: Database, entries: Entries) -> None:
        self.version = 0
        self._database = database
        self._entries = entries

    async def news(self, whole: bool = False) -> list[Change]:
        """To compare the `whole` is for when a failover may have undone a version."""
        version, count, found = await self._database.run(
            partial(_read, 0 if whole else self.version)
        )
        added = sum(key not in self._entries[kind] for kind, key in found)
        if self._entries.count() + added != count or version < self.version:
            version, _, found = await self._database.run(partial(_read, 0))
            found |= dict.fromkeys(self._entries.all_keys() - found.keys())
        self.version = version
        changes = [Change(kind, key, value) for (kind, key), value in found.items()]
        return [c for c in changes if self._entries[c.kind].get(c.key) != c.value]

    async def apply(self, changes: Iterable[Change]) -> bool:
        """False if there is news, and so nothing was changed. A journal goes with its vhost."""
        latest = {(kind, key): value for kind, key, value in changes}
        vhosts = {key: value for (kind, key), value in latest.items() if kind == VHOST}
        remaining = {**self._entries[VHOST], **vhosts}.values()
        stored = await self._database.value(
            _CHANGE,
            self.version,
            [kind for kind, _ in latest],
            [json.dumps(key) for _, key in latest],
            [None if value is None else json.dumps(value) for value in latest.values()],
            [entry["journal"] for entry in remaining if entry] if vhosts else None,
        )
        self.version += bool(stored)
        return bool(stored)

    async def sweep(self) -> None:
        """Frees the space of journals that no vhost has any more."""
        while await self._database.value("SELECT leveret.sweep()"):
            pass

    async def create_journal(self) -> str:
        log_id = os.urandom(8)
        put = "SELECT leveret.put_segment($1, 0, $2)"
        await self._database.value(put, log_id.hex(), first_batch(log_id))
        return log_id.hex()


async def _read(
    since: int, connection: Connection
) -> tuple[int, int, dict[tuple[str, Key], dict[str, Any] | None]]:
    [(version, count, rows)] = await connection.fetch(_NEWS, since)
    return version, count, {(kind, tuple(json.loads(key))): json.loads(v) for kind, key, v in rows}
