"""Gives a migration its progress line and its signal handling."""

import asyncio
import signal
from typing import NamedTuple

from rich.console import Console
from rich.live import Live
from rich.text import Text

from leveret.client.url import parse_url
from leveret.migration.migration import Migration
from leveret.migration.report import Report
from leveret.migration.side import Side
from leveret.server.logs import printable

_LOG_SECONDS = 5


class Request(NamedTuple):
    source: str
    target: str
    source_http: str | None
    target_http: str | None
    dry_run: bool
    follow: bool


async def migrate(request: Request, report: Report) -> None:
    source = Side(parse_url(request.source), request.source_http, "--from-http")
    target = Side(parse_url(request.target), request.target_http, "--to-http")
    migration = Migration(source, target, report, _stop_on_signal())
    showing = asyncio.create_task(_show_progress(migration, report))
    try:
        await migration.run(request.dry_run, request.follow)
    finally:
        showing.cancel()
        await asyncio.wait([showing])


def _stop_on_signal() -> asyncio.Event:
    """The first signal lets messages on their way arrive. The second does not wait."""
    stop, loop = asyncio.Event(), asyncio.get_running_loop()

    def on_signal(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        loop.call_soon_threadsafe(stop.set)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, on_signal)
    return stop


async def _show_progress(migration: Migration, report: Report) -> None:
    def status() -> str:
        moved, problems = report.moved(), len(report.problems())
        total = max(moved, sum(row.found for row in report.queues.values()))
        trouble = f", {problems:,} not carried" if problems else ""
        return printable(f"{moved:,} of {total:,} messages{trouble}. {migration.activity()}")

    console, shown = Console(stderr=True), ""
    while not console.is_terminal:
        await asyncio.sleep(_LOG_SECONDS)
        if shown != (shown := status()):
            console.out(shown, highlight=False)
    with Live(console=console, auto_refresh=False, transient=True) as line:
        while True:
            line.update(Text(status()), refresh=True)
            await asyncio.sleep(0.25)
