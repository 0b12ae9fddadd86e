"""Whether time per operation and memory per object stay level at ten times the size.

Memory is the growth of the broker's process, so it is only right for a broker just started.
"""

import time
from collections.abc import Callable
from contextlib import ExitStack

from pamqp.commands import Queue

from benchmarks.link import Link, crowd, disperse, method, numbered
from benchmarks.target import Target


def grow(target: Target, name: str, most: int, make: Callable[[range], None]) -> None:
    before, seconds, cells = target.memory(), 0.0, []
    for numbers in (range(most // 10), range(most // 10, most)):
        started = time.perf_counter()
        make(numbers)
        seconds += time.perf_counter() - started
        time.sleep(0.3)  # until the broker has looked at its memory again
        each = seconds * 1e6 / numbers.stop, (target.memory() - before) / numbers.stop
        cells.append("{:,} | {:,.0f} | {:,.0f}".format(numbers.stop, *each))
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def queue_count(target: Target, link: Link, stack: ExitStack) -> None:
    declare = method(Queue.Declare, queue="NNNNNNN", exclusive=True)
    grow(target, "Queues", 100_000, lambda numbers: link.ask_all(numbered(declare, numbers)))


def binding_count(target: Target, link: Link, stack: ExitStack) -> None:
    link.call(Queue.Declare, queue="q", exclusive=True)
    bind = method(Queue.Bind, queue="q", exchange="amq.topic", routing_key="NNNNNNN.*")
    grow(target, "Bindings", 100_000, lambda numbers: link.ask_all(numbered(bind, numbers)))


def connection_count(target: Target, link: Link, stack: ExitStack) -> None:
    def connect(numbers: range) -> None:
        stack.callback(disperse, crowd(target, len(numbers), 100))

    grow(target, "Connections, each with a channel", 15_000, connect)


CASES = [queue_count, binding_count, connection_count]


def run(cases: list, target: Target) -> None:
    print("| Objects | Count | µs each | Bytes each | Count | µs each | Bytes each |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with ExitStack() as stack:  # nothing is freed meanwhile, for later objects to reuse
        own = stack.enter_context(target.own_vhost())
        for case in cases:
            case(own, stack.enter_context(Link(own)), stack)
