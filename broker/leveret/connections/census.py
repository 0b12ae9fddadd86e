"""Keeps track of open connections and channels, and holds them to their limits."""

from collections import Counter
from typing import TYPE_CHECKING, final

from leveret.access.access import Access
from leveret.groups import Groups
from leveret.vhost.vhost import VirtualHost
from leveret.wire.errors import NotAllowed

if TYPE_CHECKING:
    from leveret.connections.connection import Connection


@final
class Census:
    def __init__(self, access: Access) -> None:
        self.connections_opened = 0
        self.connections_closed = 0
        self.channels_opened = 0
        self.channels_closed = 0
        self._access = access
        self._by_vhost: Groups[str, Connection] = Groups()
        self._by_user: Groups[str, Connection] = Groups()
        self.by_name: Groups[str, Connection] = Groups()
        self._channels_of: Counter[str] = Counter()

    def open_now(self) -> tuple[int, int]:
        """How many connections there are, and how many channels."""
        connections = self.connections_opened - self.connections_closed
        return connections, self.channels_opened - self.channels_closed

    def check_connection_limits(self, user: str, vhost: VirtualHost) -> None:
        limit = vhost.config.max_connections
        if limit is not None and len(self._by_vhost.of(vhost.name)) >= limit:
            raise NotAllowed(
                f"access to vhost '{vhost.name}' refused for user '{user}': "
                f"connection limit ({limit}) is reached"
            )
        limit = self._access.user_limit(user, "max-connections")
        if limit is not None and len(self._by_user.of(user)) >= limit:
            raise NotAllowed(
                f"connection refused for user '{user}': user connection limit ({limit}) is reached"
            )

    def open_connection(self, connection: Connection, name: str, user: str, vhost: str) -> None:
        self.by_name.add(name, connection)
        self._by_user.add(user, connection)
        self._by_vhost.add(vhost, connection)
        self.connections_opened += 1

    def close_connection(self, connection: Connection, name: str, user: str, vhost: str) -> None:
        self.by_name.discard(name, connection)
        self._by_user.discard(user, connection)
        self._by_vhost.discard(vhost, connection)
        self.connections_closed += 1

    def connections(self, user: str | None = None, vhost: str | None = None) -> list[Connection]:
        """Those of a user, those in a vhost, or those that are both."""
        if user is None:
            return list(self._by_vhost.of(vhost or ""))
        if vhost is None:
            return list(self._by_user.of(user))
        few, many = self._by_user.of(user), self._by_vhost.of(vhost)
        if len(few) > len(many):
            few, many = many, few
        return [connection for connection in few if connection in many]

    def open_channel(self, user: str) -> None:
        limit = self._access.user_limit(user, "max-channels")
        if limit is not None and self._channels_of[user] >= limit:
            raise NotAllowed(
                f"number of channels opened for user '{user}' has reached "
                f"the maximum allowed user limit of ({limit})"
            )
        self._channels_of[user] += 1
        self.channels_opened += 1

    def close_channels(self, user: str, count: int) -> None:
        self._channels_of[user] -= count
        self.channels_closed += count
