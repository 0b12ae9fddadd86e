"""Watching what passes through an exchange. A watcher that lags misses messages, and is told."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator

from leveret.access.grants import READ
from leveret.management.browsing import BrowseForm
from leveret.management.catalog_rows import Row
from leveret.management.operator import ADMINISTRATOR, MANAGEMENT, Operator
from leveret.management.pacing import paced_filter, paced_map
from leveret.management.topology import exchange_name
from leveret.management.views.messages import message_view
from leveret.storage.message import Message
from leveret.wire.errors import NotFound
from leveret.wire.messages import routing_key_of

_MOST_MESSAGES = 5000
_MOST_BYTES = 16 << 20
_SECONDS_BETWEEN_CHECKS = 1


class Tail:
    """Of the form, only the search and `truncate` count."""

    def __init__(self, operator: Operator, vhost: str, exchange: str, form: BrowseForm) -> None:
        self._operator = operator
        self._actor = operator.actor(vhost)
        self._exchange = self._actor.exchange(READ, exchange_name(exchange))
        self._truncate = form.truncate
        self._matches = form.test()
        self._waiting: list[Message] = []
        self._bytes = self._missed = 0
        self._arrival = asyncio.Event()

    async def batches(self) -> AsyncGenerator[list[Row]]:
        """Messages, and `{"missed": N}`. The first batch is empty, and so are those of a lull.

        Raises when the exchange or the permission is gone.
        """
        self._exchange.taps.append(self._tap)
        self._actor.vhost.version += 1
        try:
            while True:
                yield await self._take()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._arrival.wait(), _SECONDS_BETWEEN_CHECKS)
        finally:
            self._exchange.taps.remove(self._tap)

    def _tap(self, message: object) -> None:
        if len(self._waiting) >= _MOST_MESSAGES or self._bytes >= _MOST_BYTES:
            self._missed += 1
        elif isinstance(message, Message):
            self._waiting.append(message)
            self._bytes += message.size()
            self._arrival.set()

    async def _take(self) -> list[Row]:
        self._operator.require(MANAGEMENT)
        actor = self._operator.actor(self._actor.vhost.name)
        if actor.exchange(READ, self._exchange.name) is not self._exchange:
            raise NotFound(f"exchange '{self._exchange.name}' was deleted")
        messages, missed = self._waiting, self._missed
        self._waiting, self._bytes, self._missed = [], 0, 0
        self._arrival.clear()
        shown = await paced_filter(self._is_shown, messages)
        rows = await paced_map(lambda message: message_view(message, self._truncate), shown)
        return [*rows, {"missed": missed}] if missed else rows

    def _is_shown(self, message: Message) -> bool:
        key = routing_key_of(message.address).decode(errors="replace")
        return self._matches(message) and self._may_read(key)

    def _may_read(self, key: str) -> bool:
        if self._exchange.name:
            return self._actor.may_use_topic(READ, self._exchange, key)
        # Every queue's messages pass through the default exchange, whoever may read them.
        queue = self._actor.vhost.queues.get(key)
        if queue is None and key.startswith("amq."):  # a reply queue, or one that has just gone
            return self._operator.has(ADMINISTRATOR) and self._actor.may(READ, key)
        return self._actor.may(READ, key) and (queue is None or self._operator.may_look_into(queue))
