"""Lets a coroutine wait for deliveries and confirms, a batch at a time."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from mypy_extensions import i64

from leveret.body import joined
from leveret.client.confirms import Confirms
from leveret.client.connection import Connection
from leveret.client.inbox import Arrival, Listener

MOST_BYTES = 32 << 20  # past this, the socket is not read until the messages are taken


class Delivery(NamedTuple):
    tag: int
    address: bytes
    properties: bytes
    body: bytes


class Mailbox(Listener):
    def __init__(self, connection: Connection) -> None:
        self.confirms = Confirms()
        self.returned = 0
        self._connection = connection
        self._deliveries: list[Delivery] = []
        self._bytes = 0
        connection.inbox.listener = self

    async def take(self, seconds: float) -> list[Delivery]:
        """All that has arrived. It is empty if nothing came in that time."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._until(lambda: bool(self._deliveries))
        taken, self._deliveries, self._bytes = self._deliveries, [], 0
        self._connection.transport.resume_reading()
        return taken

    async def all_answered(self) -> None:
        await self._until(lambda: not self.confirms.waiting())

    async def _until(self, condition: Callable[[], bool]) -> None:
        self._connection.check()
        while not condition():
            self._connection.check()
            self._connection.changed.clear()
            await self._connection.changed.wait()

    def on_delivery(self, message: Arrival) -> None:
        body = joined(message.body)
        self._deliveries.append(
            Delivery(message.tag, message.address(), message.properties(), body)
        )
        self._bytes += len(body)

    def on_return(self, message: Arrival) -> None:
        self.returned += 1

    def on_confirm(self, tag: i64, multiple: bool, accepted: bool) -> None:
        self.confirms.answer(tag, multiple, accepted)

    def after_batch(self) -> None:
        self._connection.changed.set()
        if self._bytes > MOST_BYTES:
            self._connection.transport.pause_reading()
