"""How long an operator waits: over HTTP, on the command line and in the console.

Each case yields its requests by title. Those of the command line and the console are made with
the broker's own tools.
"""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial

from pamqp.commands import Queue
from playwright.sync_api import Playwright, sync_playwright

from benchmarks import table
from benchmarks.link import Link, method, numbered
from benchmarks.target import PATIENCE_SECONDS, Target
from leveret.client.url import parse_url

Requests = Iterator[dict[str, Callable[[], object]]]

SIZES = (10, 10_000)
FIRST_QUEUE = "0000000"
_LEAST_ROUNDS = 5
_LEAST_SECONDS = 1
_STATISTICS_SECONDS = 6  # RabbitMQ lists a new queue in full only after that


def http(target: Target) -> Requests:
    api = target.api()

    def fetch(*path: str) -> None:
        with api.stream(*path) as pieces:
            sum(map(len, pieces))

    yield {
        "HTTP: a health check": partial(fetch, "health", "checks", "alarms"),
        "HTTP: one queue": partial(fetch, "queues", target.vhost, FIRST_QUEUE),
        "HTTP: the overview": partial(fetch, "overview"),
        "HTTP: list the queues": partial(fetch, "queues", target.vhost),
        "HTTP: export definitions": partial(fetch, "definitions", target.vhost),
    }


def command_line(target: Target) -> Requests:
    login = parse_url(target.amqp)
    env = os.environ | {"LEVERET_USER": login.user, "LEVERET_PASSWORD": login.password}
    run = partial(subprocess.run, env=env, stdout=subprocess.DEVNULL, check=True)
    if target.is_leveret():
        leveret = [sys.executable, "-m", "leveret"]
        where = ["--url", target.http, "--vhost", target.vhost]
        listing = [*leveret, "list", "queues", *where]
        purge = [*leveret, "purge", FIRST_QUEUE, "--yes", *where]
    else:
        listing = ["rabbitmqctl", "list_queues", "-p", target.vhost]
        purge = ["rabbitmqctl", "purge_queue", FIRST_QUEUE, "-p", target.vhost]
    yield {
        "Command line: list the queues": partial(run, listing),
        "Command line: purge a queue": partial(run, purge),
    }


@cache
def _playwright() -> Playwright:
    """A process can start only one."""
    return sync_playwright().start()


def console(target: Target) -> Requests:
    """From entering an address to seeing a queue's name."""
    login = parse_url(target.amqp)
    if target.is_leveret():
        listing, one = f"queues?vhost={target.vhost}", f"queue?vhost={target.vhost}&name="
    else:
        listing, one = "#/queues", f"#/queues/{target.vhost}/"
    chromium = _playwright().chromium
    with chromium.launch(executable_path=shutil.which("chromium")) as browser:
        tab = browser.new_page(base_url=target.http)
        tab.set_default_timeout(PATIENCE_SECONDS * 1000)
        tab.goto("/")
        tab.fill("[name=username]", login.user)
        tab.fill("[name=password]", login.password)
        tab.keyboard.press("Enter")
        tab.wait_for_selector("[name=password]", state="detached")

        def visit(address: str) -> None:
            tab.goto("about:blank")
            tab.goto(f"/{address}", wait_until="commit")
            tab.wait_for_function(f"() => document.body?.innerText.includes('{FIRST_QUEUE}')")

        yield {
            "Console: open the list of queues": partial(visit, listing),
            "Console: open a queue's page": partial(visit, one + FIRST_QUEUE),
        }


CASES = [http, command_line, console]


def _milliseconds(request: Callable[[], object]) -> float:
    started = time.perf_counter()
    request()
    return (time.perf_counter() - started) * 1000


def _compare(case: Callable, targets: list[Target], queues: int) -> None:
    with ExitStack() as stack:
        sides = [stack.enter_context(contextmanager(case)(target)) for target in targets]
        for title in sides[0]:
            rounds, enough = [], time.monotonic() + _LEAST_SECONDS
            while len(rounds) < _LEAST_ROUNDS or time.monotonic() < enough:
                rounds.append([_milliseconds(side[title]) for side in sides])
            medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
            table.row(title, medians, f"{queues:,}", is_time=True)


def run(cases: list, targets: list[Target]) -> None:
    table.head("Milliseconds", "Queues")
    declare = method(Queue.Declare, queue="NNNNNNN", durable=True)
    with ExitStack() as stack:
        vhosts = [stack.enter_context(target.own_vhost()) for target in targets]
        for queues in SIZES:
            for own in vhosts:
                with Link(own) as link:
                    link.ask_all(numbered(declare, range(queues)))
            time.sleep(_STATISTICS_SECONDS)
            for case in cases:
                _compare(case, vhosts, queues)
