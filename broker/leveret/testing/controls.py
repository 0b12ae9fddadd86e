"""What a test can do to a running broker. All of it runs on the broker's own loop."""

import asyncio
from functools import partial

from leveret.management import browsing
from leveret.management.operator import Operator
from leveret.server.broker import Broker
from leveret.server.settings import Settings
from leveret.testing.messages import QueuedMessage, read_all
from leveret.testing.timing import catch_up


async def start(settings: Settings, skipped: int) -> Broker:
    broker = Broker(settings, throwaway=True)
    broker.scheduler.skip(skipped)
    await broker.start()
    return broker


async def stop(broker: Broker) -> None:
    await catch_up(broker)
    await broker.stop()


async def messages(broker: Broker, vhost: str, queue: str) -> list[QueuedMessage]:
    await catch_up(broker)
    return await read_all(partial(browsing.browse_queue, Operator(broker.node), vhost, queue))


async def delayed_messages(broker: Broker, vhost: str, exchange: str) -> list[QueuedMessage]:
    await catch_up(broker)
    return await read_all(partial(browsing.browse_delayed, Operator(broker.node), vhost, exchange))


async def drop_connections(broker: Broker) -> int:
    await catch_up(broker)
    dropped = [each for each in broker.node.connections if not each.has_let_go()]
    for connection in dropped:
        connection.drop()
    await catch_up(broker)
    while any(connection in broker.node.connections for connection in dropped):
        await asyncio.sleep(0.001)
    return len(dropped)


async def set_memory_limit(broker: Broker, limit: int) -> None:
    await catch_up(broker)
    broker.resources.memory_limit = limit
    broker.scheduler.turn(broker.resources.check)
    await catch_up(broker)
