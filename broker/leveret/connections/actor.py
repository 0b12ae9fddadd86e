"""A user at work in a vhost. AMQP and HTTP both act through it, so permissions exist once."""

from typing import final

from leveret.access.access import User
from leveret.access.grants import CONFIGURE, READ, WRITE, Grants
from leveret.connections.environment import Environment
from leveret.names import DEFAULT_EXCHANGE
from leveret.queues.queue import Queue
from leveret.routing.bindings import Binding
from leveret.routing.exchange import Exchange, ExchangeSpec
from leveret.vhost.checks import ALTERNATE, check_not_default, clean_name, generated_name
from leveret.vhost.publishing import Sender
from leveret.vhost.vhost import Owner, VirtualHost
from leveret.wire import tables
from leveret.wire.errors import AccessRefused, PreconditionFailed
from leveret.wire.tables import Table


@final
class Actor(Sender):
    """With no `grants` it may do anything. With no `owner` it is not a connection."""

    def __init__(
        self,
        environment: Environment,
        vhost: VirtualHost,
        user: User,
        grants: Grants | None,
    ) -> None:
        self.vhost = vhost
        self.user = user
        self.grants = grants
        self.owner: Owner | None = None
        self._environment = environment

    def may(self, action: str, name: str) -> bool:
        return self.grants is None or self.grants.allows(action, clean_name(name))

    def require(self, action: str, kind: str, name: str) -> None:
        if not self.may(action, name):
            resource = self.vhost.describe(kind, name or DEFAULT_EXCHANGE)
            raise AccessRefused(
                f"{action} access to {resource} refused for user '{self.user.name}'"
            )

    def may_use_topic(self, action: str, exchange: Exchange, key: str) -> bool:
        if self.grants is None or not self._restricts_topics(exchange):
            return True
        return self.grants.allows_topic(action, exchange.name, key)

    def _restricts_topics(self, exchange: Exchange) -> bool:
        by_topic = exchange.routes_by_topic()
        return by_topic and self.grants is not None and self.grants.restricts_topics(exchange.name)

    def require_topic(self, action: str, exchange: Exchange, key: str) -> None:
        if not self.may_use_topic(action, exchange, key):
            raise AccessRefused(
                f"{action} access to topic '{key}' in "
                f"{self.vhost.describe('exchange', exchange.name)} "
                f"refused for user '{self.user.name}'"
            )

    def check_exchange(self, name: str) -> None:
        self.require(WRITE, "exchange", name)

    def checks_keys_of(self, exchange: Exchange) -> bool:
        return self._restricts_topics(exchange)

    def check_key(self, exchange: Exchange, key: bytes) -> None:
        self.require_topic(WRITE, exchange, key.decode(errors="replace"))

    def check_user_id(self, user_id: bytes) -> None:
        if user_id != self.user.name.encode() and "impersonator" not in self.user.tags:
            raise PreconditionFailed(
                f"user_id property set to '{user_id.decode(errors='replace')}' "
                f"but authenticated user was '{self.user.name}'"
            )

    def queue(self, action: str, name: str) -> Queue:
        self.require(action, "queue", name)
        return self.vhost.queue(name, self.owner)

    def exchange(self, action: str, name: str) -> Exchange:
        self.require(action, "exchange", name)
        return self.vhost.exchange(name)

    def declare_exchange(self, spec: ExchangeSpec) -> Exchange:
        check_not_default(spec.name)
        self.require(CONFIGURE, "exchange", spec.name)
        if clean_name(spec.name) not in self.vhost.exchanges:
            self._require_forwarding("exchange", spec.name, spec.arguments.get(ALTERNATE))
        return self.vhost.declare_exchange(spec)

    def delete_exchange(self, name: str, if_unused: bool) -> None:
        self.require(CONFIGURE, "exchange", name)
        self.vhost.delete_exchange(name, if_unused)

    def declare_queue(
        self, name: str, durable: bool, exclusive: bool, auto_delete: bool, arguments: Table
    ) -> Queue:
        checked = clean_name(name) or generated_name("amq.gen-")
        self.require(CONFIGURE, "queue", checked)
        if checked not in self.vhost.queues:
            self._require_forwarding("queue", checked, arguments.get("x-dead-letter-exchange"))
            self._check_queue_limit(checked)
        owner = self.owner if exclusive else None
        return self.vhost.declare_queue(
            name, durable, auto_delete, arguments, owner, self.user.name
        )

    def change_arguments(self, name: str, arguments: Table) -> Queue:
        queue = self.queue(CONFIGURE, name)
        self._require_forwarding("queue", name, arguments.get("x-dead-letter-exchange"))
        self.vhost.change_arguments(queue, arguments)
        return queue

    def _require_forwarding(self, kind: str, name: str, target: bytes | None) -> None:
        """Sending messages on to an exchange is reading from here, and writing to there."""
        exchange = None if target is None else tables.as_text(target)
        if exchange is not None:
            self.require(READ, kind, name)
            self.require(WRITE, "exchange", exchange.decode(errors="replace"))

    def _check_queue_limit(self, name: str) -> None:
        limit = self._environment.access.user_limit(self.user.name, "max-queues")
        if limit is not None and self._environment.queues_created_by(self.user.name) >= limit:
            raise PreconditionFailed(
                f"cannot declare queue '{name}': queue limit of user '{self.user.name}' "
                f"({limit}) is reached"
            )

    def delete_queue(self, name: str, if_unused: bool, if_empty: bool) -> int:
        self.require(CONFIGURE, "queue", name)
        return self.vhost.delete_queue(name, if_unused, if_empty, self.owner)

    def purge_queue(self, name: str) -> int:
        self.require(READ, "queue", name)
        return self.vhost.purge_queue(name, self.owner)

    def bind(
        self, source: str, to_exchange: bool, name: str, key: str, arguments: Table
    ) -> Binding:
        self._require_binding(source, to_exchange, name, key)
        vhost = self.vhost
        vhost.exchange(source)
        destination = vhost.exchange(name) if to_exchange else vhost.queue(name, self.owner)
        return vhost.bind(source, destination, key, arguments)

    def unbind(self, source: str, to_exchange: bool, name: str, key: str, arguments: Table) -> None:
        self._require_binding(source, to_exchange, name, key)
        if not to_exchange and clean_name(name) in self.vhost.queues:
            self.vhost.queue(name, self.owner)
        self.vhost.unbind(source, to_exchange, name, key, arguments)

    def _require_binding(self, source: str, to_exchange: bool, name: str, key: str) -> None:
        check_not_default(source)
        self.require(WRITE, "exchange" if to_exchange else "queue", name)
        self.require(READ, "exchange", source)
        exchange = self.vhost.exchanges.get(clean_name(source))
        if exchange is not None:
            self.require_topic(READ, exchange, key)
