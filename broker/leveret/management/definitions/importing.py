"""Imports a document whole or not at all.

Its topology goes into the catalog, as a pending record, in the same transaction as its users and
policies. The record stays until every vhost has synced its part, and a start finishes any it finds.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Iterator
from functools import partial
from itertools import chain

import msgspec

from leveret.management.definitions import document
from leveret.management.definitions.document import Document
from leveret.management.definitions.planning import Declaration, Plan
from leveret.management.forms import from_json, table_of
from leveret.management.node import Node
from leveret.management.operator import ADMINISTRATOR, Operator
from leveret.management.pacing import paced_clear, paced_list
from leveret.management.topology import await_way_for
from leveret.management.vhost_config import PENDING_IMPORT, VHOST
from leveret.scheduling import NEXT_TURN, Task
from leveret.storage.catalog import Change, Key
from leveret.storage.errors import StorageError
from leveret.vhost.vhost import VirtualHost
from leveret.wire.errors import AmqpError, ChannelError, InternalError, ResourceError

logger = logging.getLogger(__name__)

_DECLARATION_WORK = 128
_LINES_PER_PART = 2000
_SECONDS_BETWEEN_TRIES = 0.5
_KINDS: dict[str, type[Declaration]] = {
    "e": document.Exchange,
    "q": document.Queue,
    "b": document.Binding,
}
_LETTERS = {kind: letter for letter, kind in _KINDS.items()}


async def import_document(
    operator: Operator, given: Document, vhost: str | None = None, home: str = "/"
) -> list[str]:
    """Uses the document up. Returns a warning for each thing that differs here.

    If a vhost is given, everything goes into it.
    """
    operator.require(ADMINISTRATOR)
    if vhost is not None:
        operator.require_vhost(vhost)
    plan = Plan(operator, vhost or home, only_home=vhost is not None)
    await plan.add(given)
    for section in given:
        await paced_clear(section)
    return await asyncio.shield(_carry_out(operator.node, plan))


async def _carry_out(node: Node, plan: Plan) -> list[str]:
    records = [(vhost, str(time.time_ns())) for vhost in plan.declarations]
    pending: list[Change] = []
    for key in records:
        pending += await paced_list(_parts_of(key, plan.declarations[key[0]]))
        await paced_clear(plan.declarations[key[0]])
    await node.change(lambda: chain(plan.catalog_changes(), pending))
    for key in records:
        if node.peers is not None:
            await node.peers.import_finished(key)
            continue
        try:
            plan.warnings += await finish_import(node, key)
        except (InternalError, ResourceError) as error:
            asyncio.create_task(_keep_trying(node, list(records)))  # noqa: RUF006 - its timer holds it
            raise InternalError(f"{error}. The import will be finished when it can be") from None
    for warning in plan.warnings:
        logger.warning("Importing definitions: %s", warning)
    return plan.warnings


async def _keep_trying(node: Node, keys: list[Key]) -> None:
    while node.recovered and (keys := [key for key in keys if key in node.entries[PENDING_IMPORT]]):
        for key in keys:
            with contextlib.suppress(AmqpError, StorageError):
                await _finish_late(node, key)
        await asyncio.sleep(_SECONDS_BETWEEN_TRIES)


async def _finish_late(node: Node, key: Key) -> None:
    for warning in await finish_import(node, key):
        logger.warning("Finishing an import: %s", warning)


async def finish_imports(node: Node) -> None:
    for key in sorted({key[:2] for key in node.entries[PENDING_IMPORT]}):
        try:
            await _finish_late(node, key)
        except AmqpError as error:
            logger.error("Cannot finish an import yet: %s", error)


def _parts_of(key: Key, declarations: list[Declaration]) -> Iterator[Change]:
    """A long record goes on under longer keys, since each entry is encoded in one go."""
    for start in range(0, len(declarations), _LINES_PER_PART):
        lines = "\n".join(map(_line_of, declarations[start : start + _LINES_PER_PART]))
        yield Change(PENDING_IMPORT, (*key, f"{start:09}") if start else key, {"lines": lines})


def _line_of(declaration: Declaration) -> str:
    return _LETTERS[type(declaration)] + msgspec.json.encode(declaration).decode()


async def finish_import(node: Node, key: Key) -> list[str]:
    """All the parts of the record that the key belongs to, if any is left."""
    problems: list[str] = []
    pending = node.entries.matching(PENDING_IMPORT, *key[:2])
    parts = [pending[each]["lines"] for each in sorted(pending)]
    if not parts:
        return problems
    if key[:1] in node.entries[VHOST]:
        vhost = node.vhosts.running(key[0])
        lines = (line for part in parts for line in part.split("\n"))
        await node.vhosts.run(vhost, partial(_declare_all, vhost, lines, problems))
    await node.change(lambda: node.entries.removals([PENDING_IMPORT], *key[:2]))
    return problems


def _declare_all(
    vhost: VirtualHost, lines: Iterator[str], problems: list[str], task: Task
) -> Iterator[bool]:
    for line in lines:
        try:
            item = from_json(line[1:], _KINDS[line[0]])
            if isinstance(item, document.Queue):
                yield from await_way_for(vhost, item.name, task)
            _declare(vhost, item)
        except ChannelError as error:
            problems.append(f"a client changed the vhost in the meantime: {error}")
        if not vhost.store.scheduler.spend(_DECLARATION_WORK):
            yield NEXT_TURN


def _declare(vhost: VirtualHost, item: Declaration) -> None:
    if isinstance(item, document.Exchange):
        vhost.declare_exchange(item.spec(item.name))
    elif isinstance(item, document.Queue):
        vhost.declare_queue(item.name, item.durable, item.auto_delete, item.table(), None)
    else:
        name, to_exchange = item.destination, item.destination_type == "exchange"
        destination = vhost.exchange(name) if to_exchange else vhost.queue(name, set())
        vhost.bind(item.source, destination, item.routing_key, table_of(item.arguments))
