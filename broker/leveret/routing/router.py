"""Follows a message through bound exchanges and alternates, to the queues that should get it."""

import math
from typing import Final, final

from mypy_extensions import i64

from leveret.routing.bindings import NOWHERE, Destinations
from leveret.routing.exchange import Exchange
from leveret.routing.topic import Search, TopicMatcher
from leveret.scheduling import TURN_BUDGET, Scheduler
from leveret.wire.properties import MAX_TTL, Properties
from leveret.wire.tables import as_number, as_text

DELAY_HEADER: Final = "x-delay"


def requested_delay(properties: Properties) -> i64:
    """The milliseconds that a message asks a delayed exchange to hold it, or 0."""
    field = properties.header(b"x-delay")
    if field is None:
        return 0
    text = as_text(field)
    try:
        delay = as_number(field) if text is None else float(text)
    except ValueError:
        return 0
    return math.ceil(min(delay, float(MAX_TTL))) if delay is not None and delay > 0 else 0


@final
class Router:
    def __init__(self, exchanges: dict[str, Exchange], scheduler: Scheduler) -> None:
        self.exchanges = exchanges
        self.scheduler = scheduler
        self.under_way: dict[Journey, None] = {}

    def finish_journeys(self) -> None:
        """Call it before a binding or an exchange goes.

        Its replacement may be in a place that a journey has passed, which would then miss both.
        """
        while self.under_way:
            next(iter(self.under_way)).finish()

    def route_at_once(
        self, exchange: Exchange, key: bytes, properties: Properties
    ) -> Destinations | None:
        """None unless one quick match settles it. Then it takes a Journey."""
        matcher = exchange.matcher
        if exchange.exchange_bindings or exchange.delay_line is not None or exchange.taps:
            return None
        found = matcher.match_quickly(key, properties)
        self.scheduler.spend(matcher.effort)
        return found if found or exchange.alternate is None else None


@final
class Journey:
    """One message's way, however long, a turn's worth at a time. Only taps see the message."""

    def __init__(
        self,
        router: Router,
        start: Exchange,
        keys: list[bytes],
        properties: Properties,
        message: object,
    ) -> None:
        self.is_one_off = False  # whether the next message with the same keys needs routing anew
        self._router = router
        self._keys = keys if len(keys) == 1 else list(dict.fromkeys(keys))
        self._properties = properties
        self._message = message
        self._queues: dict[object, None] = {}
        self._to_visit = [start]
        self._seen = {start}
        self._exchange = start
        self._keys_left: i64 = 0  # to match at that exchange
        self._latest_match = NOWHERE
        self._search: Search | None = None

    def advance(self) -> Destinations | None:
        """The queues, once it has found them all."""
        work: i64 = 0
        while self._keys_left or self._to_visit:
            if work >= TURN_BUDGET:
                self._router.scheduler.spend(work)
                self._router.under_way[self] = None
                return None
            work += self._match() if self._keys_left else self._enter(self._to_visit.pop())
        self._router.scheduler.spend(work)
        self.abandon()
        return list(self._queues)

    def abandon(self) -> None:
        if self._router.under_way:
            self._router.under_way.pop(self, None)

    def finish(self) -> Destinations:
        while (queues := self.advance()) is None:
            pass
        return queues

    def _enter(self, exchange: Exchange) -> i64:
        for tap in exchange.taps:
            tap(self._message)
        matcher, delays = exchange.matcher, exchange.delay_line is not None
        self.is_one_off |= delays or len(exchange.taps) > 0 or matcher.reads_properties()
        if delays and requested_delay(self._properties):
            self._queues[exchange.delay_line] = None
        else:
            self._exchange, self._latest_match = exchange, NOWHERE
            self._keys_left = len(self._keys) if matcher.reads_key() else 1
        return 1

    def _match(self) -> i64:
        matcher, key = self._exchange.matcher, self._keys[self._keys_left - 1]
        if isinstance(matcher, TopicMatcher):
            search = self._search = self._search or matcher.search(key)
            work = search.step()
            if not search.is_done():
                return work
            found, self._search = search.destinations(), None
        else:
            found, work = matcher.match(key, self._properties), matcher.effort
        # A CC header can hold thousands of keys, which must not each repeat a wide match.
        if found and found is not self._latest_match:
            self._latest_match = found
            work += len(found) >> 2
            for destination in found:
                self._reach(destination)
        self._keys_left -= 1
        alternate = self._exchange.alternate
        if not (self._keys_left or self._latest_match) and alternate in self._router.exchanges:
            self._reach(self._router.exchanges[alternate])
        return 1 + work

    def _reach(self, destination: object) -> None:
        if not isinstance(destination, Exchange):
            self._queues[destination] = None
        elif destination not in self._seen:
            self._seen.add(destination)
            self._to_visit.append(destination)
