"""Whoever is managing the broker. Every operation takes one, and checks what it may do."""

from collections.abc import Sequence

from leveret.access.access import User
from leveret.connections.actor import Actor
from leveret.management.node import Node
from leveret.management.vhost_config import VHOST
from leveret.queues.queue import Queue
from leveret.vhost.vhost import VirtualHost
from leveret.wire.errors import AccessRefused, NotFound

MANAGEMENT = "management"
POLICYMAKER = "policymaker"
MONITORING = "monitoring"
ADMINISTRATOR = "administrator"
_IMPLIED_BY = {
    MANAGEMENT: {MANAGEMENT, POLICYMAKER, MONITORING, ADMINISTRATOR},
    POLICYMAKER: {POLICYMAKER, ADMINISTRATOR},
    MONITORING: {MONITORING, ADMINISTRATOR},
    ADMINISTRATOR: {ADMINISTRATOR},
}
_OWNER = User("", (ADMINISTRATOR, "impersonator"))


class Operator:
    """With no name it is the owner of the data folder, who may do anything."""

    def __init__(self, node: Node, name: str | None = None, is_relayed: bool = False) -> None:
        self.node = node
        self.name = name
        # Whom to ask about the rest of a cluster, unless another node is the one asking.
        self.peers = None if is_relayed else node.peers

    @property
    def user(self) -> User:
        """As it is now, so that a long request follows a change."""
        if self.name is None:
            return _OWNER
        return self.node.access.users.get(self.name) or User(self.name)

    def has(self, tag: str) -> bool:
        return not _IMPLIED_BY[tag].isdisjoint(self.user.tags)

    def require(self, tag: str) -> None:
        if not self.has(tag):
            raise AccessRefused(f"user '{self.name}' needs the tag '{tag}' for this")

    def may_see(self, vhost: str) -> bool:
        """Whether its queues, exchanges and policies may be looked at."""
        return self.has(ADMINISTRATOR) or self.may_enter(vhost)

    def may_monitor(self, vhost: str) -> bool:
        """Whether its name and statistics may be."""
        return self.has(MONITORING) or self.may_enter(vhost)

    def may_enter(self, vhost: str) -> bool:
        return self.name is None or self.node.access.grants(self.name, vhost) is not None

    def require_vhost(self, name: str) -> None:
        if (name,) not in self.node.entries[VHOST]:
            raise NotFound(f"no vhost '{name}'")
        if not self.may_see(name):
            raise self._shut_out(name)

    def require_policymaker(self, vhost: str) -> None:
        self.require(POLICYMAKER)
        self.require_vhost(vhost)

    def vhost(self, name: str) -> VirtualHost:
        """To look at."""
        self.require_vhost(name)
        return self.node.vhosts.running(name)

    def vhosts(self, only: str | None = None) -> Sequence[VirtualHost]:
        """All that are running and may be looked at, by name; or only the one."""
        if only is not None:
            return [self.vhost(only)]
        return [vhost for vhost in self.monitored_vhosts() if self.may_see(vhost.name)]

    def monitored_vhosts(self) -> Sequence[VirtualHost]:
        found = [each for each in self.node.vhosts.all_running() if self.may_monitor(each.name)]
        return sorted(found, key=lambda vhost: vhost.name)

    def may_look_into(self, queue: Queue) -> bool:
        """Beyond needing read permission, an exclusive queue's messages are its user's own."""
        return queue.owner is None or queue.spec.creator == self.name or self.has(ADMINISTRATOR)

    def actor(self, vhost_name: str) -> Actor:
        """To work in a vhost with, under the permissions that an AMQP client would have."""
        vhost, grants = self.vhost(vhost_name), None
        if self.name is not None:
            grants = self.node.access.grants(self.name, vhost_name)
            if grants is None:
                raise self._shut_out(vhost_name)
        actor = Actor(self.node.environment, vhost, self.user, grants)
        actor.owner = set()
        return actor

    def _shut_out(self, vhost: str) -> AccessRefused:
        return AccessRefused(f"access to vhost '{vhost}' refused for user '{self.name}'")
