"""Deletes, moves and redrives chosen messages. Each move is in one batch of the journal."""

from collections import Counter
from collections.abc import Callable

from leveret.queues.arguments import STREAM
from leveret.queues.queue import Queue
from leveret.scheduling import Steps, Task
from leveret.storage.message import Message
from leveret.vhost import notes
from leveret.vhost.browsing import START, UNACKED, Entry, Position, Walk
from leveret.vhost.deaths import last_death
from leveret.vhost.vhost import VirtualHost
from leveret.wire.errors import AmqpError, NotFound, PreconditionFailed
from leveret.wire.properties import Properties

_MOST_REASONS = 20

# The queue that a message should go to, and the message as it should arrive.
Transfer = tuple[Queue, Message]


class Removal:
    """Takes messages out of a queue: to where `transfer` says, or else to nowhere.

    A message for which `transfer` raises stays, and is counted in `skipped` by reason.
    """

    def __init__(
        self,
        vhost: VirtualHost,
        source: Queue,
        wanted: Callable[[Entry], bool],
        transfer: Callable[[Message], Transfer] | None = None,
        limit: int | None = None,
    ) -> None:
        if source.spec.type == STREAM:
            raise PreconditionFailed(f"messages cannot be taken out of stream {source.describe()}")
        self.count = 0
        self.skipped: Counter[str] = Counter()
        self._vhost = vhost
        self._wanted = wanted
        self._transfer = transfer
        self._limit = limit
        self._walk = Walk(source, self._visit, writes=True)

    def steps(self, positions: list[Position] | None, task: Task) -> Steps:
        """With no positions, it goes through the whole queue."""
        if positions is None:
            yield from self._walk.onward_from(START, task)
        else:
            yield from self._walk.over(positions, task)
        self._vhost.store.promise()

    def _visit(self, entry: Entry) -> bool:
        try:
            if self._wanted(entry):
                self._take(entry)
                self.count += 1
        except AmqpError as error:
            known = str(error) in self.skipped or len(self.skipped) < _MOST_REASONS
            self.skipped[str(error) if known else "other reasons"] += 1
        return self.count != self._limit

    def _take(self, entry: Entry) -> None:
        if entry.status == UNACKED:
            raise PreconditionFailed("a consumer holds the message")
        if self._transfer is not None:
            target, message = self._transfer(entry.message)
            if target.deleted:
                raise NotFound(f"no {target.describe()}")
            if not target.has_room(message) or _would_overflow(target, message):
                raise PreconditionFailed(f"{target.describe()} is full")
            self._walk.hold()
            target.enqueue(message, Properties(message.properties))
        self._walk.remove()


def _would_overflow(queue: Queue, message: Message) -> bool:
    """Such a queue would make room by dropping its oldest message, which a move must not cost."""
    limits, tally = queue.settings, queue.tally
    if not limits.drops_head or queue.spec.type == STREAM:
        return False
    size = tally.ready_bytes + message.body_size
    return tally.ready >= limits.max_length or size > limits.max_bytes


def onward_to(queue: Queue, message: Message) -> Transfer:
    """For a move. Its next death starts a new history, or the old one might look like a cycle."""
    if not notes.was_dead_lettered(message):
        return queue, message
    note = notes.write(notes.blind_keys(message), False)
    return queue, Message(message.address, message.properties, message.body, note)


def back_to_origin(find_queue: Callable[[str], Queue], message: Message) -> Transfer:
    """For a redrive: the queue that it died in, with the exchange and key that it had there."""
    death = last_death(Properties(message.properties))
    if death is None:
        raise PreconditionFailed("the message has no x-death header that names a queue")
    queue, address = death
    restored = Message(address or message.address, message.properties, message.body, message.note)
    return find_queue(queue), restored
