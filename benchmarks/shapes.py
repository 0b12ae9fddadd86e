"""Operations a second on unusual shapes of work. Each case yields the step that is timed."""

import random
from collections.abc import Callable, Iterator
from itertools import count

from pamqp.commands import Basic, Channel, Connection, Queue

from benchmarks.link import Link, ack, crowd, disperse, message, method, numbered, table
from benchmarks.target import Target

Steps = Iterator[Callable[[], int]]  # a step returns the number of operations that it did


def _echo(target: Target, burst: bytes, messages: int, tls: bool = False, channels: int = 1):
    with Link(target, tls) as sender, Link(target, tls) as receiver:
        sender.declare("q")
        for link in (sender, receiver):
            link.ask_all(method(Channel.Open, number) for number in range(2, channels + 1))
        receiver.ask_all(
            method(Basic.Consume, number + 1, queue="q", no_ack=True) for number in range(channels)
        )

        def step() -> int:
            sender.send(burst)
            receiver.deliveries(messages)
            return messages

        yield step


def odd_sizes(target: Target) -> Steps:
    """Messages of random sizes from 9 bytes to 200 KB"""
    chance = random.Random(0)
    sizes = [int(9 * 22_222 ** chance.random()) for _ in range(200)]
    yield from _echo(target, b"".join(message("q", size) for size in sizes), len(sizes))


def many_channels(target: Target) -> Steps:
    """Messages over 1,000 channels each way"""
    burst = b"".join(message("q", 256, channel=number + 1) for number in range(1000))
    yield from _echo(target, burst, 1000, channels=1000)


def tls_messages(target: Target) -> Steps:
    """1 KB messages over TLS"""
    yield from _echo(target, message("q", 1024) * 1000, 1000, tls=True)


def tls_large(target: Target) -> Steps:
    """1 MB messages over TLS"""
    yield from _echo(target, message("q", 1_000_000) * 4, 4, tls=True)


def tls_connections(target: Target) -> Steps:
    """TLS connections, opened and closed in turn"""
    yield from connection_churn(target, tls=True)


def slow_consumers(target: Target) -> Steps:
    """Messages past 200 consumers that are stuck"""
    stuck = crowd(target, 200, 50)
    stuck[0].declare("q")
    for link in stuck:
        link.call(Basic.Qos, prefetch_count=1)
        link.call(Basic.Consume, queue="q")
    stuck[0].repeat(message("q"), len(stuck))
    for link in stuck:
        link.deliveries(1)
    yield from _echo(target, message("q", 256) * 1000, 1000)
    disperse(stuck)


def shuffled_acks(target: Target) -> Steps:
    """Messages acked in random order, 10,000 at a time"""
    with Link(target) as link:
        link.declare("q")
        link.call(Basic.Consume, queue="q")
        order, firsts = random.Random(0).sample(range(10_000), 10_000), count(1, 10_000)

        def step() -> int:
            link.repeat(message("q"), len(order))
            link.deliveries(len(order))
            first = next(firsts)
            link.send(b"".join(ack(first + offset) for offset in order))
            link.count("q")
            return len(order)

        yield step


def mass_requeue(target: Target) -> Steps:
    """Messages requeued and delivered again, 20,000 at a time"""
    with Link(target) as link:
        link.declare("q")
        link.fill("q", 20_000)
        link.call(Basic.Consume, queue="q")
        link.deliveries(20_000)
        tags = count(20_000, 20_000)

        def step() -> int:
            link.send(method(Basic.Nack, delivery_tag=next(tags), multiple=True, requeue=True))
            link.deliveries(20_000)
            return 20_000

        yield step


def _requests(target: Target, requests: Callable[[], list[bytes]], operations: int) -> Steps:
    """Waits for the reply to each request before it sends the next."""
    with Link(target) as link:
        link.declare("q")

        def step() -> int:
            for request in requests():
                link.ask(request)
            return operations

        yield step


def basic_get(target: Target) -> Steps:
    """basic.get, one at a time"""
    get = method(Basic.Get, queue="q", no_ack=True)
    requests = [message("q", 256) * 100 + get] + [get] * 99
    yield from _requests(target, lambda: requests, 100)


def channel_churn(target: Target) -> Steps:
    """Channels, opened and closed in turn"""
    requests = [method(Channel.Open, 2), method(Channel.Close, 2, reply_code=200)]
    yield from _requests(target, lambda: requests, 1)


def consumer_churn(target: Target) -> Steps:
    """Consumers, started and cancelled in turn"""
    consume = method(Basic.Consume, queue="q", consumer_tag="c")
    requests = [consume, method(Basic.Cancel, consumer_tag="c")]
    yield from _requests(target, lambda: requests, 1)


def _queue_churn(target: Target, **options: object) -> Steps:
    declare = method(Queue.Declare, queue="NNNNNNN", **options)
    bind = method(Queue.Bind, queue="NNNNNNN", exchange="amq.direct")
    life, numbers = [declare, bind, method(Queue.Delete, queue="NNNNNNN")], count()

    def requests() -> list[bytes]:
        number = next(numbers)
        return [numbered(request, [number])[0] for request in life]

    yield from _requests(target, requests, 1)


def queue_churn(target: Target) -> Steps:
    """Exclusive queues, declared, bound and deleted in turn"""
    yield from _queue_churn(target, exclusive=True)


def quorum_churn(target: Target) -> Steps:
    """Quorum queues, declared, bound and deleted in turn"""
    yield from _queue_churn(target, durable=True, arguments=table(queue_type="quorum"))


def connection_churn(target: Target, tls: bool = False) -> Steps:
    """Connections, opened and closed in turn"""
    close = method(Connection.Close, 0, reply_code=200)

    def step() -> int:
        with Link(target, tls) as link:
            link.ask(close)
        return 1

    yield step


def _pile_up(target: Target, request: bytes) -> Steps:
    with Link(target) as link:
        link.call(Queue.Declare, queue="q", exclusive=True)
        firsts = count(0, 100)

        def step() -> int:
            first = next(firsts)
            link.ask_all(numbered(request, range(first, first + 100)))
            return 100

        yield step


def many_queues(target: Target) -> Steps:
    """Queues declared, 100 at a time"""
    yield from _pile_up(target, method(Queue.Declare, queue="NNNNNNN", exclusive=True))


def many_bindings(target: Target) -> Steps:
    """Topic bindings made, 100 at a time"""
    bind = method(Queue.Bind, queue="q", exchange="amq.topic", routing_key="NNNNNNN.*")
    yield from _pile_up(target, bind)


def many_connections(target: Target) -> Steps:
    """Connections opened and kept, 100 at a time"""
    links: list[Link] = []

    def step() -> int:
        links.extend(crowd(target, 100, 100))
        return 100

    yield step
    disperse(links)


NEED_TLS = [tls_messages, tls_large, tls_connections]
CASES = [odd_sizes, many_channels, slow_consumers, shuffled_acks, mass_requeue, basic_get]
CASES += [channel_churn, consumer_churn, queue_churn, quorum_churn, connection_churn]
CASES += [many_queues, many_bindings, many_connections, *NEED_TLS]
