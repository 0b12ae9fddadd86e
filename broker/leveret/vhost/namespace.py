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
from leveret.scheduling import NEXT_TURN, TURN_BUDGET, Steps, Task
from leveret.storage.message import Message
from leveret.storage.page import Depths
from leveret.storage.store import Store
from leveret.vhost import stored
from leveret.vhost.forwarding import Forwarder
from leveret.vhost.policies import VhostConfig, alternate_of, settings_for

BUILT_IN_EXCHANGES: Final = {
    "amq.direct": "direct",
    "amq.fanout": "fanout",
    "amq.topic": "topic",
    "amq.headers": "headers",
    "amq.match": "headers",
    "amq.rabbitmq.log": "topic",
    "amq.rabbitmq.trace": "topic",
}
_CLOSE_WORK: Final = 8
_UNBIND_WORK: Final = 8
_UNBINDS_PER_TURN: Final = TURN_BUDGET // _UNBIND_WORK


class Namespace(QueueHost):
    """A queue or exchange goes at once. If it had many bindings, they follow over later turns."""

    def __init__(self, name: str, store: Store, config: VhostConfig) -> None:
        super().__init__(name)
        self.store = store
        self.config = config
        self.queues_by_creator: Counter[str] = Counter()
        self.depths = Depths()  # of the listed queues
        self.queues_created = 0
        self.queues_deleted = 0
        self.stopping = False
        self._halted = False
        self.version: i64 = 1  # changes with anything that could change a route
        self.queues: dict[str, Queue] = {}
        self.unlisted_queues: dict[str, Queue] = {}
        self.exchanges: dict[str, Exchange] = {}
        self.loose_bindings: list[Binding] = []  # of what has been removed
        self._removed_queues: dict[str, Queue] = {}  # both are kept while bindings are loose
        self._removed_exchanges: dict[str, Exchange] = {}
        self._tidy_task = Task(self._tidy)
        self._waiting_for_tidy: list[Task] = []
        self.router = Router(self.exchanges, store.scheduler)
        self.forwarder = Forwarder(self, self.exchanges, self.queues, self.router, store.journal)
        self.exchanges[""] = Exchange(
            ExchangeSpec("", "direct", True, False, False, {}),
            NameMatcher(self.queues, self.unlisted_queues),
        )
        for built_in, kind in BUILT_IN_EXCHANGES.items():
            spec = ExchangeSpec(built_in, kind, True, False, "rabbitmq" in built_in, {})
            self.exchanges[built_in] = Exchange(spec, make_matcher(kind, {}))

    def add_exchange(self, spec: ExchangeSpec, backlog_id: int = 0) -> Exchange:
        if (namesake := self._removed_exchanges.get(spec.name)) is not None:
            self._remove_now(self._bindings_of(namesake))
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
        if (namesake := self._removed_queues.get(spec.name)) is not None:
            self._remove_now(list(namesake.inbound))
        settings = settings_for(self.config, spec) if listed else QueueSettings(spec.type, {})
        backlog = self.store.backlog(backlog_id)
        queue: Queue
        if spec.type == STREAM:
            queue = Stream(spec, settings, backlog, self)
        else:
            queue = WorkQueue(spec, settings, backlog, self)
        queue.configure(settings)
        if listed:
            self.queues[spec.name] = queue
            queue.tally.count_towards(self.depths)
            self.queues_by_creator[spec.creator] += 1
            self.queues_created += 1
        else:
            self.unlisted_queues[spec.name] = queue
        self.version += 1
        return queue

    def save_queue(self, queue: Queue) -> None:
        if queue.journaled:
            value = stored.queue_value(queue.spec, queue.backlog.id)
            self.store.define(stored.queue_key(queue.name), value)

    def add_binding(self, binding: Binding) -> None:
        self.exchanges[binding.source].add(binding)
        _inbound_at_end_of(binding)[binding] = None
        self.version += 1

    def save_binding(self, binding: Binding) -> None:
        if _is_durable(self.exchanges[binding.source], binding):
            self.store.define(stored.binding_key(binding), stored.binding_value(binding))

    def remove_queue(self, queue: Queue) -> None:
        if self.queues.pop(queue.name, None) is not None:
            self.queues_by_creator[queue.spec.creator] -= 1
            self.queues_deleted += 1
        else:
            del self.unlisted_queues[queue.name]
        if queue.owner is not None:
            queue.owner.remove(queue)
        self._removed_queues[queue.name] = queue
        self.remove_bindings(list(queue.inbound))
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
        self._remove_some(bindings)
        self.loose_bindings += bindings
        self._continue_tidying()

    def is_loose(self, binding: Binding) -> bool:
        """Whether one of its ends has been removed, so that it is only waiting to follow."""
        if not self.loose_bindings:
            return False
        end = binding.destination
        if binding.source not in self.exchanges:
            return True
        if isinstance(end, Exchange):
            return self.exchanges.get(end.name) is not end
        return cast(Queue, end).deleted

    def is_tidy(self, waiter: Task) -> bool:
        """Whether no binding is loose. If any is, the waiter runs when none is."""
        if self.loose_bindings:
            self._waiting_for_tidy.append(waiter)
        return not self.loose_bindings

    def _tidy(self) -> None:
        self._remove_some(self.loose_bindings)
        self._continue_tidying()

    def _continue_tidying(self) -> None:
        if self.loose_bindings:
            self.store.scheduler.later(self._tidy_task)
            return
        self._removed_queues.clear()
        self._removed_exchanges.clear()
        while self._waiting_for_tidy:
            self.store.scheduler.soon(self._waiting_for_tidy.pop())

    def _remove_now(self, bindings: list[Binding]) -> None:
        """Bindings are known by names, so old ones must be gone before a name is used again."""
        while bindings:
            self._remove_some(bindings)

    def _remove_some(self, bindings: list[Binding]) -> None:
        self.router.finish_journeys()
        removed = 0
        while bindings and removed < _UNBINDS_PER_TURN:
            binding, removed = bindings.pop(), removed + 1
            live = self.exchanges.get(binding.source)
            source = live or self._removed_exchanges.get(binding.source)
            if source is not None and source.bindings.get(binding.identity()) is binding:
                self._unlink(source, binding)
                if source is live and source.spec.auto_delete and not source.bindings:
                    bindings += self._take_out(source)
        self.store.scheduler.spend(removed * _UNBIND_WORK)
        self.version += 1

    def _take_out(self, exchange: Exchange) -> list[Binding]:
        """Returns its bindings, for the caller to remove."""
        self.router.finish_journeys()
        self._removed_exchanges[exchange.name] = exchange
        del self.exchanges[exchange.name]
        if isinstance(exchange.delay_line, Queue):
            self._end(exchange.delay_line)
        if exchange.spec.durable:
            self.store.forget(stored.exchange_key(exchange.name))
        return self._bindings_of(exchange)

    def _bindings_of(self, exchange: Exchange) -> list[Binding]:
        return list(exchange.bindings.values()) + list(exchange.inbound)

    def _unlink(self, source: Exchange, binding: Binding) -> None:
        if _is_durable(source, binding):
            self.store.forget(stored.binding_key(binding))
        _detach(source, binding)

    def keeps_up(self, waiter: Task) -> bool:
        if self._halted or not self.forwarder.broadcast.is_over(waiter):
            return False
        return self.store.keeps_up(waiter)

    def lacks_disk(self) -> bool:
        return self.store.contents.folder.is_full()

    def dead_letter(self, queue: Queue, message: Message, fate: i64, must_arrive: bool) -> bool:
        return not self._halted and self.forwarder.dead_letter(queue, message, fate, must_arrive)

    def remove_unused(self, queue: Queue) -> None:
        # Consumers that a stopping broker sends away will be back.
        if not queue.deleted and not self.stopping:
            self.remove_queue(queue)

    def halt(self) -> None:
        """From now on no message moves, and what is stored stays as it is."""
        self.forwarder.broadcast.hurry()
        self.stopping = self._halted = True
        self.loose_bindings.clear()  # the next start drops them
        self._continue_tidying()
        for queue in self._all_queues():
            queue.deleted = True

    def _all_queues(self) -> list[Queue]:
        lines = [each.delay_line for each in self.exchanges.values()]
        return [line for line in lines if isinstance(line, Queue)] + list(self.queues.values())

    def close_queues(self) -> Steps:
        """For a Job, after `halt`: stops every timer and consumer."""
        for queue in self._all_queues():
            queue.close()
            if not self.store.scheduler.spend(_CLOSE_WORK):
                yield NEXT_TURN

    def dismantle(self, task: Task) -> Steps:
        """For a Job, once the store has closed: frees its objects a few at a time."""
        scheduler = self.store.scheduler
        while self.exchanges:
            exchange = self.exchanges.popitem()[1]
            bindings = list(exchange.bindings.values())
            while bindings:
                _detach(exchange, bindings.pop())
                if not scheduler.spend(_UNBIND_WORK):
                    yield NEXT_TURN
            if not scheduler.spend(_CLOSE_WORK):
                yield NEXT_TURN
        while self.queues:
            self.queues.popitem()
            if not scheduler.spend(_CLOSE_WORK):
                yield NEXT_TURN


def _detach(source: Exchange, binding: Binding) -> None:
    source.remove(binding)
    del _inbound_at_end_of(binding)[binding]


def _inbound_at_end_of(binding: Binding) -> dict[Binding, None]:
    end = binding.destination
    return end.inbound if isinstance(end, Exchange) else cast(Queue, end).inbound


def _is_durable(source: Exchange, binding: Binding) -> bool:
    target = binding.destination
    durable = target.spec.durable if isinstance(target, Exchange) else cast(Queue, target).journaled
    return durable and source.spec.durable
