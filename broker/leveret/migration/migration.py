"""The whole job: definitions, then each queue in turn, then a count of what is still there."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic
from typing import Any

from pamqp.commands import Queue

from leveret.client.connection import Connection
from leveret.client.errors import ChannelClosed, ClientError
from leveret.migration.definitions import Definitions
from leveret.migration.report import QueueReport, Report
from leveret.migration.room import STATISTICS_SECONDS
from leveret.migration.side import Side, look_at
from leveret.migration.transfer import Context, Transfer
from leveret.wire.errors import NotFound, ResourceLocked

Details = dict[str, Any]  # a queue or exchange, as the HTTP API lists it
Visit = Callable[[Transfer, Details, Connection], Awaitable[None]]

_FOLLOW_SECONDS = 1
_DEFINITIONS_SECONDS = 5  # an export costs the source more than a list of queues


class Migration:
    """Setting `stop` ends it as soon as no message is on its way."""

    def __init__(self, source: Side, target: Side, report: Report, stop: asyncio.Event) -> None:
        if target.url.vhost is not None and source.url.vhost is None:
            raise ClientError("--to names a vhost, so --from must name the one to move there")
        self._report = report
        self._definitions = Definitions(source, target, report)
        self._context = Context(source, target, self._definitions, report, stop)
        self._transfers: dict[tuple[str, str], Transfer] = {}
        self._distinct: set[str] = set()  # vhosts that are known not to be their own target
        self._lags = False  # the source's HTTP API shows old figures

    def activity(self) -> str:
        connection = self._context.publishing_on
        if connection is not None and connection.blocked and connection.failure is None:
            return f"Waiting, as the target blocks publishers ({connection.blocked})"
        return self._report.activity

    async def run(self, dry_run: bool, follow: bool) -> None:
        context = self._context
        context.impersonates = "impersonator" in (await context.target.get("whoami"))["tags"]
        await self._definitions.copy(dry_run)
        queues = await self._list("queues")
        await self._visit(queues, self._count)
        if not dry_run:
            await self._visit(queues, self._move)
            if follow:
                await self._follow()
            # Without a binding that was made meanwhile, the target would drop what it routed.
            await self._definitions.copy(dry_run)
        self._report.activity = "Counting what is left"
        await self._name_delayed()  # first, or one could fall due between the two counts
        queues = await self._settled_queues()
        await self._visit(queues, self._name_holders if dry_run else self._name_leftovers)

    async def _follow(self) -> None:
        copied_at = monotonic()
        while True:
            self._report.activity = "Following; Ctrl-C ends it"
            with suppress(TimeoutError):
                await asyncio.wait_for(self._context.stop.wait(), _FOLLOW_SECONDS)
                return
            queues = await self._list("queues")
            movable = {_key(queue) for queue in queues if not queue["exclusive"]}
            if movable - self._transfers.keys() or monotonic() - copied_at > _DEFINITIONS_SECONDS:
                await self._definitions.copy(dry_run=False)
                copied_at = monotonic()
            await self._visit(queues, self._move)

    async def _list(self, kind: str) -> list[Details]:
        source = self._context.source
        return sorted(await source.get(kind, *filter(None, [source.url.vhost])), key=_key)

    async def _name_delayed(self) -> None:
        advice = "cannot be read until they are due, so --follow or run again then"
        for exchange in await self._list("exchanges"):
            if exchange["type"] == "x-delayed-message":
                subject = "exchange '{1}' in vhost '{0}'".format(*_key(exchange))
                if (count := exchange.get("messages_delayed")) is None:
                    self._report.note(f"{subject}: any delayed messages {advice}")
                elif count:
                    self._report.problem(
                        f"{count:,} delayed messages of {subject}", f"they {advice}"
                    )

    async def _settled_queues(self) -> list[Details]:
        """Gives RabbitMQ's figures time to forget the messages that this run, or the last, held."""
        deadline = monotonic() + STATISTICS_SECONDS
        while True:
            queues = await self._list("queues")
            doubtful = any(
                queue.get("messages_unacknowledged") and not queue["exclusive"] for queue in queues
            )
            if not (doubtful and self._lags) or monotonic() > deadline:
                return queues
            await asyncio.sleep(0.25)

    async def _visit(self, queues: list[Details], visit: Visit) -> None:
        by_vhost: dict[str, list[Details]] = {}
        for queue in queues:
            if queue["exclusive"]:
                row = QueueReport(*_key(queue), queue["type"])
                self._report.note(f"{row.describe()} is exclusive, and stays with its connection")
            else:
                by_vhost.setdefault(queue["vhost"], []).append(queue)
        for vhost, its_queues in by_vhost.items():
            subject = f"messages in vhost '{vhost}'"
            try:
                async with self._context.source.connect(vhost) as control:
                    self._lags = control.figures_lag
                    if visit == self._move:
                        self._report.solved(subject)
                        await self._check_distinct(vhost, control)
                    for queue in its_queues:
                        await self._visit_queue(queue, visit, control)
            except ClientError as error:
                self._report.problem(subject, str(error))

    async def _visit_queue(self, queue: Details, visit: Visit, control: Connection) -> None:
        key = _key(queue)
        try:
            ready, queue["consumers"] = await look_at(control, queue["name"])
        except ChannelClosed as refusal:
            if refusal.code != NotFound.code:  # or else it has been deleted since it was listed
                self._report.problem(QueueReport(*key, queue["type"]).describe(), str(refusal))
            return
        if key not in self._transfers:
            self._report.queues[key] = QueueReport(*key, queue["type"], found=ready)
            self._transfers[key] = Transfer(self._context, self._report.queues[key])
        self._transfers[key].row.left = ready
        await visit(self._transfers[key], queue, control)

    async def _check_distinct(self, vhost: str, control: Connection) -> None:
        """Two addresses may lead to one broker, where messages would go round in a circle."""
        if vhost in self._distinct:
            return
        probe = await control.call(Queue.Declare, exclusive=True)
        async with self._context.target.connect(self._definitions.renamed(vhost)) as target:
            try:
                await look_at(target, probe.queue)
            except ChannelClosed as refusal:
                if refusal.code == ResourceLocked.code:
                    raise ClientError("the source and the target are the same vhost") from None
        await control.call(Queue.Delete, queue=probe.queue)
        self._distinct.add(vhost)

    async def _count(self, transfer: Transfer, queue: Details, control: Connection) -> None:
        """Visiting a queue is what counts its messages."""

    async def _move(self, transfer: Transfer, queue: Details, control: Connection) -> None:
        row = transfer.row
        if transfer.abandoned or self._context.stop.is_set():
            return
        row.problem = ""
        if row.left or row.type == "stream":  # RabbitMQ counts a stream's messages only late
            self._report.activity = f"Moving {row.describe()}"
            try:
                await transfer.run(queue, control)
            except ClientError as error:
                row.problem = str(error)

    async def _name_holders(self, transfer: Transfer, queue: Details, control: Connection) -> None:
        row, unacked = transfer.row, queue.get("messages_unacknowledged", 0)
        if row.type == "stream" or row.problem:
            return
        details = await self._context.source.find("queues", *_key(queue)) or {}
        if unacked:
            row.problem = f"{unacked:,} unacknowledged messages are held by the source's consumers"
        elif waiting := details.get("messages_waiting"):
            row.problem = f"{waiting:,} messages are waiting on the source to be retried"
        elif queue["consumers"]:
            self._report.note(f"{row.describe()} still has consumers on the source")

    async def _name_leftovers(
        self, transfer: Transfer, queue: Details, control: Connection
    ) -> None:
        row = transfer.row
        await self._name_holders(transfer, queue, control)
        if row.problem:
            return
        if row.type != "stream" and row.left:
            row.problem = f"{row.left:,} messages are still on the source: run again, or --follow"
        elif row.type == "stream" and not transfer.caught_up:
            row.problem = "its copy is not finished: run again"


def _key(queue: Details) -> tuple[str, str]:
    return queue["vhost"], queue["name"]
