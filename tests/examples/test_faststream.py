import asyncio

import pytest
from faststream.rabbit import ExchangeType, RabbitBroker, RabbitExchange, RabbitQueue

from tests.examples.programs import PATIENCE


@pytest.mark.asyncio
async def test_subscribers_get_events_and_requests_get_direct_replies(broker):
    service = RabbitBroker(broker.url)
    orders = RabbitExchange("orders", type=ExchangeType.FANOUT)
    seen = asyncio.Queue()

    @service.subscriber(RabbitQueue("billing", durable=True), orders)
    async def bill(item: str):
        seen.put_nowait(f"billed {item}")

    @service.subscriber(RabbitQueue("shipping", durable=True), orders)
    async def ship(item: str):
        seen.put_nowait(f"shipped {item}")

    @service.subscriber(RabbitQueue("quotes", durable=True))
    async def quote(quantity: int):
        return quantity * 14

    async with asyncio.timeout(PATIENCE), service, RabbitBroker(broker.url) as client:
        await service.start()

        await client.publish("teapot", exchange=orders)
        assert {await seen.get(), await seen.get()} == {"billed teapot", "shipped teapot"}

        # FastStream consumes and cancels the reply queue anew for each request.
        for quantity, price in [(3, 42), (5, 70)]:
            reply = await client.request(quantity, queue="quotes", timeout=PATIENCE)
            assert await reply.decode() == price
            assert reply.raw_message.routing_key.startswith("amq.rabbitmq.reply-to.")
