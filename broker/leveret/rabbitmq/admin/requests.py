"""rabbitmqadmin's commands are requests to the HTTP API, with fields given as name=value."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from leveret.client.api import Api
from leveret.names import DEFAULT_EXCHANGE
from leveret.rabbitmq.arguments import from_json
from leveret.rabbitmq.errors import CommandError

_IN_JSON = ("arguments", "definition", "properties", "value", "priority")
_DESTINATION_TYPES = {"queue": "q", "exchange": "e"}
_DEFAULTS = {
    "ackmode": "ack_requeue_true",
    "count": "1",
    "destination_type": "queue",
    "durable": "true",
    "exchange": DEFAULT_EXCHANGE,
    "properties": {},
    "properties_key": "~",
}


class Request(NamedTuple):
    method: str
    path: str
    required: str
    optional: str = ""

    def usage(self) -> str:
        required = [f"{name}=..." for name in self.required.split()]
        return " ".join(required + [f"[{name}=...]" for name in self.optional.split()])

    def read(self, words: Iterable[str], vhost: str | None) -> dict[str, Any]:
        required, optional = self.required.split(), self.optional.split()
        fields: dict[str, Any] = {name: _DEFAULTS[name] for name in optional if name in _DEFAULTS}
        if "vhost" not in required:
            fields["vhost"] = vhost or "/"
        for word in words:
            name, equals, value = word.partition("=")
            if not equals or name not in (*required, *optional, "vhost"):
                raise CommandError(f'Argument "{name}" is not one of {self.usage()}')
            fields[name] = from_json(value, name) if name in _IN_JSON else value
        if missing := [name for name in required if name not in fields]:
            raise CommandError(f'mandatory argument "{missing[0]}" is required')
        return fields

    def send(self, api: Api, fields: dict[str, Any]) -> Any:
        kind = _DESTINATION_TYPES.get(fields.get("destination_type", "queue"))
        if kind is None:
            raise CommandError("destination_type must be queue or exchange")
        path = [part.format_map(fields | {"kind": kind}) for part in self.path.split("/")]
        if "queue_type" in fields and isinstance(arguments := fields.get("arguments", {}), dict):
            fields = fields | {"arguments": arguments | {"x-queue-type": fields["queue_type"]}}
        return api.call(self.method, *path, body=None if self.method == "DELETE" else fields).value


_BINDING = "bindings/{vhost}/e/{source}/{kind}/{destination}"
_POLICY = "name pattern definition", "priority apply-to"
# The path of each kind of thing, and the required and optional fields that declare one.
_THINGS = {
    "exchange": ("exchanges/{vhost}/{name}", "name type", "durable auto_delete internal arguments"),
    "queue": ("queues/{vhost}/{name}", "name", "durable auto_delete arguments queue_type node"),
    "vhost": ("vhosts/{name}", "name", "description tags default_queue_type tracing"),
    "user": ("users/{name}", "name tags", "password password_hash hashing_algorithm"),
    "permission": ("permissions/{vhost}/{user}", "vhost user configure write read", ""),
    "parameter": ("parameters/{component}/{vhost}/{name}", "component name value", ""),
    "policy": ("policies/{vhost}/{name}", *_POLICY),
    "operator_policy": ("operator-policies/{vhost}/{name}", *_POLICY),
    "vhost_limit": ("vhost-limits/{vhost}/{name}", "vhost name value", ""),
}

REQUESTS = {
    **{f"declare {thing}": Request("PUT", *details) for thing, details in _THINGS.items()},
    "declare binding": Request(
        "POST", _BINDING, "source destination", "destination_type routing_key arguments"
    ),
    **{
        f"delete {thing}": Request(
            "DELETE", path, " ".join(name for name in required.split() if f"{{{name}}}" in path)
        )
        for thing, (path, required, _) in _THINGS.items()
    },
    "delete binding": Request(
        "DELETE",
        _BINDING + "/{properties_key}",
        "source destination_type destination",
        "properties_key",
    ),
    "purge queue": Request("DELETE", "queues/{vhost}/{name}/contents", "name"),
    "close connection": Request("DELETE", "connections/{name}", "name"),
    "publish": Request(
        "POST",
        "exchanges/{vhost}/{exchange}/publish",
        "routing_key",
        "exchange payload payload_encoding properties",
    ),
    "get": Request(
        "POST", "queues/{vhost}/{queue}/get", "queue", "count ackmode encoding payload_file"
    ),
}

# Whether --vhost narrows the list, and its usual columns. With none, all are shown.
LISTS = {
    "connections": (False, "name user channels"),
    "channels": (False, "name user"),
    "consumers": (True, ""),
    "exchanges": (True, "name type"),
    "queues": (True, "name messages"),
    "bindings": (True, "source destination routing_key"),
    "users": (False, ""),
    "vhosts": (False, "name messages"),
    "permissions": (False, ""),
    "nodes": (False, "name type mem_used"),
    "parameters": (False, ""),
    "policies": (False, ""),
    "operator_policies": (False, ""),
    "vhost_limits": (False, ""),
}
