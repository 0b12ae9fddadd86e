"""Finds what an operator should look at, among what they may see."""

import heapq
import time
from collections.abc import Iterable, Sequence
from itertools import chain
from operator import attrgetter
from typing import NamedTuple, cast

from leveret.access.grants import READ
from leveret.connections.deliveries import Deliveries, Subscription
from leveret.management import browsing, health
from leveret.management.console.links import link, object_link
from leveret.management.console.visits import Visit
from leveret.management.pacing import in_slices, paced_filter, paced_map
from leveret.management.sampling import COUNTERS, READY, Sampler, reading_of
from leveret.names import DEFAULT_EXCHANGE
from leveret.quantities import counted, duration
from leveret.queues.arguments import STREAM
from leveret.queues.queue import Queue
from leveret.queues.settings import UNLIMITED
from leveret.vhost.vhost import VirtualHost
from leveret.wire.errors import ChannelError

_MOST_OF_A_KIND = 3
_MOST_PEEKS = 8
_RECENT_SECONDS = 120
_LONG_HOLD_MS = 60_000  # or a tenth of the consumer's time-out, if that is less
_FULLEST_CHANNELS = link("channels", sort="-messages_unacknowledged")
_DROPPED = COUNTERS.index("unroutable_dropped")
_RETURNED = COUNTERS.index("unroutable_returned")


class Concern(NamedTuple):
    """It reads as the subject followed by the finding."""

    subject: str
    finding: str
    advice: str
    address: str
    is_grave: bool = False


async def concerns(visit: Visit, vhosts: Sequence[VirtualHost]) -> list[Concern]:
    queues = [queue for vhost in vhosts for queue in vhost.queues.values()]
    untended = await paced_filter(_is_untended, queues)
    dead = await _dead_letter_queues(visit, queues, untended)
    sampler = visit.node.sampler
    growing = await paced_filter(lambda q: q not in dead and _is_growing(sampler, q), untended)
    unroutable = await paced_map(lambda vhost: _unroutable(sampler, vhost), vhosts)
    holds = await paced_map(_long_hold, await _channels_holding(queues))
    return [
        *_outages(visit),
        *_abridged([each for each in map(_lost_dead_letters, vhosts) if each], "vhost", "vhosts"),
        *await _growing(growing),
        *_abridged([each for each in unroutable if each], "vhost", "vhosts"),
        *_abridged([each for each in holds if each], "consumer", _FULLEST_CHANNELS),
        *map(_dead_letters, dead),
    ]


def _abridged(found: list[Concern], noun: str, address: str, count: int = 0) -> list[Concern]:
    more = max(count, len(found)) - _MOST_OF_A_KIND
    rest = Concern("", f"{counted(more, f'more {noun}')} like that", "", address)
    return found[:_MOST_OF_A_KIND] + ([rest] if more > 0 else [])


def _outages(visit: Visit) -> Iterable[Concern]:
    for name, runner in visit.node.vhosts.runners.items():
        if runner.problem is not None and visit.operator.may_monitor(name):
            yield Concern(name, "is down", str(runner.problem), link("vhost", name=name), True)
    if expiring := health.certificate_expiration(visit.node, "2", "weeks"):
        yield Concern("", expiring.capitalize(), "Clients that use TLS will be refused.", "", True)


def _is_untended(queue: Queue) -> bool:
    """Streams are meant to keep messages, and so is a queue that delays them by a TTL."""
    if queue.consumers or not queue.tally.ready or queue.spec.type == STREAM:
        return False
    return queue.settings.message_ttl == UNLIMITED or queue.settings.dead_letter_exchange is None


def _is_growing(sampler: Sampler, queue: Queue) -> bool:
    traffic, reading = queue.traffic, reading_of(queue)
    if traffic.got or traffic.got_no_ack:  # it is polled, so only the trend can tell
        return sampler.rates(queue, reading)[READY] > 0
    changed = sampler.last_active(queue, reading)
    is_recent = changed is None or time.monotonic() - changed < _RECENT_SECONDS
    return is_recent and traffic.published > 0


async def _deepest(queues: Iterable[Queue], count: int) -> list[Queue]:
    deepest: list[Queue] = []
    async for some in in_slices(queues):
        deepest = heapq.nlargest(count, chain(deepest, some), key=attrgetter("tally.ready"))
    return deepest


async def _growing(queues: list[Queue]) -> list[Concern]:
    found = [
        Concern(
            queue.name,
            "is growing, and has no consumers",
            f"{counted(queue.tally.ready, 'message')} waiting",
            object_link("queue", queue.host.name, queue.name),
        )
        for queue in await _deepest(queues, _MOST_OF_A_KIND)
    ]
    return _abridged(found, "queue", link("queues", sort="-messages_ready"), len(queues))


async def _dead_letter_queues(
    visit: Visit, queues: list[Queue], untended: list[Queue]
) -> list[Queue]:
    """Those that a dead-letter exchange leads to, and whose first message has indeed died."""
    senders = await paced_filter(lambda q: q.settings.dead_letter_exchange is not None, queues)
    exchanges = {(q.host, q.settings.dead_letter_exchange) for q in senders}
    keys = {(q.host, q.settings.dead_letter_key) for q in senders}

    def may_get_them(queue: Queue) -> bool:
        vhost = cast(VirtualHost, queue.host)
        return ((vhost, "") in exchanges and (vhost, queue.name) in keys) or any(
            (vhost, binding.source) in exchanges for binding in queue.inbound
        )

    takers = await paced_filter(may_get_them, untended if senders else ())
    likely = await _deepest(takers, _MOST_PEEKS)
    return [queue for queue in likely if await _starts_with_dead_letter(visit, queue)]


async def _starts_with_dead_letter(visit: Visit, queue: Queue) -> bool:
    if not visit.may(READ, queue.host.name, queue.name):
        return False
    first_only = browsing.BrowseForm(header="x-death", count=1, truncate=0, seconds=1e-9)
    try:
        page = await browsing.browse_queue(visit.operator, queue.host.name, queue.name, first_only)
    except ChannelError:
        return False  # deleted in the meantime
    return bool(page["items"])


def _dead_letters(queue: Queue) -> Concern:
    finding = f"holds {counted(queue.tally.ready, 'dead letter')}"
    address = link("messages", vhost=queue.host.name, name=queue.name)
    return Concern(queue.name, finding, "See why they died, and redrive them", address)


def _lost_dead_letters(vhost: VirtualHost) -> Concern | None:
    if not (count := vhost.forwarder.lost_dead_letters):
        return None
    finding = f"{counted(count, 'dead letter')} dropped in vhost {vhost.name}"
    advice = "No queue took them. The broker's log names their queues"
    return Concern("", finding, advice, link("map", vhost=vhost.name))


def _unroutable(sampler: Sampler, vhost: VirtualHost) -> Concern | None:
    if not vhost.traffic.unroutable_dropped and not vhost.traffic.unroutable_returned:
        return None
    increase = sampler.charted_increase(vhost)
    dropped, returned = increase[_DROPPED], increase[_RETURNED]
    if dropped + returned <= 0:
        return None
    worst = max(vhost.exchanges.values(), key=lambda e: e.published_in - e.published_out)
    suspect = (worst.name or DEFAULT_EXCHANGE) if worst.published_in > worst.published_out else None
    advice = f"{dropped:,} dropped and {returned:,} returned in the last ten minutes"
    return Concern(
        "",
        f"{counted(dropped + returned, 'unroutable message')} in vhost {vhost.name}",
        advice + (f". Check the bindings of {suspect}" if suspect else ""),
        link("map", vhost=vhost.name, exchange=suspect),
    )


async def _channels_holding(queues: list[Queue]) -> list[Deliveries]:
    def holders(queue: Queue) -> list[Deliveries]:
        return [c.deliveries for c in queue.consumers if c.unacked and isinstance(c, Subscription)]

    found = await paced_map(holders, await paced_filter(attrgetter("consumers"), queues))
    return list(dict.fromkeys(deliveries for each in found for deliveries in each))


def _long_hold(deliveries: Deliveries) -> Concern | None:
    delivery = deliveries.unacked.most_overdue()
    if delivery is None or not isinstance(consumer := delivery.recipient, Subscription):
        return None
    queue = consumer.queue
    left = delivery.due - queue.scheduler.real_now
    if (held := consumer.timeout - left) < min(_LONG_HOLD_MS, consumer.timeout // 10):
        return None
    return Concern(
        queue.name,
        f"has a consumer sitting on {counted(consumer.unacked, 'unacked message')}",
        f"Held for {duration(held / 1000)}. Its channel times out in {duration(left / 1000)}",
        object_link("queue", queue.host.name, queue.name),
    )
