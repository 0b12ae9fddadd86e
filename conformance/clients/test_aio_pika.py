import asyncio

import aio_pika
import pytest
from aio_pika.exceptions import ChannelNotFoundEntity, DeliveryError, PublishError
from aio_pika.patterns import RPC

from conformance.support.rules import extension, spec


@pytest.fixture
async def connection(target, name):
    async with await aio_pika.connect(target.url) as connection:
        yield connection


@extension("publisher confirms")
async def test_concurrent_confirmed_publishes_reach_an_acking_consumer(connection, name):
    channel = await connection.channel()
    await channel.set_qos(prefetch_count=10)
    queue = await channel.declare_queue(name(), durable=True)
    sent = [b"%d" % number for number in range(100)]
    messages = [aio_pika.Message(body, delivery_mode=2) for body in sent]

    await asyncio.gather(*(channel.default_exchange.publish(m, queue.name) for m in messages))

    received = []
    async with queue.iterator() as deliveries:
        while len(received) < len(sent):
            message = await anext(deliveries)
            await message.ack()
            received.append(message.body)
    assert sorted(received) == sorted(sent)


@spec("basic.return")
async def test_a_returned_message_raises(connection, name):
    channel = await connection.channel(on_return_raises=True)

    with pytest.raises(PublishError, match="NO_ROUTE"):
        await channel.default_exchange.publish(aio_pika.Message(b"lost"), name())


@extension("queue length limit")
async def test_a_nacked_message_raises(connection, name):
    channel = await connection.channel()
    arguments = {"x-max-length": 0, "x-overflow": "reject-publish"}
    queue = await channel.declare_queue(name(), arguments=arguments)

    with pytest.raises(DeliveryError):
        await channel.default_exchange.publish(aio_pika.Message(b"refused"), queue.name)


@spec("channel.close")
async def test_a_channel_can_be_reopened_after_an_error(connection, name):
    channel, queue = await connection.channel(), name()
    with pytest.raises(ChannelNotFoundEntity):
        await channel.declare_queue(queue, passive=True)

    await channel.reopen()

    assert (await channel.declare_queue(queue)).name == queue


@extension("dead-letter exchanges")
async def test_the_rpc_pattern_answers_and_times_out_through_dead_letters(connection, name):
    async def multiply(*, x, y):
        return x * y

    channel = await connection.channel()
    rpc = await RPC.create(channel)
    served, unserved = name(), name()
    await rpc.register(served, multiply, auto_delete=True)
    await channel.declare_queue(unserved, arguments={"x-dead-letter-exchange": rpc.DLX_NAME})

    assert await rpc.call(served, {"x": 6, "y": 7}) == 42
    with pytest.raises(TimeoutError):
        await rpc.call(unserved, expiration=0.05)
    await rpc.close()
