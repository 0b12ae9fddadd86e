"""Gives a run its event loop, its progress line and its signal handling."""

import asyncio
import selectors
import signal
import sys
from time import monotonic

from rich.console import Console
from rich.live import Live
lazy import uvloop

from leveret.bench.run import Result, Run
from leveret.bench.tally import Tally
from leveret.bench.workload import Workload
from leveret.client.url import BrokerUrl


def measure(url: BrokerUrl, workload: Workload, patience: float) -> Result:
    # Runner turns SIGINT into a cancellation, which lets the run clean up. It does so only with
    # the default handler, which a script's background job starts without.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    # After this, glibc reuses buffers of a read's size rather than mapping each one afresh.
    bytes(8 << 20)
    with asyncio.Runner(loop_factory=lambda: _new_loop(workload)) as runner:
        return runner.run(_watch(Run(url, workload, patience)))


def _new_loop(workload: Workload) -> asyncio.AbstractEventLoop:
    if workload.rate or sys.platform == "win32":
        # Only select() sleeps for less than a millisecond. A late send would count as latency.
        return asyncio.SelectorEventLoop(selectors.SelectSelector())
    return uvloop.new_event_loop()


async def _watch(run: Run) -> Result:
    console = Console(stderr=True)
    if not console.is_terminal:
        return await run.perform()
    with Live("Setting up", console=console, auto_refresh=False, transient=True) as line:
        showing = asyncio.create_task(_show_progress(run.tally, line))
        try:
            return await run.perform()
        finally:
            showing.cancel()


async def _show_progress(tally: Tally, line: Live) -> None:
    line.refresh()
    while True:
        before, since = tally.delivered, monotonic()
        await asyncio.sleep(1)
        rate = int(tally.delivered - before) / (monotonic() - since)
        counts = f"{tally.published:,} published  {tally.delivered:,} delivered"
        p99 = tally.latency.percentile(99) / 1e6
        line.update(f"{counts}  {rate:,.0f}/s  p99 {p99:,.3f} ms", refresh=True)
