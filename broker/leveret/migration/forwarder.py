"""Publishes into exactly one queue of the target, and says what it confirmed."""

import hashlib

from pamqp.commands import Confirm, Exchange, Queue

from leveret.client.connection import Connection
from leveret.client.errors import ClientError
from leveret.client.mailbox import Delivery, Mailbox
from leveret.migration.definitions import HELPER_PREFIX
from leveret.migration.report import Report
from leveret.wire import tables
from leveret.wire.messages import exchange_of, make_address, routing_key_of
from leveret.wire.properties import USER_ID, Properties

ORIGINAL_USER = "x-original-user-id"


class Forwarder:
    """The default exchange would obey a CC header, and replace the routing key that consumers and
    dead-lettering go by. Where that matters, a message goes through a fanout exchange bound to this
    queue alone. That exchange stays, since Celery retries a task through the one it came by.
    """

    def __init__(
        self, connection: Connection, queue: str, impersonates: bool, report: Report
    ) -> None:
        self._connection = connection
        self._mailbox = Mailbox(connection)
        self._queue = queue
        self._impersonates = impersonates
        self._report = report
        self._helper = ""

    async def start(self) -> None:
        await self._connection.call(Confirm.Select)

    async def forward(self, batch: list[Delivery]) -> list[Delivery]:
        """Returns those that the target has taken."""
        outbox, confirms = self._connection.outbox, self._mailbox.confirms
        first = confirms.published + 1
        for delivery in batch:
            properties = Properties(delivery.properties)
            address = await self._address(delivery.address, properties)
            outbox.publish(address, self._acceptable(properties).raw, delivery.body, True)
            confirms.published += 1
        outbox.flush()
        await self._mailbox.all_answered()
        if self._mailbox.returned:
            raise ClientError("its messages no longer reach it on the target")
        return [each for tag, each in enumerate(batch, first) if tag not in confirms.refused]

    async def _address(self, original: bytes, properties: Properties) -> bytes:
        key = routing_key_of(original)
        direct = key == self._queue.encode() and not properties.has_extra_keys
        if not direct and not self._helper:
            await self._declare_helper()
        if exchange_of(original) or not direct:
            self._report.note(
                "moved messages keep their routing key, but not their exchange's name: they come "
                f"through the default exchange, or through a new one named {HELPER_PREFIX}QUEUE"
            )
        return make_address(b"" if direct else self._helper.encode(), key)

    async def _declare_helper(self) -> None:
        name = HELPER_PREFIX + self._queue
        if len(name.encode()) > 255:
            name = HELPER_PREFIX + hashlib.sha256(self._queue.encode()).hexdigest()
        await self._connection.call(
            Exchange.Declare, exchange=name, exchange_type="fanout", durable=True, auto_delete=True
        )
        await self._connection.call(Queue.Bind, queue=self._queue, exchange=name)
        self._helper = name

    def _acceptable(self, properties: Properties) -> Properties:
        user = self._connection.url.user
        if not properties.has(USER_ID) or self._impersonates:
            return properties
        if (sender := properties.text(USER_ID)) == user.encode():
            return properties
        self._report.note(
            f"other users' user_id became the header {ORIGINAL_USER}, since user '{user}' lacks "
            "the impersonator tag on the target"
        )
        unsigned = properties.replace(USER_ID, b"")
        return unsigned.with_header(ORIGINAL_USER, tables.text_field(sender))
