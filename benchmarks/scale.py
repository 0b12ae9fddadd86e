"""Whether time per operation and memory per object stay level at ten times the size.

Memory is the growth of the broker's process, so it is only right for a broker just started.
"""

import time
from collections.abc import Callable
from contextlib import ExitStack
from itertools import batched

from pamqp.commands import Queue

from benchmarks.link import Link, crowd, disperse, method, numbered
from benchmarks.target import Target

Make = Callable[[tuple[int, ...]], None]

_SECONDS_TO_GIVE_UP = 100
_SECONDS_TO_MEASURE_MEMORY = 6  # RabbitMQ does so every five


def grow(target: Target, name: str, most: int, make: Make) -> None:
    before, made, seconds, cells = target.memory(), 0, 0.0, []
    for count in (most // 10, most):
        for numbers in batched(range(made, count), 500, strict=False):
            started = time.perf_counter()
            make(numbers)
            made, seconds = made + len(numbers), seconds + time.perf_counter() - started
            if seconds > _SECONDS_TO_GIVE_UP:
                break
        time.sleep(_SECONDS_TO_MEASURE_MEMORY)
        each = seconds * 1e6 / made, (target.memory() - before) / made
        cells.append("{:,} | {:,.0f} | {:,.0f}".format(made, *each))
    broker = "Leveret" if target.is_leveret() else "RabbitMQ"
    print(f"| {name} | {broker} | {' | '.join(cells)} |", flush=True)


def connection_count(target: Target, link: Link, stack: ExitStack) -> None:
    def connect(numbers: tuple[int, ...]) -> None:
        stack.callback(disperse, crowd(target, len(numbers), 100))

    grow(target, "Connections, each with a channel", 15_000, connect)


def binding_count(target: Target, link: Link, stack: ExitStack) -> None:
    link.call(Queue.Declare, queue="q", exclusive=True)
    bind = method(Queue.Bind, queue="q", exchange="amq.topic", routing_key="NNNNNNN.*")
    grow(target, "Bindings", 100_000, lambda numbers: link.ask_all(numbered(bind, numbers)))


def queue_count(target: Target, link: Link, stack: ExitStack) -> None:
    declare = method(Queue.Declare, queue="NNNNNNN", exclusive=True)
    grow(target, "Queues", 100_000, lambda numbers: link.ask_all(numbered(declare, numbers)))


CASES = [queue_count, binding_count, connection_count]


def run(cases: list, targets: list[Target]) -> None:
    print("| Objects | Broker | Count | µs each | Bytes each | Count | µs each | Bytes each |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for target in targets:
        with ExitStack() as stack:  # nothing is freed meanwhile, for later objects to reuse
            own = stack.enter_context(target.own_vhost())
            for case in cases:
                case(own, stack.enter_context(Link(own)), stack)
