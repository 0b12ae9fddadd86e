"""What every type of queue has, and what it needs from its vhost."""

from typing import Any

from mypy_extensions import i64

from leveret.queues.consumer import Consumer
from leveret.queues.settings import UNLIMITED, QueueSettings, QueueSpec
from leveret.queues.traffic import Traffic
from leveret.scheduling import NEVER, Task
from leveret.storage.backlog import Backlog
from leveret.storage.message import Message
from leveret.storage.page import Page
from leveret.wire.errors import AccessRefused
from leveret.wire.properties import Properties
from leveret.wire.tables import Table


class QueueHost:
    def __init__(self, name: str) -> None:
        self.name = name
        self.consumer_count = 0
        self.is_forwarding = False  # a dead letter or delayed message, so the next must wait

    def describe(self, kind: str, name: str) -> str:
        return f"{kind} '{name}' in vhost '{self.name}'"

    def keeps_up(self, waiter: Task) -> bool:
        """Whether more messages can be moved now. If not, the waiter runs when it may."""
        raise NotImplementedError

    def lacks_disk(self) -> bool:
        """Whether the room that is left is for consumers' acks, so that no message is sent on."""
        raise NotImplementedError

    def dead_letter(self, queue: Queue, message: Message, fate: i64, must_arrive: bool) -> bool:
        """False if it `must_arrive` and cannot. Then no queue has been given it."""
        raise NotImplementedError

    def remove_unused(self, queue: Queue) -> None:
        raise NotImplementedError


class Queue:
    def __init__(
        self, spec: QueueSpec, settings: QueueSettings, backlog: Backlog, host: QueueHost
    ) -> None:
        self.spec = spec
        self.name = spec.name
        self.settings = settings
        self.backlog = backlog
        self.tally = backlog.tally
        self.host = host
        self.scheduler = backlog.pager.scheduler
        self.owner: set[Queue] | None = None  # if exclusive: its connection's queues
        self.inbound: dict[Any, None] = {}  # its bindings, which are the vhost's concern
        self.journaled = spec.durable
        self.deleted = False
        self.traffic = Traffic()
        self.consumers: dict[Consumer, None] = {}
        self._expiry: Task | None = None
        self._expires_at: i64 = NEVER
        self._unused_since: i64 = NEVER

    def describe(self) -> str:
        return self.host.describe("queue", self.name)

    def configure(self, settings: QueueSettings) -> None:
        """Puts settings into effect: at first, after a restart, and when they change."""
        self.settings = settings
        self.touch()

    def has_room(self, message: Message) -> bool:
        return True

    def stores(self, properties: Properties) -> bool:
        """Whether such a message goes into the journal."""
        return self.journaled and (properties.persistent or self.settings.is_quorum)

    def enqueue(self, message: Message, properties: Properties) -> bool:
        """False if the queue refuses it."""
        raise NotImplementedError

    def message_count(self) -> i64:
        return self.tally.ready

    def subscribe(self, consumer: Consumer, arguments: Table) -> None:
        """Deliveries begin no sooner than the end of the turn."""
        if self.consumers and (consumer.exclusive or next(iter(self.consumers)).exclusive):
            raise AccessRefused(f"{self.describe()} in exclusive use")
        self.consumers[consumer] = None
        self.host.consumer_count += 1
        self.touch()

    def unsubscribe(self, consumer: Consumer) -> None:
        consumer.active = False
        del self.consumers[consumer]
        self.host.consumer_count -= 1
        self.touch()
        if self.spec.auto_delete:
            self.leave_when_it_can()

    def leave_when_it_can(self) -> None:
        """Has it deleted once its dead letters have gone, unless it has consumers by then."""
        self._unused_since = self.scheduler.now
        self._remove_if_unused()

    def _remove_if_unused(self) -> None:
        self.leave_if_unused(Task(self._remove_if_unused))

    def is_leaving(self) -> bool:
        """Whether only its dead letters keep it from being auto-deleted."""
        return self._unused_since != NEVER and not self.consumers and not self.deleted

    def leave_if_unused(self, waiter: Task) -> bool:
        """False if it cannot yet. The waiter then runs later."""
        if self.is_leaving():
            if not self.has_sent_dead_letters(self._unused_since, waiter):
                return False
            self.host.remove_unused(self)
        return True

    def has_sent_dead_letters(self, due_by: i64, waiter: Task) -> bool:
        """A purge or deletion waits for this, or would take them along. The waiter runs later."""
        return True

    def wake(self, consumer: Consumer) -> None:
        """The consumer may have credit again."""
        raise NotImplementedError

    def settle(self, page: Page, slot: i64, outcome: i64) -> None:
        raise NotImplementedError

    def prepare_get(self, waiter: Task) -> bool:
        """Whether `get` can be called now. If not, the waiter runs when it may be."""
        raise NotImplementedError

    def get(self, consumer: Consumer) -> bool:
        """Delivers the next message, if there is one."""
        raise NotImplementedError

    def purge(self) -> i64:
        raise NotImplementedError

    def touch(self) -> None:
        """Notes a use, which restarts the time that `x-expires` allows."""
        if self._expiry is not None:
            self.scheduler.cancel_timer(self._expiry)
        if self.settings.expires != UNLIMITED and not self.consumers and not self.deleted:
            self._expiry = self._expiry or Task(self._expire)
            self._expires_at = self.scheduler.now + self.settings.expires
            self.scheduler.by(self._expires_at, self._expiry)

    def _expire(self) -> None:
        expiry = self._expiry
        # A use in the meantime has set its timer again.
        if expiry is None or expiry.due != NEVER or self.settings.expires == UNLIMITED:
            return
        if not self.consumers and self.has_sent_dead_letters(self._expires_at, expiry):
            self.host.remove_unused(self)

    def close(self) -> None:
        """Ends its life in this process. Its stored messages are the caller's concern."""
        self.deleted = True
        self.touch()
        self._expiry = None
        consumers = list(self.consumers)
        self.consumers.clear()
        self.host.consumer_count -= len(consumers)
        for consumer in consumers:
            consumer.active = False
            consumer.on_queue_deleted()
