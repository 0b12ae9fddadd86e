"""Shows the way that a message would take, without sending one."""

from collections.abc import Generator, Iterator
from typing import NamedTuple, cast

from leveret.queues.queue import Queue
from leveret.routing.bindings import Binding
from leveret.routing.exchange import Exchange, make_matcher
from leveret.routing.router import requested_delay
from leveret.vhost.vhost import VirtualHost
from leveret.wire.properties import Properties


class Hop(NamedTuple):
    source: str
    destination: str
    to_exchange: bool
    via: str  # "binding", "default" (a queue's name) or "alternate"
    bindings: list[Binding]


class Explanation:
    """It is complete once `work` is exhausted. The vhost may change between any two steps."""

    def __init__(self, vhost: VirtualHost, keys: list[bytes], properties: Properties) -> None:
        self.hops: list[Hop] = []
        self.queues: dict[str, None] = {}
        self.remarks: list[str] = []  # delays, and why an exchange sends it nowhere
        self._vhost = vhost
        self._keys = list(dict.fromkeys(keys))
        self._properties = properties
        self._exchanges: list[Exchange] = []
        self._seen: set[Exchange] = set()

    def work(self, start: Exchange) -> Iterator[None]:
        if start.internal:
            self.remarks.append(
                f"exchange '{start.name}' is internal: clients may not publish to it"
            )
        self._reach(start)
        for exchange in self._exchanges:
            yield from self._leave(exchange)

    def _leave(self, exchange: Exchange) -> Iterator[None]:
        if exchange.delay_line is not None and (delay := requested_delay(self._properties)):
            self.remarks.append(f"exchange '{exchange.name}' would hold it for {delay} ms first")
        keys = self._keys if exchange.matcher.reads_key() else self._keys[:1]
        targets: dict[object, None] = {}
        for key in keys:
            targets |= dict.fromkeys(exchange.matcher.match(key, self._properties))
            yield
        for target in cast(dict[Queue | Exchange, None], targets):
            bindings = yield from self._bindings_between(exchange, target, keys)
            via = "binding" if exchange.name else "default"
            self._hop(exchange, target, via, bindings)
            yield
        if not targets:
            self.remarks.append(_why_nowhere(self._vhost, exchange))
            if exchange.alternate is not None and exchange.alternate in self._vhost.exchanges:
                self._hop(exchange, self._vhost.exchanges[exchange.alternate], "alternate", [])

    def _bindings_between(
        self, exchange: Exchange, target: Queue | Exchange, keys: list[bytes]
    ) -> Generator[None, None, list[Binding]]:
        """Those that match."""
        candidates = [each for each in target.inbound if each.source == exchange.name]
        if len(candidates) < 2:
            return candidates
        matching = []
        for binding in candidates:
            alone = make_matcher(exchange.spec.type, exchange.spec.arguments)
            alone.add(binding)
            for key in keys:
                yield
                if alone.match(key, self._properties):
                    matching.append(binding)
                    break
        return matching

    def _hop(
        self, source: Exchange, target: Queue | Exchange, via: str, bindings: list[Binding]
    ) -> None:
        self.hops.append(Hop(source.name, target.name, isinstance(target, Exchange), via, bindings))
        if isinstance(target, Exchange):
            self._reach(target)
        else:
            self.queues[target.name] = None

    def _reach(self, exchange: Exchange) -> None:
        if exchange not in self._seen:
            self._seen.add(exchange)
            self._exchanges.append(exchange)


def _why_nowhere(vhost: VirtualHost, exchange: Exchange) -> str:
    if not exchange.name:
        return "the default exchange routes by queue name, and no queue is named as the key"
    if not exchange.bindings:
        reason = f"exchange '{exchange.name}' has no bindings"
    else:
        what = "headers" if exchange.matcher.reads_properties() else "routing key"
        reason = (
            f"none of the {len(exchange.bindings)} binding(s) of {exchange.spec.type} exchange "
            f"'{exchange.name}' matches the {what}"
        )
    if exchange.alternate is not None and exchange.alternate not in vhost.exchanges:
        reason += f", and its alternate '{exchange.alternate}' does not exist"
    return reason
