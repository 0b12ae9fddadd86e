"""A vhost that one case has to itself, with its users and connections."""

import uuid
from contextlib import suppress

import pika
from pika.exceptions import AMQPError

from conformance.support.api import Api, part
from conformance.support.client import KINDS, Client
from conformance.support.target import Target

EVERYTHING = {"configure": ".*", "write": ".*", "read": ".*"}
PASSWORD = "a secret: s\u00e9same"


def unique_name() -> str:
    return f"conformance.{uuid.uuid4().hex[:12]}"


class Vhost:
    """`api` is an administrator's. Formatting it gives its name, for use in a path."""

    def __init__(self, api: Api, target: Target) -> None:
        self.name = unique_name()
        self.api = api
        self._target = target
        self._users: list[str] = []
        self._connections: list[pika.BlockingConnection] = []
        api.put(f"vhosts/{self}")

    def __str__(self) -> str:
        return self.name

    def user(self, tags: str = "management", **patterns: str) -> Api:
        """A new user, who may do everything in the vhost but for what `patterns` say."""
        name = unique_name()
        self._users.append(name)
        self.api.put(f"users/{name}", {"password": PASSWORD, "tags": tags})
        user = self.api.as_user(name, PASSWORD)
        self.permit(user, **patterns)
        return user

    def permit(self, user: Api, **patterns: str) -> None:
        self.api.put(f"permissions/{self}/{user.user}", EVERYTHING | patterns)

    def permit_topics(self, user: Api, exchange: str, write: str = ".*", read: str = ".*") -> None:
        patterns = {"exchange": exchange, "write": write, "read": read}
        self.api.put(f"topic-permissions/{self}/{user.user}", patterns)

    def connect(self, user: Api | None = None, **client_properties) -> Client:
        """Its queues are durable, and its messages persistent."""
        user, parameters = user or self.api, self._target.parameters
        parameters.credentials = pika.PlainCredentials(user.user, user.password)
        parameters.virtual_host = self.name
        parameters.client_properties = client_properties
        self._connections.append(pika.BlockingConnection(parameters))
        return Client(self._target, self._connections[-1], unique_name, KINDS["durable"])

    def queue(self, name: str, arguments: dict | None = None) -> str:
        """Returns its path, as `exchange` does."""
        path = f"queues/{self}/{part(name)}"
        self.api.put(path, {"durable": True, "arguments": arguments or {}})
        return path

    def exchange(self, name: str, kind: str = "topic", arguments: dict | None = None) -> str:
        path = f"exchanges/{self}/{part(name)}"
        self.api.put(path, {"type": kind, "durable": True, "arguments": arguments or {}})
        return path

    def bind(self, exchange: str, queue: str, key: str = "", arguments: dict | None = None) -> None:
        binding = {"routing_key": key, "arguments": arguments or {}}
        self.api.post(f"bindings/{self}/e/{exchange}/q/{queue}", binding)

    def policy(
        self, definition: dict, pattern: str = "", name="p", kind="policies", **rest
    ) -> None:
        policy = {"pattern": pattern, "definition": definition, "apply-to": "queues"}
        self.api.put(f"{kind}/{self}/{name}", policy | rest)

    def close(self) -> None:
        for connection in self._connections:
            with suppress(AMQPError):
                connection.close()
        self.api.call("DELETE", f"vhosts/{self}")
        for user in self._users:
            self.api.call("DELETE", f"users/{user}")


def message(key: str, payload: str = "", **properties) -> dict:
    """The body of a request to publish."""
    encoding = {"payload_encoding": "string"}
    return {"routing_key": key, "payload": payload, "properties": properties} | encoding


def getting(count: int = 10, ackmode: str = "ack_requeue_false", **rest) -> dict:
    """The body of a request to get messages."""
    return {"count": count, "ackmode": ackmode, "encoding": "auto"} | rest
