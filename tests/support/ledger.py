"""Confirmed load that carries on through faults, and the checker of what becomes of it."""

import asyncio
import contextlib
import itertools
import random
import threading
from collections import defaultdict

import aiormq

from tests.support.process import wait_until

_SECONDS_TO_ANSWER = 5

QUEUE = "ledger"
SIZE = 1024
WINDOW = 20
PAUSE_SECONDS = 0.01


class Ledger:
    """Messages are numbered within a run: what one connection sent to one queue."""

    def __init__(self):
        self.confirmed = self.delivered = 0
        self.faults = []
        self._awaited = set()
        self._seen = defaultdict(bytearray)

    def on_confirmed(self, run, number):
        self.confirmed += 1
        if not self._has_seen(run, number):
            self._awaited.add((run, number))

    def on_delivered(self, run, number, redelivered):
        """Call it in the order of one queue's deliveries."""
        seen = self._seen[run]
        if self._has_seen(run, number):
            if not redelivered:
                self.faults.append(f"{run} {number} came again without redelivered")
            return
        if number < len(seen):
            self.faults.append(f"{run} {number} came after {len(seen) - 1}")
        seen += bytes(max(number + 1 - len(seen), 0))
        seen[number] = 1
        self.delivered += 1
        self._awaited.discard((run, number))

    def _has_seen(self, run, number):
        seen = self._seen[run]
        return number < len(seen) and seen[number]

    def missing(self):
        return sorted(self._awaited.copy())


class ConfirmedLoad:
    """A publisher and a consumer of a durable queue, who reconnect to any of `urls()`."""

    def __init__(self, urls):
        self.ledger = Ledger()
        self._urls = urls
        self._publishing = self._consuming = True
        self._runs = itertools.count()
        self._random = random.Random(0)
        self._thread = threading.Thread(target=lambda: asyncio.run(self._main()))

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._publishing = self._consuming = False
        self._thread.join()

    def wait_for_progress(self):
        ledger = self.ledger
        goals = ledger.confirmed + 100, ledger.delivered + 100
        wait_until(lambda: ledger.confirmed >= goals[0], "confirms", 60)
        wait_until(lambda: ledger.delivered >= goals[1], "deliveries", 60)

    def finish(self):
        """Stops publishing, and checks that all that was confirmed arrives as it should."""
        self._publishing = False
        with contextlib.suppress(AssertionError):
            wait_until(lambda: not self.ledger.missing(), seconds=60)
        assert self.ledger.missing()[:10] == []
        assert self.ledger.faults[:10] == []

    async def _main(self):
        asyncio.get_running_loop().set_exception_handler(lambda *_: None)  # of dead connections
        await asyncio.gather(
            self._keep(self._publish, lambda: self._publishing),
            self._keep(self._consume, lambda: self._consuming),
        )

    async def _keep(self, work, wanted):
        attempts = itertools.count(self._random.randrange(100))
        while wanted():
            urls = self._urls()
            connection = aiormq.Connection(urls[next(attempts) % len(urls)] + "?heartbeat=2")
            session = asyncio.create_task(self._session(connection, work))
            while wanted() and not session.done():
                await asyncio.wait([session], timeout=0.1)
            session.cancel()
            closing = asyncio.create_task(connection.close())
            await asyncio.wait([session, closing], timeout=1)
            await asyncio.sleep(0.05)

    async def _session(self, connection, work):
        async with asyncio.timeout(_SECONDS_TO_ANSWER):
            await connection.connect()
            channel = await connection.channel(publisher_confirms=True)
            await channel.queue_declare(QUEUE, durable=True)
        await work(channel)

    async def _publish(self, channel):
        run, persistent = next(self._runs), aiormq.spec.Basic.Properties

        async def send(number):
            body = f"{run} {number} ".encode().ljust(SIZE, b".")
            answer = await channel.basic_publish(
                body, routing_key=QUEUE, properties=persistent(delivery_mode=2)
            )
            if isinstance(answer, aiormq.spec.Basic.Ack):
                self.ledger.on_confirmed(run, number)

        for first in itertools.count(0, WINDOW):
            async with asyncio.timeout(_SECONDS_TO_ANSWER):
                await asyncio.gather(*map(send, range(first, first + WINDOW)))
            await asyncio.sleep(PAUSE_SECONDS)

    async def _consume(self, channel):
        async def receive(message):
            run, number, filler = message.body.split(b" ")
            if len(message.body) != SIZE or filler.strip(b"."):
                self.ledger.faults.append(f"{run} {number} was altered")
            self.ledger.on_delivered(int(run), int(number), message.delivery.redelivered)
            await channel.basic_ack(message.delivery.delivery_tag)

        async with asyncio.timeout(_SECONDS_TO_ANSWER):
            await channel.basic_qos(prefetch_count=200)
            await channel.basic_consume(QUEUE, receive)
        await channel.closing
