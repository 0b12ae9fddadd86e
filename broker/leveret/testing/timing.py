"""Lets a broker catch up with its clients, and moves its clock."""

import asyncio
import time

from leveret.queues.delay_line import DelayLine
from leveret.queues.work_queue import WorkQueue
from leveret.server.broker import Broker

_QUIET_ROUNDS = 3  # of the event loop: enough to accept a connection, or to notice that one ended
_PATIENCE_SECONDS = 1  # with clients that never pause


async def catch_up(broker: Broker) -> None:
    """Returns once all that clients have sent is handled, which spares tests a round trip."""
    scheduler, deadline = broker.scheduler, time.monotonic() + _PATIENCE_SECONDS
    quiet_rounds = 0
    while quiet_rounds < _QUIET_ROUNDS and time.monotonic() < deadline:
        turns = scheduler.turns
        await _let_it_work(broker)
        quiet_rounds = quiet_rounds + 1 if turns == scheduler.turns and broker.is_idle() else 0


async def advance(broker: Broker, milliseconds: int) -> None:
    """Stops at each timer on the way, since what happens there may set the next."""
    scheduler = broker.scheduler
    await catch_up(broker)
    scheduler.is_skipping = True
    try:
        await _skip(broker, 0)
        while milliseconds:
            step = min(max(scheduler.timers.next_due() - scheduler.now, 1), milliseconds)
            scheduler.left_to_skip = milliseconds = milliseconds - step
            await _skip(broker, step)
    finally:
        scheduler.is_skipping, scheduler.left_to_skip = False, 0
    await catch_up(broker)


async def _skip(broker: Broker, milliseconds: int) -> None:
    scheduler = broker.scheduler
    scheduler.skip(milliseconds)
    moment = scheduler.now
    await asyncio.sleep(0)
    while scheduler.timers.next_due() <= moment or (not broker.is_idle() and _is_sweeping(broker)):
        await _let_it_work(broker)


def _is_sweeping(broker: Broker) -> bool:
    for vhost in broker.node.vhosts.all_running():
        lines = [exchange.delay_line for exchange in vhost.exchanges.values()]
        sweeps = [line.sweep for line in lines if isinstance(line, DelayLine)]
        sweeps += [q.exits.sweep for q in vhost.queues.values() if isinstance(q, WorkQueue)]
        if vhost.is_forwarding or any(sweep.is_behind() for sweep in sweeps):
            return True
    return False


async def _let_it_work(broker: Broker) -> None:
    # Spinning would keep the interpreter lock from a disk thread.
    waits_for_disk = broker.scheduler.is_idle() and not broker.is_idle()
    await asyncio.sleep(0.001 if waits_for_disk else 0)
