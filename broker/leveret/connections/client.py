"""What the channels of one connection share."""

from collections.abc import Callable
from typing import Final, final

from mypy_extensions import i64
from pamqp import commands

from leveret.connections.actor import Actor
from leveret.connections.environment import Environment
from leveret.connections.output import Output
from leveret.scheduling import Task
from leveret.vhost.vhost import Owner
from leveret.wire import tables
from leveret.wire.tables import Table

_MOST_HELD: Final = 1 << 20
_ALWAYS_HELD: Final = 4096


def has_capability(client_properties: Table, name: str) -> bool:
    capabilities = tables.as_table(client_properties.get("capabilities", tables.VOID))
    return capabilities.get(name) == tables.TRUE


@final
class Client:
    def __init__(
        self,
        name: str,
        environment: Environment,
        output: Output,
        actor: Actor,
        properties: Table,
        fail: Callable[[Exception, int], None],
    ) -> None:
        self.name = name
        self.scheduler = environment.scheduler
        self.limits = environment.limits
        self.alarms = environment.alarms
        self.claims = environment.claims
        self.output = output
        self.actor = actor
        self.vhost = actor.vhost
        self.journal = actor.vhost.store.journal
        self.fail = fail  # closes the connection, given the error and the method it was in
        self.exclusive_queues: Owner = set()
        actor.owner = self.exclusive_queues
        self.connected_at: i64 = environment.scheduler.now - environment.scheduler.skipped
        self.held_bytes: i64 = 0  # of frames that wait on its channels
        self.has_published = False
        self.blocked = False
        self.hears_of_cancels = has_capability(properties, "consumer_cancel_notify")
        self._hears_of_blocking = has_capability(properties, "connection.blocked")
        # Kombu expects basic.qos to cover the channel on any broker that is not named RabbitMQ.
        self.has_channel_wide_qos = properties.get("product") == tables.text_field(b"py-amqp")
        self._unblock: Task | None = None

    def note_held(self, change: i64) -> None:
        self.held_bytes += change
        self.alarms.held += change

    def may_hold_more(self) -> bool:
        """What waiting publishers hold must not add up to an alarm that never lifts."""
        if self.held_bytes < _ALWAYS_HELD:
            return True
        alarms = self.alarms
        if (alarms.raised or self.claims.waiting) and alarms.held > alarms.allowance >> 2:
            return False
        return self.held_bytes < _MOST_HELD

    def block(self) -> None:
        if self.blocked:
            return
        self.blocked = True
        if self._hears_of_blocking:
            self.output.send(0, commands.Connection.Blocked(self.alarms.reason()))
        self._unblock = Task(self._on_alarm_lifted)
        self.alarms.when_lifted(self._unblock)

    def _on_alarm_lifted(self) -> None:
        self.blocked = False
        if self._hears_of_blocking:
            self.output.send(0, commands.Connection.Unblocked())
        if self.alarms.raised:
            self.block()

    def close(self) -> None:
        self.note_held(-self.held_bytes)
        self._hears_of_blocking = False
        if self._unblock is not None:
            self.alarms.forget(self._unblock)
            self._unblock = None
