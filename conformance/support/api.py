"""A client of the management API. It hands back whatever the broker answers, errors included."""

import base64
import json
from contextlib import closing
from dataclasses import dataclass, replace
from http.client import HTTPConnection, HTTPMessage
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode, urlsplit


def part(name: str | bytes) -> str:
    """A name as one part of a path."""
    return quote(name, safe="")


class Reply(NamedTuple):
    status: int
    headers: HTTPMessage
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.body)

    @property
    def reason(self) -> str:
        return self.json["reason"]


@dataclass(frozen=True)
class Api:
    """A path that does not start with a slash is under /api/."""

    url: str
    user: str | None = "guest"
    password: str = "guest"

    def as_user(self, user: str | None, password: str = "") -> Api:
        return replace(self, user=user, password=password)

    def connection(self) -> HTTPConnection:
        return HTTPConnection(urlsplit(self.url).netloc, timeout=50)

    def send(self, method: str, path: str, body=None, /, headers=None, **query) -> HTTPConnection:
        """Leaves the response unread. A body is sent as JSON, unless it is bytes."""
        headers = {"Content-Type": "application/json"} | (headers or {})
        if self.user is not None:
            login = base64.b64encode(f"{self.user}:{self.password}".encode()).decode()
            headers.setdefault("Authorization", f"Basic {login}")
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body).encode()
        target = path if path.startswith("/") else f"/api/{path}"
        connection = self.connection()
        connection.request(
            method, target + (f"?{urlencode(query)}" if query else ""), body, headers
        )
        return connection

    def call(self, method: str, path: str, body=None, /, headers=None, **query) -> Reply:
        with closing(self.send(method, path, body, headers, **query)) as connection:
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def status(self, method: str, path: str, body=None, **query) -> int:
        return self.call(method, path, body, **query).status

    def get(self, path: str, **query) -> Any:
        return self._succeed("GET", path, None, query)

    def put(self, path: str, body=None) -> None:
        self._succeed("PUT", path, body or {}, {})

    def post(self, path: str, body=None) -> Any:
        return self._succeed("POST", path, body or {}, {})

    def delete(self, path: str) -> None:
        self._succeed("DELETE", path, None, {})

    def _succeed(self, method: str, path: str, body, query: dict) -> Any:
        reply = self.call(method, path, body, **query)
        assert reply.status < 300, f"{method} {path} gave {reply.status}: {reply.body[:300]!r}"
        return reply.json if reply.body else None
