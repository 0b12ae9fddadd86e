"""Follows a message through bound exchanges and alternates, to the queues that should get it."""

import math
from typing import Final, final

from mypy_extensions import i64

from leveret.routing.bindings import NOWHERE, Destinations, Matcher
from leveret.routing.exchange import Exchange
from leveret.scheduling import Scheduler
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
        self.is_one_off = False  # whether the next message with the same key needs routing anew
        self._exchanges = exchanges
        self._scheduler = scheduler
        self._walk: i64 = 0

    def route(
        self, exchange: Exchange, key: bytes, properties: Properties, message: object = None
    ) -> Destinations:
        """The message is only for taps to see."""
        if exchange.exchange_bindings or exchange.delay_line is not None or exchange.taps:
            return self.route_keys(exchange, [key], properties, message)
        found = exchange.matcher.match(key, properties)
        self._scheduler.spend(exchange.matcher.effort)
        if not found and exchange.alternate is not None:
            return self.route_keys(exchange, [key], properties, message)
        self.is_one_off = exchange.matcher.reads_properties()
        return found

    def route_keys(
        self, start: Exchange, keys: list[bytes], properties: Properties, message: object = None
    ) -> Destinations:
        self._walk += 1
        self.is_one_off = False
        queues: dict[object, None] = {}
        to_visit = [start]
        while to_visit:
            exchange = to_visit.pop()
            if exchange.walk == self._walk:
                continue
            exchange.walk = self._walk
            for tap in exchange.taps:
                self.is_one_off = True
                tap(message)
            for destination in self._next_hops(exchange, keys, properties):
                if isinstance(destination, Exchange):
                    to_visit.append(destination)
                else:
                    queues[destination] = None
        return list(queues)

    def _next_hops(
        self, exchange: Exchange, keys: list[bytes], properties: Properties
    ) -> Destinations:
        if exchange.delay_line is not None:
            self.is_one_off = True
            if requested_delay(properties):
                return [exchange.delay_line]
        self.is_one_off |= exchange.matcher.reads_properties()
        hops = _match_keys(exchange.matcher, keys, properties)
        self._scheduler.spend(len(keys) * (1 + exchange.matcher.effort))
        if not hops and exchange.alternate is not None and exchange.alternate in self._exchanges:
            return [self._exchanges[exchange.alternate]]
        return hops


def _match_keys(matcher: Matcher, keys: list[bytes], properties: Properties) -> Destinations:
    """A CC header can hold thousands of keys, which must not each add a copy of a wide match."""
    if len(keys) == 1 or not matcher.reads_key():
        return matcher.match(keys[0], properties)
    merged: dict[object, None] = {}
    previous = NOWHERE
    for key in dict.fromkeys(keys):
        found = matcher.match(key, properties)
        if found is not previous:
            merged.update(dict.fromkeys(found))
            previous = found
    return list(merged)
