"""The ways to read a queue. Each yields batches, which the caller acknowledges."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from time import monotonic

from pamqp.commands import Basic

from leveret.client.connection import REPLY_SECONDS, Connection
from leveret.client.errors import ClientError
from leveret.client.mailbox import MOST_BYTES, Delivery, Mailbox
from leveret.wire import tables
from leveret.wire.properties import Properties

Batches = AsyncGenerator[list[Delivery]]

PREFETCH = 500  # also the most messages that a killed run can leave on both brokers
STREAM_OFFSET = "x-stream-offset"
_TAG = "leveret-migrate"
_QUIET_SECONDS = 0.5
_UNCOUNTED_SECONDS = 5  # of silence, after which a stream that may not be counted yet is empty
_STALL_SECONDS = 20


class Reader:
    """`count` gives the queue's ready messages, by another connection."""

    def __init__(
        self,
        connection: Connection,
        queue: str,
        count: Callable[[], Awaitable[int]],
        stop: asyncio.Event,
    ) -> None:
        self._connection = connection
        self._mailbox = Mailbox(connection)
        self._queue = queue
        self._count = count
        self._stop = stop
        self._acked_through = 0

    def ack(self, deliveries: list[Delivery]) -> None:
        """In one frame if it can: RabbitMQ holds a flood of acks back, and a close drops them."""
        outbox = self._connection.outbox
        if deliveries and deliveries[-1].tag == self._acked_through + len(deliveries):
            self._acked_through = deliveries[-1].tag
            outbox.ack(self._acked_through, True)
        else:
            for delivery in deliveries:
                outbox.ack(delivery.tag, False)
        outbox.flush()

    async def consume(self, wanted: int) -> Batches:
        """Ends with nothing in hand: giving a message back counts against its delivery limit."""
        await self._subscribe({})
        heard_at = monotonic()
        while wanted > 0 and not self._stop.is_set():
            if batch := await self._mailbox.take(_QUIET_SECONDS):
                wanted -= len(batch)
                yield batch
                heard_at = monotonic()
            elif not await self._count():
                break
            elif monotonic() - heard_at > _STALL_SECONDS:
                raise ClientError("the source does not deliver its messages")
        # The reply may be behind more messages than the mailbox holds.
        cancelled = asyncio.create_task(self._connection.call(Basic.Cancel, consumer_tag=_TAG))
        try:
            while True:
                last_round = cancelled.done()
                if batch := await self._mailbox.take(0.005):
                    yield batch
                if last_round:
                    break
            await cancelled
        finally:
            cancelled.cancel()
            await asyncio.gather(cancelled, return_exceptions=True)

    async def get(self, wanted: int) -> Batches:
        """Slower, but an auto-delete queue would vanish with its last consumer."""
        batch: list[Delivery] = []
        size = 0
        for _ in range(wanted):
            if self._stop.is_set():
                break
            reply = await self._connection.call(Basic.Get, queue=self._queue)
            if isinstance(reply, Basic.GetEmpty):
                break
            if not (taken := await self._mailbox.take(REPLY_SECONDS)):
                raise ClientError("the source does not deliver its messages")
            batch += taken
            size += len(taken[0].body)
            if len(batch) == PREFETCH or size > MOST_BYTES:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch

    async def stream_end(self, patiently: bool) -> int | None:
        """An offset in the stream's last chunk, which is as much as AMQP tells. None if empty."""
        await self._subscribe({STREAM_OFFSET: tables.text_field(b"last")})
        is_uncounted = patiently and self._connection.figures_lag
        batch = await self._mailbox.take(_UNCOUNTED_SECONDS if is_uncounted else 2 * _QUIET_SECONDS)
        if not batch and await self._count():
            batch = await self._mailbox.take(_STALL_SECONDS)
        return offset_of(batch[-1]) if batch else None

    async def replay(self, start: int, end: int) -> Batches:
        """Reads past `end` until the stream is quiet, or for a while if it never is."""
        await self._subscribe({STREAM_OFFSET: tables.integer_field(start)})
        reached, heard_at, ended_at = start - 1, monotonic(), None
        while not self._stop.is_set():
            if reached >= end:
                ended_at = ended_at or monotonic()
                if monotonic() - ended_at > _STALL_SECONDS:
                    return
            if batch := await self._mailbox.take(_QUIET_SECONDS):
                reached = offset_of(batch[-1])
                yield batch
                heard_at = monotonic()
            elif reached >= end:
                return
            elif monotonic() - heard_at > _STALL_SECONDS:
                raise ClientError("the stream stopped short of its end")

    async def _subscribe(self, arguments: tables.Table) -> None:
        await self._connection.call(Basic.Qos, prefetch_count=PREFETCH)
        await self._connection.call(
            Basic.Consume, queue=self._queue, consumer_tag=_TAG, arguments=arguments
        )


def number_in(delivery: Delivery, header: str) -> int | None:
    return tables.as_integer(Properties(delivery.properties).header(header.encode()) or tables.VOID)


def offset_of(delivery: Delivery) -> int:
    offset = number_in(delivery, STREAM_OFFSET)
    if offset is None:
        raise ClientError("it is a stream on only one of the brokers")
    return offset
