"""python -m tests.soak.aio_pika_client URL ROLE FLOW: works until it is killed, and reconnects."""

import asyncio
import contextlib
import itertools
import logging
import sys
import uuid

import aio_pika
from aio_pika.exceptions import CONNECTION_EXCEPTIONS, DeliveryError

from tests.soak.flows import (
    BATCH,
    FLOWS,
    PAUSE_SECONDS,
    PREFETCH,
    body_of,
    label,
    report,
    take,
)


async def publish(channel, flow):
    session = uuid.uuid4().hex[:8]

    async def send(index):
        run, number, priority = label(flow, session, index)
        message = aio_pika.Message(body_of(run, number), delivery_mode=2, priority=priority)
        try:
            await channel.default_exchange.publish(message, flow.entrance)
        except DeliveryError:
            report("fault", run, number, "was refused")
        else:
            report("confirmed", run, number)

    for first in itertools.count(0, BATCH):
        await asyncio.gather(*map(send, range(first, first + BATCH)))
        await asyncio.sleep(PAUSE_SECONDS)


async def consume(channel, flow):
    async def receive(message):
        await (message.ack() if take(flow, message.body, message.redelivered) else message.nack())

    await channel.set_qos(PREFETCH)
    await (await channel.get_queue(flow.exit)).consume(receive)
    await (await channel.get_underlay_channel()).closing


async def session(url, work, flow):
    async with await aio_pika.connect(url) as connection:
        channel = await connection.channel()
        for name, arguments in reversed(flow.queues.items()):
            await channel.declare_queue(name, durable=True, arguments=arguments)
        await work(channel, flow)


def main(url, role, flow):
    logging.disable()  # it logs each lost connection
    while True:
        with contextlib.suppress(asyncio.CancelledError, *CONNECTION_EXCEPTIONS):
            asyncio.run(session(url, {"publish": publish, "consume": consume}[role], FLOWS[flow]))
        asyncio.run(asyncio.sleep(2 * PAUSE_SECONDS))


if __name__ == "__main__":
    main(*sys.argv[1:])
