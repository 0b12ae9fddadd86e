"""What `leveret list` can list, and the columns of each."""

from collections.abc import Callable
from typing import Any, NamedTuple

from leveret.cli.output import Row
from leveret.names import DEFAULT_EXCHANGE


class Kind(NamedTuple):
    """A column is a field of the API, or a dotted path into one, or a short name for either."""

    columns: str
    searched: str  # the columns that a pattern is compared with
    short_names: dict[str, str]

    def field(self, column: str) -> str:
        return self.short_names.get(column, column)

    def reader(self, column: str) -> Callable[[Row], Any]:
        first, *rest = self.field(column).split(".")

        def read(row: Row) -> Any:
            value = row.get(first)
            for name in rest:
                value = value.get(name) if isinstance(value, dict) else None
            return value

        return read

    def shown(self, column: str, value: Any) -> Any:
        """For a table, with what would puzzle or clutter made plain."""
        if value == "" and column in ("name", "source"):
            return DEFAULT_EXCHANGE
        if value is None and column.endswith("/s"):
            return 0.0
        if column == "arguments" and value:
            return {name: each for name, each in value.items() if name != "x-queue-type"}
        return value


# A row has these only at times.
OPTIONAL_FIELDS = (
    "message_stats",
    "idle_since",
    "user_provided_name",
    "messages_delayed",
    "problem",
)

_TRAFFIC = {
    "ready": "messages_ready",
    "unacked": "messages_unacknowledged",
    "in/s": "message_stats.publish_details.rate",
    "out/s": "message_stats.deliver_get_details.rate",
}
_POLICY = Kind("vhost name pattern apply-to priority definition", "name", {})

KINDS = {
    "queues": Kind(
        "vhost name type ready unacked consumers in/s out/s policy arguments",
        "name",
        _TRAFFIC | {"bytes": "message_bytes"},
    ),
    "exchanges": Kind(
        "vhost name type durable in/s delayed policy arguments",
        "name",
        {"in/s": "message_stats.publish_in_details.rate", "delayed": "messages_delayed"},
    ),
    "bindings": Kind(
        "vhost source key to destination arguments",
        "source key destination",
        {"key": "routing_key", "to": "destination_type"},
    ),
    "connections": Kind(
        "vhost name user state channels tls client",
        "name user client",
        {"tls": "ssl", "client": "user_provided_name"},
    ),
    "channels": Kind(
        "vhost name user consumers prefetch unacked in/s out/s",
        "name user",
        _TRAFFIC | {"consumers": "consumer_count", "prefetch": "prefetch_count"},
    ),
    "consumers": Kind(
        "vhost queue tag status prefetch unacked channel",
        "queue tag channel",
        {
            "vhost": "queue.vhost",
            "queue": "queue.name",
            "tag": "consumer_tag",
            "status": "activity_status",
            "prefetch": "prefetch_count",
            "unacked": "messages_unacknowledged",
            "channel": "channel_details.name",
        },
    ),
    "vhosts": Kind("name ready unacked in/s out/s tags description problem", "name", _TRAFFIC),
    "users": Kind("name tags limits", "name", {}),
    "permissions": Kind("user vhost configure write read", "user", {}),
    "topic-permissions": Kind("user vhost exchange write read", "user exchange", {}),
    "policies": _POLICY,
    "operator-policies": _POLICY,
    "vhost-limits": Kind("vhost limits", "vhost", {"limits": "value"}),
    "user-limits": Kind("user limits", "user", {"limits": "value"}),
}
