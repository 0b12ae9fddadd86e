"""Moves the messages of one queue, or copies those of a stream."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from leveret.client.connection import Connection
from leveret.client.errors import ClientError
from leveret.client.mailbox import Delivery
from leveret.migration.definitions import Definitions
from leveret.migration.forwarder import Forwarder
from leveret.migration.readers import STREAM_OFFSET, Batches, Reader, number_in
from leveret.migration.report import QueueReport, Report
from leveret.migration.room import FIGURES_PATIENCE, Room, check_lifetime, seconds_unused
from leveret.migration.side import Side, look_at
from leveret.wire.properties import Properties

SOURCE_OFFSET = "x-source-offset"


@dataclass
class Context:
    source: Side
    target: Side
    definitions: Definitions
    report: Report
    stop: asyncio.Event
    impersonates: bool = False  # the target's user may publish with any user_id
    publishing_on: Connection | None = None
    started_at: float = field(default_factory=monotonic)


class Transfer:
    def __init__(self, context: Context, row: QueueReport) -> None:
        self.row = row
        # After a failure with messages in hand. Each try would count against their delivery limit.
        self.abandoned = False
        self.caught_up = False  # of a stream: the latest copy reached its end
        self._context = context
        self._next_offset: int | None = None

    async def run(self, details: dict[str, Any], control: Connection) -> None:
        """`details` are from the source's HTTP API, and `control` is a connection to its vhost."""
        context, row = self._context, self.row
        async with context.target.connect(context.definitions.renamed(row.vhost)) as target:
            context.publishing_on = target
            await look_at(target, row.name)  # nothing is taken unless it has somewhere to go
            forwarder = Forwarder(target, row.name, context.impersonates, context.report)
            await forwarder.start()
            if row.type == "stream":
                await self._copy_stream(control, target, forwarder)
            else:
                await self._move(details, control, target, forwarder)

    async def _move(
        self, details: dict[str, Any], control: Connection, target: Connection, forwarder: Forwarder
    ) -> None:
        context, row = self._context, self.row
        single = (details.get("arguments") or {}).get("x-single-active-consumer")
        if single and (await look_at(control, row.name))[1]:
            raise ClientError("its messages go to its single active consumer")
        room = Room(context.target, target, row.name)
        check_lifetime(details, there := await room.measure(context.definitions.on_target))
        await room.check_dead_letters(context.source, details, there)
        if (seconds := seconds_unused(there)) < math.inf:
            context.report.note(
                f"{row.describe()} is deleted from the target, with its messages, "
                f"unless a client uses it within {seconds:,g} s"
            )
        # Before any is taken, since giving one back counts against its delivery limit.
        await room.check(
            row.left, await self._bytes_ready(control.figures_lag) if room.limits_bytes() else 0
        )
        async with self._reader(context.source, control) as reader:
            batches = reader.get(row.left) if details["auto_delete"] else reader.consume(row.left)
            await self._pass_on(batches, reader, forwarder, room)

    async def _bytes_ready(self, lags: bool) -> int:
        """0 if the source's figures never catch up. Each batch is checked in any case."""
        context, row = self._context, self.row
        while True:
            figures = await context.source.get("queues", row.vhost, row.name)
            size: int = figures.get("message_bytes_ready", 0)
            if not lags or (size and figures.get("messages_ready") == row.left):
                return size
            if monotonic() > context.started_at + FIGURES_PATIENCE or context.stop.is_set():
                return 0
            await asyncio.sleep(0.25)

    async def _copy_stream(
        self, control: Connection, target: Connection, forwarder: Forwarder
    ) -> None:
        source = self._context.source
        async with self._reader(source, control) as reader:
            end = await reader.stream_end(patiently=not self.caught_up)
        if end is None:
            self.caught_up = True
            return
        if self._next_offset is None:
            self._next_offset = await self._first_uncopied(target)
        async with self._reader(source, control) as reader:
            await self._pass_on(reader.replay(self._next_offset, end), reader, forwarder, None)
        self.caught_up = self._next_offset > end

    async def _first_uncopied(self, target: Connection) -> int:
        """Each copy carries its offset on the source, so a second run repeats nothing."""
        async with self._reader(self._context.target, target) as reader:
            end = await reader.stream_end(patiently=True)
        if end is None:
            return 0
        latest = -1
        async with self._reader(self._context.target, target) as reader:
            async for batch in reader.replay(0, end):
                marks = (number_in(delivery, SOURCE_OFFSET) for delivery in batch)
                latest = max([latest, *(mark for mark in marks if mark is not None)])
                reader.ack(batch)
        if latest < 0 and not self._context.stop.is_set():
            self.abandoned = True
            raise ClientError("the stream on the target has other messages, so it is not copied")
        return latest + 1

    async def _pass_on(
        self, batches: Batches, reader: Reader, forwarder: Forwarder, room: Room | None
    ) -> None:
        async with aclosing(batches):
            async for batch in batches:
                self.abandoned = True
                if room is None:
                    batch = [_marked(delivery) for delivery in batch]
                else:
                    await room.claim(batch)
                taken = await forwarder.forward(batch)
                reader.ack(taken)
                self.row.moved += len(taken)
                if len(taken) < len(batch):
                    raise ClientError("the target refused a message: the queue there may be full")
                if room is None:
                    self._next_offset = (number_in(batch[-1], SOURCE_OFFSET) or 0) + 1
                self.abandoned = False

    @asynccontextmanager
    async def _reader(self, side: Side, control: Connection) -> AsyncIterator[Reader]:
        async def count() -> int:
            return (await look_at(control, self.row.name))[0]

        async with side.connect(control.url.vhost or "/") as connection:
            yield Reader(connection, self.row.name, count, self._context.stop)


def _marked(delivery: Delivery) -> Delivery:
    properties = Properties(delivery.properties)
    headers = properties.headers()
    headers[SOURCE_OFFSET] = headers.pop(STREAM_OFFSET)
    return delivery._replace(properties=properties.with_headers(headers).raw)
