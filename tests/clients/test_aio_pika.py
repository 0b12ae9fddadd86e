"""aio-pika against a real process, for what conformance cannot do: restart it, or set limits."""

import asyncio
import signal

import aio_pika
import pytest
from aio_pika import DeliveryMode, Message

PATIENCE = 30


def persistent(body, **properties):
    return Message(body.encode(), delivery_mode=DeliveryMode.PERSISTENT, **properties)


async def inbox_of(queue, **options):
    inbox = asyncio.Queue()
    await queue.consume(inbox.put, **options)
    return inbox


async def take(inbox, count):
    return [await asyncio.wait_for(inbox.get(), PATIENCE) for _ in range(count)]


async def restart(broker, connection, how):
    back = asyncio.Event()
    connection.reconnect_callbacks.add(lambda *_: back.set())
    await asyncio.to_thread(broker.stop, how)
    await asyncio.to_thread(broker.start)
    await asyncio.wait_for(back.wait(), PATIENCE)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=lambda how: how.name)
async def test_a_robust_client_carries_on_after_a_restart(broker, robust, how):
    channel = await robust.channel()
    jobs = await inbox_of(await channel.declare_queue("jobs", durable=True))
    own = await channel.declare_queue("own", exclusive=True)
    await own.bind("amq.topic", "news.#")
    news = await inbox_of(own, no_ack=True)
    await channel.default_exchange.publish(persistent("unfinished"), "jobs")
    await take(jobs, 1)

    await restart(broker, robust, how)

    (job,) = await take(jobs, 1)
    assert (job.body, job.redelivered) == (b"unfinished", True)
    topic = await channel.get_exchange("amq.topic")
    await topic.publish(Message(b"back"), "news.broker")
    assert [message.body for message in await take(news, 1)] == [b"back"]


async def test_many_channels_share_a_connection_without_mixing_their_messages(robust):
    async def echo(number):
        channel = await robust.channel()
        await channel.set_qos(prefetch_count=2)
        queue = await channel.declare_queue(f"q{number}", durable=True)
        inbox = await inbox_of(queue)
        sent = [str(number % 10) * size for size in (0, 1, 20_000, 300_000, 5)]
        for body in sent:
            await channel.default_exchange.publish(persistent(body), queue.name)
            (message,) = await take(inbox, 1)
            assert message.body.decode() == body
            await message.ack()

    await asyncio.gather(*map(echo, range(20)))


async def test_a_failing_handler_is_retried_and_then_dead_lettered(robust):
    channel = await robust.channel()
    dead = await inbox_of(await channel.declare_queue("dead"))
    arguments = {
        "x-delayed-retry-min": 10,
        "x-delayed-retry-multiplier": 1.5,
        "x-delivery-limit": 2,
        "x-dead-letter-exchange": "",
        "x-dead-letter-routing-key": "dead",
    }
    inbox = await inbox_of(await channel.declare_queue("jobs", arguments=arguments))
    await channel.default_exchange.publish(Message(b"poison"), "jobs")

    counts = []
    for _ in range(3):
        (message,) = await take(inbox, 1)
        counts.append(message.headers.get("x-delivery-count"))
        await message.nack()

    (letter,) = await take(dead, 1)
    assert counts == [None, 1, 2]
    assert letter.headers["x-first-death-reason"] == "delivery_limit"


async def test_the_message_size_setting_closes_only_the_channel(start_broker):
    broker = await asyncio.to_thread(start_broker, "--max-message-size", "2KiB")

    async with await aio_pika.connect(broker.url) as connection:
        first, second = await connection.channel(), await connection.channel()
        queue = await second.declare_queue("q")
        with pytest.raises(aio_pika.exceptions.ChannelPreconditionFailed, match="max size 2048"):
            await first.default_exchange.publish(Message(bytes(2049)), "q")
        await second.default_exchange.publish(Message(bytes(2048)), "q")

        assert len((await queue.get()).body) == 2048
