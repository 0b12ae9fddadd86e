"""A run's own queues and exchange. Their names are random, so they can be nobody else's."""

import secrets

from pamqp.commands import Exchange, Queue

from leveret.bench.workload import ExchangeType, QueueType, Workload
from leveret.client.connection import Connection
from leveret.client.requests import text_table
from leveret.wire import tables
from leveret.wire.tables import Table


class Topology:
    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self.prefix = f"leveret-bench.{secrets.token_hex(6)}"
        has_exchange = workload.spread or workload.exchange is not ExchangeType.DEFAULT
        self.exchange = self.prefix if has_exchange else ""
        self.entries = [f"{self.prefix}.{number}" for number in range(workload.queues)]
        self.exits = [f"{name}.dead" for name in self.entries] if workload.ttl else self.entries
        self._declared: list[str] = []

    def routing_key(self, key: int) -> str:
        match self._workload.exchange:
            case ExchangeType.DEFAULT:
                return self.entries[key]
            case ExchangeType.TOPIC:
                return f"orders.region{key}.created"
            case ExchangeType.DIRECT:
                return f"key{key}"
        return ""

    def headers(self, key: int) -> Table:
        if self._workload.exchange is not ExchangeType.HEADERS:
            return {}
        return text_table(region=f"region{key // 10}", kind=f"kind{key % 10}")

    async def declare(self, connection: Connection) -> None:
        workload = self._workload
        for entry, exit in zip(self.entries, self.exits, strict=True):
            arguments = {}
            if workload.priorities and workload.queue_type is QueueType.CLASSIC:
                arguments["x-max-priority"] = tables.integer_field(workload.priorities)
            if workload.ttl:
                await self._declare_queue(connection, exit, {})
                arguments["x-message-ttl"] = tables.integer_field(workload.ttl)
                arguments["x-dead-letter-exchange"] = tables.text_field(b"")
                arguments["x-dead-letter-routing-key"] = tables.text_field(exit.encode())
            await self._declare_queue(connection, entry, arguments)
        if self.exchange:
            await self._declare_exchange(connection)
            for key in range(workload.keys):
                await self._bind(connection, key)

    async def remove(self, connection: Connection) -> None:
        if self.exchange:
            await connection.call(Exchange.Delete, exchange=self.exchange)
        for name in reversed(self._declared):
            await connection.call(Queue.Delete, queue=name)

    async def _declare_queue(self, connection: Connection, name: str, arguments: Table) -> None:
        self._declared.append(name)
        arguments["x-queue-type"] = tables.text_field(self._workload.queue_type.encode())
        await connection.call(Queue.Declare, queue=name, durable=True, arguments=arguments)

    async def _declare_exchange(self, connection: Connection) -> None:
        chosen = self._workload.exchange
        kind, arguments = "direct" if chosen is ExchangeType.DEFAULT else chosen.value, {}
        if self._workload.spread:
            kind, arguments = "x-delayed-message", text_table(**{"x-delayed-type": kind})
        await connection.call(
            Exchange.Declare,
            exchange=self.exchange,
            exchange_type=kind,
            durable=True,
            arguments=arguments,
        )

    async def _bind(self, connection: Connection, key: int) -> None:
        topic = self._workload.exchange is ExchangeType.TOPIC
        await connection.call(
            Queue.Bind,
            queue=self.entries[key % len(self.entries)],
            exchange=self.exchange,
            routing_key=f"*.region{key}.#" if topic else self.routing_key(key),
            arguments=self.headers(key),
        )
