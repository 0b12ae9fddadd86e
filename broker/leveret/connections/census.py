"""Counts connections and channels, and holds them to the limits of their users and vhosts."""

from collections import Counter
from typing import final

from leveret.access.access import Access
from leveret.vhost.vhost import VirtualHost
from leveret.wire.errors import NotAllowed


@final
class Census:
    def __init__(self, access: Access) -> None:
        self.connections_opened = 0
        self.connections_closed = 0
        self.channels_opened = 0
        self.channels_closed = 0
        self._access = access
        self._connections_in: Counter[str] = Counter()
        self._connections_of: Counter[str] = Counter()
        self._channels_of: Counter[str] = Counter()

    def open_connection(self, user: str, vhost: VirtualHost) -> None:
        limit = vhost.config.max_connections
        if limit is not None and self._connections_in[vhost.name] >= limit:
            raise NotAllowed(
                f"access to vhost '{vhost.name}' refused for user '{user}': "
                f"connection limit ({limit}) is reached"
            )
        limit = self._access.user_limit(user, "max-connections")
        if limit is not None and self._connections_of[user] >= limit:
            raise NotAllowed(
                f"connection refused for user '{user}': user connection limit ({limit}) is reached"
            )
        self._connections_in[vhost.name] += 1
        self._connections_of[user] += 1
        self.connections_opened += 1

    def close_connection(self, user: str, vhost: VirtualHost) -> None:
        self._connections_in[vhost.name] -= 1
        self._connections_of[user] -= 1
        self.connections_closed += 1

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
