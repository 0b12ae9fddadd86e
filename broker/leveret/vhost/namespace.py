"""The exchanges, queues and bindings of a vhost, kept in step with its store.

Nothing is checked here. `VirtualHost` adds the rules that clients must follow.
"""

from collections import Counter
from typing import Final, cast

from mypy_extensions import i64

from leveret.queues.arguments import CLASSIC, STREAM
from leveret.queues.delay_line import DelayLine
from leveret.queues.queue import Queue, QueueHost
from leveret.queues.settings import QueueSettings, QueueSpec
from leveret.queues.stream import Stream
from leveret.queues.work_queue import WorkQueue
from leveret.routing.bindings import Binding
from leveret.routing.exchange import DELAYED, Exchange, ExchangeSpec, make_matcher
from leveret.routing.router import Router, requested_delay
from leveret.routing.simple import NameMatcher
from leveret.scheduling import Task
from leveret.storage.message import Message
from leveret.storage.store import Store
from leveret.vhost import stored
from leveret.vhost.forwarding import Forwarder
from leveret.vhost.policies import VhostConfig, alternate_of, queue_values

BUILT_IN_EXCHANGES: Final = {
    "amq.direct": "direct",
    "amq.fanout": "fanout",
    "amq.topic": "topic",
    "amq.headers": "headers",
    "amq.match": "headers",
    "amq.rabbitmq.log": "topic",
    "amq.rabbitmq.trace": "topic",
}


class Namespace(QueueHost):
    def __init__(self, name: str, store: Store, config: VhostConfig) -> None:
        super().__init__(name)
        self.store = store
        self.config = config
        self.queues_by_creator: Counter[str] = Counter()
        self.queues_created = 0
        self.queues_deleted = 0
        self.stopping = False
        self.version: i64 = 1  # changes with anything that could change a route
        self.queues: dict[str, Queue] = {}
        self.exchanges: dict[str, Exchange] = {}
        self.inbound: dict[object, dict[Binding, None]] = {}  # by destination
        self.by_name = NameMatcher()
        self.router = Router(self.exchanges, store.scheduler)
        self.forwarder = Forwarder(self, self.exchanges, self.queues, self.router)
        self.exchanges[""] = Exchange(
            ExchangeSpec("", "direct", True, False, False, {}), self.by_name
        )
        for built_in, kind in BUILT_IN_EXCHANGES.items():
            spec = ExchangeSpec(built_in, kind, True, False, "rabbitmq" in built_in, {})
            self.exchanges[built_in] = Exchange(spec, make_matcher(kind, {}))

    def add_exchange(self, spec: ExchangeSpec, backlog_id: int = 0) -> Exchange:
        exchange = self.exchanges[spec.name] = Exchange(
            spec, make_matcher(spec.type, spec.arguments)
        )
        exchange.alternate = alternate_of(self.config, spec)
        if spec.type == DELAYED:
            line_spec = QueueSpec(spec.name, CLASSIC, spec.durable, False, {})
            backlog = self.store.backlog(backlog_id)
            release = self.forwarder.release_delayed
            exchange.delay_line = DelayLine(line_spec, backlog, self, requested_delay, release)
        self.version += 1
        return exchange

    def save_exchange(self, exchange: Exchange) -> None:
        if exchange.spec.durable:
            line = exchange.delay_line
            backlog_id = line.backlog.id if isinstance(line, Queue) else 0
            value = stored.exchange_value(exchange.spec, backlog_id)
            self.store.define(stored.exchange_key(exchange.name), value)

    def add_queue(self, spec: QueueSpec, backlog_id: int = 0, listed: bool = True) -> Queue:
        settings = self.settings_for(spec) if listed else QueueSettings(spec.type, {})
        backlog = self.store.backlog(backlog_id)
        queue: Queue
        if spec.type == STREAM:
            queue = Stream(spec, settings, backlog, self)
        else:
            queue = WorkQueue(spec, settings, backlog, self)
        queue.configure(settings)
        if listed:
            self.queues[spec.name] = queue
            self.queues_by_creator[spec.creator] += 1
            self.queues_created += 1
        self.by_name.by_name[spec.name.encode()] = [queue]
        self.version += 1
        return queue

    def settings_for(self, spec: QueueSpec) -> QueueSettings:
        return QueueSettings(spec.type, queue_values(self.config, spec))

    def save_queue(self, queue: Queue) -> None:
        if queue.journaled:
            value = stored.queue_value(queue.spec, queue.backlog.id)
            self.store.define(stored.queue_key(queue.name), value)

    def add_binding(self, binding: Binding) -> None:
        self.exchanges[binding.source].add(binding)
        self.inbound.setdefault(binding.destination, {})[binding] = None
        self.version += 1

    def save_binding(self, binding: Binding) -> None:
        if self._is_durable(binding):
            self.store.define(stored.binding_key(binding), stored.binding_value(binding))

    def _is_durable(self, binding: Binding) -> bool:
        target = binding.destination
        durable = (
            target.spec.durable if isinstance(target, Exchange) else cast(Queue, target).journaled
        )
        return durable and self.exchanges[binding.source].spec.durable

    def remove_queue(self, queue: Queue) -> None:
        if self.queues.pop(queue.name, None) is not None:
            self.queues_by_creator[queue.spec.creator] -= 1
            self.queues_deleted += 1
        del self.by_name.by_name[queue.name.encode()]
        if queue.owner is not None:
            del queue.owner[queue]
        self.remove_bindings(list(self.inbound.get(queue, {})))
        self._end(queue)
        if queue.journaled:
            self.store.forget(stored.queue_key(queue.name))

    def _end(self, queue: Queue) -> None:
        queue.close()
        self.store.drop_backlog(queue.backlog, queue.journaled)

    def remove_exchange(self, exchange: Exchange) -> None:
        self.remove_bindings(self._take_out(exchange))

    def remove_bindings(self, bindings: list[Binding]) -> None:
        """Also removes each auto-delete exchange that loses its last binding, however many."""
        while bindings:
            binding = bindings.pop()
            source = self.exchanges.get(binding.source)
            if source is not None and source.bindings.get(binding.identity()) is binding:
                self._unlink(source, binding)
                if source.spec.auto_delete and not source.bindings:
                    bindings += self._take_out(source)
        self.version += 1

    def _take_out(self, exchange: Exchange) -> list[Binding]:
        """Returns the bindings that led to it, for the caller to remove."""
        for binding in list(exchange.bindings.values()):
            self._unlink(exchange, binding)
        del self.exchanges[exchange.name]
        if isinstance(exchange.delay_line, Queue):
            self._end(exchange.delay_line)
        if exchange.spec.durable:
            self.store.forget(stored.exchange_key(exchange.name))
        return list(self.inbound.get(exchange, {}))

    def _unlink(self, source: Exchange, binding: Binding) -> None:
        if self._is_durable(binding):
            self.store.forget(stored.binding_key(binding))
        source.remove(binding)
        inbound = self.inbound[binding.destination]
        del inbound[binding]
        if not inbound:
            del self.inbound[binding.destination]

    def keeps_up(self, waiter: Task) -> bool:
        return self.store.keeps_up(waiter)

    def dead_letter(self, queue: Queue, message: Message, fate: i64, must_arrive: bool) -> bool:
        return self.forwarder.dead_letter(queue, message, fate, must_arrive)

    def remove_unused(self, queue: Queue) -> None:
        # Consumers that a stopping broker sends away will be back.
        if not queue.deleted and not self.stopping:
            self.remove_queue(queue)

    def halt(self) -> None:
        """Stops every timer and consumer, and leaves what is stored as it is."""
        self.stopping = True
        for exchange in self.exchanges.values():
            if isinstance(exchange.delay_line, Queue):
                exchange.delay_line.close()
        for queue in self.queues.values():
            queue.close()
