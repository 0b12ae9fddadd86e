"""The way out of a queue."""

from typing import Final

from mypy_extensions import i64, mypyc_attr

from leveret.storage.message import Message
from leveret.storage.page import Page

# How a delivery can end.
ACKED: Final = 0
DISCARDED: Final = 1  # rejected or nacked, without requeue
RETURNED: Final = 2  # nacked with requeue, or recovered
FAILED: Final = 3  # rejected with requeue, or its consumer was lost
INTERRUPTED: Final = 4  # by the broker stopping, which is not the message's fault


@mypyc_attr(allow_interpreted_subclasses=True)
class Consumer:
    def __init__(self, no_ack: bool) -> None:
        self.no_ack = no_ack
        self.exclusive = False
        self.priority = 0
        self.prefetch: i64 = 0
        self.unacked: i64 = 0
        self.active = False  # subscribed, and not standing by for a single active consumer
        # Its neighbours in its queue's rotation, while it is in it.
        self.before: Consumer | None = None
        self.after: Consumer | None = None

    def has_credit(self) -> bool:
        """Whether it can take a message. After a no, it calls its queue's `wake` when it can."""
        raise NotImplementedError

    def deliver(self, message: Message, redelivered: bool, page: Page | None, slot: i64) -> None:
        """Unless `no_ack`, it must later pass the page and slot to its queue's `settle`."""
        raise NotImplementedError

    def on_queue_deleted(self) -> None:
        raise NotImplementedError
