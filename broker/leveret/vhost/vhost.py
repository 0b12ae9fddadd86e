"""The operations on a vhost's topology. Every interface comes through here, so rules exist once."""

from typing import Final, final

from leveret.buckets import Buckets
from leveret.queues.arguments import (
    ARGUMENTS,
    CLASSIC,
    check_type_allows,
    parse_arguments,
)
from leveret.queues.queue import Queue
from leveret.queues.settings import QueueSpec
from leveret.queues.traffic import SIZE_BUCKETS, Traffic
from leveret.routing.bindings import Binding, binding_id
from leveret.routing.exchange import Exchange, ExchangeSpec
from leveret.routing.headers import HeadersMatcher
from leveret.scheduling import NEXT_TURN, Steps, Task
from leveret.storage.store import Store
from leveret.vhost import checks
from leveret.vhost.checks import clean_name
from leveret.vhost.namespace import Namespace
from leveret.vhost.policies import VhostConfig, alternate_of, settings_for
from leveret.vhost.restore import restore
from leveret.wire.errors import (
    AccessRefused,
    NotFound,
    PreconditionFailed,
    ResourceError,
    ResourceLocked,
)
from leveret.wire.tables import Table

REPLY_QUEUE: Final = "amq.rabbitmq.reply-to"
_POLICY_WORK: Final = 64
_EARLIER_ARGUMENTS_KEPT: Final = 16

# A connection's exclusive queues. It also stands for that connection in every operation.
Owner = set[Queue]


@final
class VirtualHost(Namespace):
    """A change is not safe on disk until the journal has stored `store.last_promise`."""

    def __init__(self, name: str, store: Store, config: VhostConfig | None = None) -> None:
        super().__init__(name, store, config or VhostConfig())
        self.spelling = checks.Spelling()
        self.traffic = Traffic()
        self.body_sizes = Buckets(SIZE_BUCKETS)
        self.queues_declared = 0
        restore(self)

    def apply_config(self, task: Task) -> Steps:
        """For a Job: brings what exists into line with `config`."""
        scheduler = self.store.scheduler
        for exchange in list(self.exchanges.values()):
            exchange.alternate = alternate_of(self.config, exchange.spec)
            self.version += 1
            if not scheduler.spend(_POLICY_WORK):
                yield NEXT_TURN
        for queue in list(self.queues.values()):
            if not queue.deleted:
                queue.configure(settings_for(self.config, queue.spec))
            if not scheduler.spend(_POLICY_WORK):
                yield NEXT_TURN

    def exchange(self, name: str) -> Exchange:
        exchange = self.exchanges.get(name) or self.exchanges.get(clean_name(name))
        if exchange is None:
            raise NotFound(f"no {self.describe('exchange', name)}")
        return exchange

    def declare_exchange(self, spec: ExchangeSpec) -> Exchange:
        spec = spec._replace(name=clean_name(spec.name))
        checks.check_not_default(spec.name)
        described = self.describe("exchange", spec.name)
        checks.check_exchange_arguments(spec, described)
        self.spelling.check(spec.arguments, checks.EXCHANGE_ARGUMENTS, described)
        exchange = self.exchanges.get(spec.name)
        if exchange is not None:
            checks.check_same_exchange(spec, exchange.spec, described)
            return exchange
        checks.check_new_name("exchange", spec.name)
        exchange = self.add_exchange(spec)
        self.save_exchange(exchange)
        return exchange

    def delete_exchange(self, name: str, if_unused: bool) -> None:
        name = clean_name(name)
        checks.check_not_default(name)
        if name.startswith("amq."):
            raise AccessRefused(f"deletion of system {self.describe('exchange', name)} not allowed")
        exchange = self.exchanges.get(name)
        if exchange is None:
            return
        if if_unused and exchange.bindings:
            raise PreconditionFailed(f"{self.describe('exchange', name)} in use")
        self.remove_exchange(exchange)

    def queue(self, name: str, owner: Owner | None) -> Queue:
        """An owner of None is an operator, whom exclusive queues are not closed to."""
        queue = self.queues.get(name) or self.queues.get(clean_name(name))
        if queue is None:
            raise NotFound(f"no {self.describe('queue', name)}")
        if owner is not None and queue.owner is not None and queue.owner is not owner:
            raise _locked(queue)
        return queue

    def has_leaving_queue(self, name: str) -> bool:
        queue = self.queues.get(clean_name(name))
        return queue is not None and queue.is_leaving()

    def make_way_for(self, name: str, waiter: Task) -> bool:
        """A declaration waits until this is true, or it would find a queue that is about to go."""
        queue = self.queues.get(clean_name(name))
        return queue is None or queue.leave_if_unused(waiter) or self._keep_waiting_for(queue)

    def may_empty(self, queue: Queue, moment: int, waiter: Task) -> bool:
        """A purge or deletion that is asked for at that moment waits until this is true."""
        return queue.has_sent_dead_letters(moment, waiter) or self._keep_waiting_for(queue)

    def _keep_waiting_for(self, queue: Queue) -> bool:
        if self.lacks_disk():
            raise ResourceError(f"the disk has no room for dead letters of {queue.describe()}")
        return False

    def declare_queue(
        self,
        name: str,
        durable: bool,
        auto_delete: bool,
        arguments: Table,
        owner: Owner | None,
        creator: str = "",
    ) -> Queue:
        """With an owner, the queue is exclusive to it. With no name, it is given one."""
        given = clean_name(name)
        name = given or checks.generated_name("amq.gen-")
        described = self.describe("queue", name)
        can_be_any_type = bool(given) and durable and not auto_delete and owner is None
        default_type = self.config.default_queue_type
        queue_type = checks.queue_type(arguments, default_type, can_be_any_type, described)
        spec = QueueSpec(name, queue_type, durable, auto_delete, arguments, creator)
        self.queues_declared += 1
        self.spelling.check(arguments, ARGUMENTS, described)
        queue = self.queues.get(name)
        if queue is not None:
            if queue.owner is not owner:
                raise _locked(queue)
            if owner is not None:  # it ends with its connection, durable or not
                spec = spec._replace(durable=queue.spec.durable)
            checks.check_same_queue(spec, queue.spec, described)
            queue.touch()
            return queue
        checks.check_new_name("queue", given)
        if not given and queue_type != CLASSIC:
            raise PreconditionFailed(f"Cannot declare a server-named queue for type {queue_type}")
        checks.check_new_queue(spec, owner is not None, described)
        limit = self.config.max_queues
        if limit is not None and len(self.queues) >= limit:
            raise PreconditionFailed(
                f"cannot declare queue '{name}': queue limit in vhost '{self.name}' ({limit}) "
                "is reached"
            )
        queue = self.add_queue(spec)
        if owner is not None:
            queue.owner, queue.journaled = owner, False
            owner.add(queue)
        self.save_queue(queue)
        return queue

    def change_arguments(self, queue: Queue, arguments: Table) -> None:
        """Keeps its messages. A client that declares it as it was before still succeeds."""
        spec, described = queue.spec, queue.describe()
        if parse_arguments(arguments, described).get("x-queue-type", spec.type) != spec.type:
            raise PreconditionFailed(f"the type of {described} cannot be changed")
        check_type_allows(spec.type, arguments, described)
        self.spelling.check(arguments, ARGUMENTS, described)
        earlier = [
            table for table in (*spec.earlier_arguments, spec.arguments) if table != arguments
        ]
        if len(earlier) > _EARLIER_ARGUMENTS_KEPT:
            del earlier[1]  # the first stays: it is the one that applications were written with
        queue.spec = spec._replace(arguments=arguments, earlier_arguments=tuple(earlier))
        queue.configure(settings_for(self.config, queue.spec))
        self.save_queue(queue)

    def open_reply_queue(self) -> Queue:
        """For direct reply-to: a queue that is not listed, and goes with its one consumer."""
        name = checks.generated_name(f"{REPLY_QUEUE}.")
        return self.add_queue(QueueSpec(name, CLASSIC, False, True, {}), listed=False)

    def delete_queue(self, name: str, if_unused: bool, if_empty: bool, owner: Owner | None) -> int:
        if clean_name(name) not in self.queues:
            return 0
        queue = self.queue(name, owner)
        count: int = queue.message_count()
        if if_unused and queue.consumers:
            raise PreconditionFailed(f"{queue.describe()} in use")
        if if_empty and queue.tally.live > queue.tally.held:
            raise PreconditionFailed(f"{queue.describe()} not empty")
        self.remove_queue(queue)
        return count

    def purge_queue(self, name: str, owner: Owner | None) -> int:
        queue = self.queue(name, owner)
        count: int = queue.purge()
        if queue.journaled:
            self.store.promise()
        return count

    def bind(
        self, source: str, destination: Queue | Exchange, key: str, arguments: Table
    ) -> Binding:
        checks.check_not_default(source)
        exchange = self.exchange(source)
        identity = binding_id(isinstance(destination, Exchange), destination.name, key, arguments)
        checks.check_not_default(destination.name)
        binding = exchange.bindings.get(identity)
        if binding is None:
            binding = Binding(exchange.name, destination, identity, arguments)
            exchange.matcher.check(binding)
            if isinstance(exchange.matcher, HeadersMatcher) and "x-match" not in arguments:
                self.spelling.check(arguments, ["x-match"], self.describe("exchange", source))
            self.add_binding(binding)
            self.save_binding(binding)
        return binding

    def unbind(self, source: str, to_exchange: bool, name: str, key: str, arguments: Table) -> None:
        checks.check_not_default(source)
        checks.check_not_default(name)
        exchange = self.exchanges.get(clean_name(source))
        identity = binding_id(to_exchange, clean_name(name), key, arguments)
        if exchange is not None and identity in exchange.bindings:
            self.remove_bindings([exchange.bindings[identity]])


def _locked(queue: Queue) -> ResourceLocked:
    return ResourceLocked(
        f"cannot obtain exclusive access to locked {queue.describe()}. It could be originally "
        "declared on another connection or the exclusive property value does not match that of "
        "the original declaration."
    )
