"""One run: set up, load, wait for every message, and clean up."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from time import monotonic, monotonic_ns

from pamqp.commands import Basic, Confirm, Queue, Tx

from leveret.bench.consumers import ANY_QUEUE, Checker, Consumer
from leveret.bench.producers import FIRST_DELAY_SECONDS, Producer, Pump
from leveret.bench.tally import Seen, Tally
from leveret.bench.templates import REPLY_QUEUE, Templates
from leveret.bench.topology import Topology
from leveret.bench.workload import ExchangeType, QueueType, Workload
from leveret.client.connection import Connection, connect
from leveret.client.errors import ClientError
from leveret.client.requests import text_table
from leveret.client.url import BrokerUrl

PERCENTILES = {"p50": 50, "p90": 90, "p99": 99, "p99.9": 99.9, "max": 100}
_NAME = "leveret bench"
_CHECK_SECONDS = 0.25


@dataclass(frozen=True)
class Result:
    broker: str
    workload: Workload
    seconds: float
    published: int
    confirmed: int
    delivered: int
    rate: float  # deliveries a second
    latency_ms: dict[str, float]  # for delayed messages, from when they were due
    faults: dict[str, int]


class Run:
    """`patience` is how many seconds may pass with no progress before messages count as missing."""

    def __init__(self, url: BrokerUrl, workload: Workload, patience: float) -> None:
        self.tally = Tally()
        self._url = url
        self._workload = workload
        self._patience = patience + workload.ttl / 1000
        if workload.spread:
            self._patience += FIRST_DELAY_SECONDS + workload.spread / workload.messages
        if workload.rate:
            self._patience += 1 / workload.rate
        self._topology = Topology(workload)
        self._connections: list[Connection] = []
        self._consumers: list[Consumer] = []
        self._seen: defaultdict[object, Seen] = defaultdict(Seen)
        self._idle = asyncio.Event()

    async def perform(self) -> Result:
        async with AsyncExitStack() as cleanup, connect(self._url, _NAME) as control:
            cleanup.push_async_callback(self._clean_up)
            await self._topology.declare(control)
            self._templates = Templates(self._workload, self._topology, control.outbox.frame_max)
            self._pump = Pump(self._workload, self.tally, self._templates, self._idle.set)
            async with AsyncExitStack() as self._opened:
                try:
                    seconds = await self._load()
                finally:
                    self._pump.stop()
                    await asyncio.gather(*(each.close() for each in self._connections))
            await self._count_faults(control)
            return self._result(control.product, seconds)

    async def _load(self) -> float:
        """Returns how long it took."""
        workload, tally, pump = self._workload, self.tally, self._pump
        for number in range(workload.producers):
            await self._add_producer(number)
        if workload.replay:
            pump.start()
            await self._wait_until(self._all_confirmed)
        subscriptions = [
            await self._add_consumer(queue, reader)
            for queue in range(workload.queues)
            for reader in range(workload.consumers)
        ]
        start = monotonic_ns()
        for connection, queue_name in subscriptions:
            await self._subscribe(connection, queue_name)
        if not workload.replay:
            start = monotonic_ns()
            pump.start()
        await self._wait_until(lambda: self._all_confirmed() and not self._missing())
        for consumer in self._consumers:
            consumer.ack()
        # RabbitMQ may be holding acks back for a quorum queue, and a close alone would drop them.
        await asyncio.gather(
            *(connection.call(Basic.Cancel, consumer_tag=_NAME) for connection, _ in subscriptions)
        )
        end: int = max(tally.last_delivery_at, tally.last_confirm_at)
        return max(end - start, 1) / 1e9

    async def _connect(self) -> Connection:
        self._connections.append(await self._opened.enter_async_context(connect(self._url, _NAME)))
        return self._connections[-1]

    async def _add_producer(self, number: int) -> None:
        workload, connection = self._workload, await self._connect()
        replies = None
        if workload.reply:
            replies = self._checker(self._seen["replies"], ANY_QUEUE)
            await connection.call(Basic.Consume, queue=REPLY_QUEUE, no_ack=True)
        if workload.confirms:
            await connection.call(Confirm.Select)
        if workload.transaction:
            await connection.call(Tx.Select)
        producer = Producer(number, connection.outbox, workload, self._pump, replies)
        connection.inbox.listener = producer
        self._pump.producers.append(producer)

    async def _add_consumer(self, queue: int, reader: int) -> tuple[Connection, str]:
        workload, connection = self._workload, await self._connect()
        fanout = workload.exchange is ExchangeType.FANOUT
        seen = self._seen[queue if fanout else 0, reader % workload.readers]
        checker = None if workload.reply else self._checker(seen, ANY_QUEUE if fanout else queue)
        consumer = Consumer(connection.outbox, checker, workload.ack_every, self._pump.wake)
        connection.inbox.listener = consumer
        self._consumers.append(consumer)
        if workload.prefetch:
            await connection.call(Basic.Qos, prefetch_count=workload.prefetch)
        return connection, self._topology.exits[queue]

    def _checker(self, seen: Seen, queue: int) -> Checker:
        return Checker(self._workload, self.tally, seen, self._templates.filler, queue)

    async def _subscribe(self, connection: Connection, queue: str) -> None:
        stream = self._workload.queue_type is QueueType.STREAM
        await connection.call(
            Basic.Consume,
            queue=queue,
            consumer_tag=_NAME,
            no_ack=not self._workload.ack_every,
            arguments=text_table(**{"x-stream-offset": "first"}) if stream else {},
        )

    def _missing(self) -> int:
        return self.tally.published * self._workload.copies - self.tally.delivered

    def _unconfirmed(self) -> int:
        expected = self._workload.confirms or self._workload.transaction
        return self.tally.published - self.tally.confirmed if expected else 0

    def _all_confirmed(self) -> bool:
        return self._pump.finished and not self._unconfirmed()

    async def _wait_until(self, done: Callable[[], bool]) -> None:
        """Also returns when nothing has moved for too long."""
        tally, progress, progress_at = self.tally, -1, 0.0
        while not done():
            for connection in self._connections:
                connection.check()
            if progress != (latest := tally.published + tally.confirmed + tally.delivered):
                progress, progress_at = latest, monotonic()
            elif monotonic() - progress_at > self._patience:
                if reason := max(connection.blocked for connection in self._connections):
                    raise ClientError(f"{self._url} blocks publishers: {reason}")
                return
            self._idle.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(_CHECK_SECONDS):
                    await self._idle.wait()

    async def _count_faults(self, control: Connection) -> None:
        faults = self.tally.faults
        faults["missing"] = self._missing()
        faults["never confirmed"] = self._unconfirmed()
        if self._workload.queue_type is not QueueType.STREAM:
            for name in {*self._topology.entries, *self._topology.exits}:
                declared = await control.call(Queue.Declare, queue=name, passive=True)
                faults["left in a queue"] += declared.message_count

    def _result(self, broker: str, seconds: float) -> Result:
        tally = self.tally
        latency = {name: tally.latency.percentile(at) / 1e6 for name, at in PERCENTILES.items()}
        return Result(
            broker=broker,
            workload=self._workload,
            seconds=seconds,
            published=tally.published,
            confirmed=tally.confirmed,
            delivered=tally.delivered,
            rate=int(tally.delivered) / seconds,
            latency_ms=latency if tally.delivered and not self._workload.replay else {},
            faults=dict(+tally.faults),
        )

    async def _clean_up(self) -> None:
        removal = asyncio.create_task(self._remove_topology())
        try:
            await asyncio.shield(removal)
        finally:
            await removal  # a Ctrl-C that comes just now must not cut it short

    async def _remove_topology(self) -> None:
        # On a new connection, since any of the others may be broken or blocked.
        try:
            async with connect(self._url, _NAME) as connection:
                await self._topology.remove(connection)
        except ClientError as error:
            raise ClientError(f"{error}; {self._topology.prefix}* may be left behind") from None
