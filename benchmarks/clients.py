"""Operations a second through the clients that people use, which are often the limit themselves."""

import asyncio
import multiprocessing
import os
import subprocess
from collections.abc import Callable, Iterator
from functools import partial, update_wrapper
from pathlib import Path
from typing import NamedTuple

import aio_pika
import pika
from celery import Celery

from benchmarks.link import Link
from benchmarks.shapes import Steps
from benchmarks.target import Target

QUORUM = {"x-queue-type": "quorum"}


class Load(NamedTuple):
    name: str
    body: bytes
    batch: int  # messages that a client sends before it waits for them


SMALL, LARGE = Load("256 B", b"x" * 256, 200), Load("1 MB", b"x" * 1_000_000, 4)


def _pika_channel(target: Target, arguments: dict) -> Iterator:
    with pika.BlockingConnection(pika.URLParameters(target.url())) as connection:
        channel = connection.channel()
        channel.queue_declare("q", durable=True, arguments=arguments)
        yield channel


def pika_acked(target: Target, load: Load) -> Steps:
    """pika: publish, consume and ack"""
    for channel in _pika_channel(target, {}):
        deliveries = channel.consume("q")

        def step(channel=channel, deliveries=deliveries) -> int:
            for _ in range(load.batch):
                channel.basic_publish("", "q", load.body)
            for _ in range(load.batch):
                channel.basic_ack(next(deliveries)[0].delivery_tag)
            return load.batch

        yield step


def pika_confirmed(target: Target, load: Load) -> Steps:
    """pika: publish to a quorum queue, waiting for each confirm"""
    for channel in _pika_channel(target, QUORUM):
        channel.confirm_delivery()

        def step(channel=channel) -> int:
            channel.basic_publish("", "q", load.body, pika.BasicProperties(delivery_mode=2))
            return 1

        yield step


def aio_pika_confirmed(target: Target, load: Load) -> Steps:
    """aio-pika: publish to a quorum queue with confirms, consume and ack"""
    arrived: asyncio.Queue = asyncio.Queue()

    async def prepare():
        connection = await aio_pika.connect(target.url())
        channel = await connection.channel()
        queue = await channel.declare_queue("q", durable=True, arguments=QUORUM)
        await queue.consume(arrived.put)
        return connection, channel.default_exchange

    async def step() -> int:
        messages = (aio_pika.Message(load.body, delivery_mode=2) for _ in range(load.batch))
        await asyncio.gather(*(exchange.publish(message, "q") for message in messages))
        for _ in range(load.batch):
            await (await arrived.get()).ack()
        return load.batch

    with asyncio.Runner() as runner:
        connection, exchange = runner.run(prepare())
        yield lambda: runner.run(step())
        runner.run(connection.close())


def amqplib_confirmed(target: Target, load: Load) -> Steps:
    """amqplib: publish to a quorum queue with confirms, consume and ack"""
    here = Path(__file__).parent
    packages = {"NODE_PATH": str(here.parent / "examples/node_modules"), "AMQP_URL": target.url()}
    with subprocess.Popen(
        ["node", here / "amqplib.cjs", str(len(load.body)), str(5 * load.batch)],
        env=os.environ | packages,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
    ) as node:

        def step() -> int:
            node.stdin.write(b"\n")
            return int(node.stdout.readline())

        yield step


def celery_calls(target: Target, load: Load) -> Steps:
    """Celery: call a task and wait for its result"""
    app = Celery(broker=target.url(), backend="rpc://", set_as_current=False)

    @app.task(shared=False)
    def one(_: str) -> int:
        return 1

    worker = multiprocessing.get_context("fork").Process(
        target=app.worker_main, args=(["--quiet", "worker", "--pool=solo", "--loglevel=ERROR"],)
    )
    worker.start()
    try:
        with app:
            yield lambda: one.delay(load.body.decode()).get(timeout=30)
    finally:
        worker.kill()
        worker.join()


def _http(target: Target, load: Load, also_get: bool) -> Steps:
    with Link(target) as link:
        link.declare("q")
    api = target.api()
    sent = {"routing_key": "q", "payload": load.body.decode(), "payload_encoding": "string"}
    wanted = {"count": 1, "ackmode": "ack_requeue_false", "encoding": "auto"}

    def step() -> int:
        path = "exchanges", target.vhost, "amq.default", "publish"
        routed = api.post(*path, body=sent | {"properties": {}})["routed"]
        return (
            len(api.post("queues", target.vhost, "q", "get", body=wanted)) if also_get else routed
        )

    yield step


def http_publish(target: Target, load: Load) -> Steps:
    """HTTP: publish"""
    yield from _http(target, load, False)


def http_get(target: Target, load: Load) -> Steps:
    """HTTP: publish, then get"""
    yield from _http(target, load, True)


def _with(load: Load, case: Callable) -> Callable:
    loaded = update_wrapper(partial(case, load=load), case)
    loaded.__doc__ = f"{case.__doc__}, {load.name}"
    return loaded


_CASES = [pika_acked, pika_confirmed, aio_pika_confirmed, amqplib_confirmed, celery_calls]
_CASES += [http_publish, http_get]
CASES = [_with(load, case) for load in (SMALL, LARGE) for case in _CASES]
