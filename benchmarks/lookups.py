"""Whether a request about one thing takes as long when the broker has ten times as many."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from pamqp.commands import Queue

from benchmarks.link import Link, crowd, disperse, method, numbered
from benchmarks.target import EVERYTHING, Target

SIZES = (1000, 10_000)
_ROUNDS = 15
_SECONDS_TO_NOTICE = 6  # RabbitMQ lists a connection after up to five
_USER = {"password_hash": "", "tags": []}


def _grow(target: Target, numbers: range, stack: ExitStack) -> None:
    names = [f"{target.vhost}-{number}" for number in numbers]
    stack.callback(target.api().post, "users", "bulk-delete", body={"users": names})
    users = [_USER | {"name": name} for name in names]
    permissions = [EVERYTHING | {"user": name, "vhost": target.vhost} for name in names]
    target.api().post("definitions", body={"users": users, "permissions": permissions})
    with Link(target) as link:
        link.declare("q")
        bind = method(Queue.Bind, queue="q", exchange="amq.direct", routing_key="NNNNNNN")
        link.ask_all(numbered(bind, numbers))
    stack.callback(disperse, crowd(target, len(numbers), 100))


def requests_about_one(target: Target, link: Link) -> dict[str, Callable[[], object]]:
    """In an order that can be repeated."""
    api, vhost, user = target.api(), target.vhost, f"{target.vhost}-one"
    connection = "{}:{} -> {}:{}".format(*link.socket.getsockname(), *link.socket.getpeername())
    ends = ("bindings", vhost, "e", "amq.direct", "q", "q")
    return {
        "Add a user": partial(api.put, "users", user, body=_USER),
        "Show the user": partial(api.get, "users", user),
        "Grant a permission": partial(api.put, "permissions", vhost, user, body=EVERYTHING),
        "List the user's permissions": partial(api.get, "users", user, "permissions"),
        "List the user's connections": partial(api.get, "connections", "username", user),
        "Delete the user": partial(api.delete, "users", user),
        "Show a connection": partial(api.get, "connections", connection),
        "Add a binding": partial(api.post, *ends, body={"routing_key": "one"}),
        "Delete the binding": partial(api.delete, *ends, "one"),
        "The overview": partial(api.get, "overview"),
    }


CASES = [requests_about_one]


def _measure(target: Target, times: dict[str, list[float]]) -> None:
    with Link(target) as link:
        time.sleep(_SECONDS_TO_NOTICE)
        requests, taken = requests_about_one(target, link), defaultdict(list)
        for title, request in list(requests.items()) * _ROUNDS:
            started = time.perf_counter()
            request()
            taken[title].append(time.perf_counter() - started)
    for title, seconds in taken.items():
        times[title].append(statistics.median(seconds) * 1000)


def run(targets: list[Target]) -> None:
    times: dict[str, list[float]] = defaultdict(list)
    for target in targets:
        with ExitStack() as stack:
            own = stack.enter_context(target.own_vhost())
            for start, size in zip((0, *SIZES), SIZES, strict=False):
                _grow(own, range(start, size), stack)
                _measure(own, times)
    brokers = ("Leveret", "RabbitMQ")[: len(targets)]
    columns = [f"{broker}, {size:,}" for broker in brokers for size in SIZES]
    print(f"| Milliseconds | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for title, row in times.items():
        print(f"| {title} | {' | '.join(f'{each:.1f}' for each in row)} |")
