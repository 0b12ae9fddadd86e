"""A blocking client of the HTTP API, Leveret's or RabbitMQ's. No error contains a password."""

import base64
import contextlib
import http.client
import json
import socket
import ssl
from collections.abc import Iterator, Mapping
from email.message import Message
from typing import Any, NamedTuple, Protocol
from urllib.parse import quote, urlencode

from leveret.client.errors import ClientError

Query = Mapping[str, object]

_SECONDS_TO_CONNECT = 15
_SECONDS_TO_ANSWER = 600  # a large import takes minutes
_PIECE = 1 << 16


class Endpoint(Protocol):
    """Where an API is. `str` names it for the user."""

    host: str
    prefix: str
    login: tuple[str, str] | None

    def connect(self, timeout: float) -> socket.socket:
        """Raises ClientError."""

    def advice(self) -> str:
        """What to try when something other than a broker answers."""


class ApiError(ClientError):
    """The broker understood a request, and would not do it."""

    def __init__(self, message: str, status: int, reason: str) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason  # in the broker's own words


class NotFound(ApiError):
    def __init__(self, message: str) -> None:
        super().__init__(message, http.client.NOT_FOUND, message)


class LoginRefused(ApiError):
    pass


class Answer(NamedTuple):
    status: int
    headers: Message
    value: Any  # None if there was no body


class Api:
    """A path is given in parts, unquoted: `api.get("queues", "/", "jobs")`.

    Each call has a connection of its own, so threads can share an Api.
    """

    def __init__(self, endpoint: Endpoint, timeout: float = _SECONDS_TO_ANSWER) -> None:
        self.endpoint = endpoint
        self.timeout = timeout

    def get(self, *path: str, query: Query | None = None) -> Any:
        value = self.call("GET", *path, query=query).value
        if value is None:
            raise self._not_a_broker("an empty page")
        return value

    def find(self, *path: str, query: Query | None = None) -> Any:
        """Like `get`, but None if there is no such thing."""
        try:
            return self.get(*path, query=query)
        except NotFound:
            return None

    def post(self, *path: str, body: object) -> Any:
        return self.call("POST", *path, body=body).value

    def put(self, *path: str, body: object) -> bool:
        """Whether it created something."""
        return self.call("PUT", *path, body=body).status == http.client.CREATED

    def delete(self, *path: str, query: Query | None = None) -> None:
        self.call("DELETE", *path, query=query)

    def call(
        self,
        method: str,
        *path: str,
        body: object = None,
        query: Query | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Answer:
        """A body of bytes is JSON already. Query values of None are left out."""
        with self._send(method, path, body, query, headers or {}) as response:
            return Answer(response.status, response.headers, self._value_of(response))

    @contextlib.contextmanager
    def stream(self, *path: str, query: Query | None = None) -> Iterator[Iterator[bytes]]:
        """The body of a GET as it arrives. One that is cut short raises ClientError."""
        with self._send("GET", path, None, query, {}) as response:
            yield self._pieces_of(response)

    @contextlib.contextmanager
    def _send(
        self,
        method: str,
        path: tuple[str, ...],
        body: object,
        query: Query | None,
        extra_headers: Mapping[str, str],
    ) -> Iterator[http.client.HTTPResponse]:
        headers = {"Host": self.endpoint.host, "Content-Type": "application/json", **extra_headers}
        if self.endpoint.login is not None:
            login = ":".join(self.endpoint.login).encode(errors="surrogateescape")
            headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"
        content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        with contextlib.closing(http.client.HTTPConnection("broker")) as connection:
            connection.sock = self.endpoint.connect(min(self.timeout, _SECONDS_TO_CONNECT))
            connection.sock.settimeout(self.timeout)
            with self._talking():
                # A broker that refuses a body hangs up before the end of it, having said why.
                with contextlib.suppress(ConnectionError, ssl.SSLEOFError):
                    connection.request(method, self._target(path, query), content, headers)
                response = connection.getresponse()
            with response:
                if response.status >= http.client.MULTIPLE_CHOICES:
                    raise self._refusal(response)
                yield response

    def _target(self, path: tuple[str, ...], query: Query | None) -> str:
        parts = (quote(part, safe="", errors="surrogateescape") for part in path)
        # Else a queue named ".." would be taken for a step in the path.
        target = "/".join(
            part.replace(".", "%2E") if part in (".", "..") else part for part in parts
        )
        fields = {
            name: str(value).lower() if isinstance(value, bool) else value
            for name, value in (query or {}).items()
            if value is not None
        }
        encoded = urlencode(fields, errors="surrogateescape")
        return f"{self.endpoint.prefix}/api/{target}?{encoded}".removesuffix("?")

    def _pieces_of(self, response: http.client.HTTPResponse) -> Iterator[bytes]:
        with self._talking():
            while piece := response.read1(_PIECE):
                yield piece
            if response.length:
                raise http.client.IncompleteRead(b"")

    def _value_of(self, response: http.client.HTTPResponse) -> Any:
        with self._talking():
            content = response.read()
        try:
            return json.loads(content) if content else None
        except ValueError, RecursionError:
            raise self._not_a_broker(f"{response.status} {response.reason}, not in JSON") from None

    def _refusal(self, response: http.client.HTTPResponse) -> ClientError:
        value = self._value_of(response)
        if 300 <= response.status < 400:
            return self._not_a_broker("a redirection")
        details = value if isinstance(value, dict) else {}
        reason = str(details.get("reason") or f"{response.status} {response.reason}")
        if response.status == http.client.NOT_FOUND:
            return NotFound(reason)
        if self.endpoint.login and "WWW-Authenticate" in response.headers:
            message = f"{self.endpoint} refused user {self.endpoint.login[0]!r}: {reason}"
            return LoginRefused(message, response.status, reason)
        return ApiError(reason, response.status, reason)

    def _not_a_broker(self, answer: str) -> ClientError:
        return ClientError(
            f"{self.endpoint} does not answer like a broker's HTTP API (it sent {answer}). "
            + self.endpoint.advice()
        )

    @contextlib.contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            raise ClientError(f"{self.endpoint} was silent for {self.timeout:g} seconds") from None
        except OSError, http.client.IncompleteRead:
            raise ClientError(
                f"{self.endpoint} hung up before it had answered in full. " + self.endpoint.advice()
            ) from None
        except http.client.HTTPException:
            raise self._not_a_broker("something other than HTTP") from None
