"""One of the two brokers: its AMQP address, and its HTTP API."""

import base64
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from typing import Any
from urllib.parse import quote, urlsplit

import aiohttp
from pamqp.commands import Queue
from yarl import URL

from leveret.client.connection import Connection, connect
from leveret.client.errors import ClientError
from leveret.client.url import BrokerUrl

_HTTP_PORT_OFFSET = 10_000  # 5672 and 15672, or 5671 and 15671 with TLS


class Rejected(ClientError):
    """The HTTP API understood a request, and would not do it."""


def http_address(url: BrokerUrl, given: str | None, option: str) -> str:
    if given is None:
        if url.port + _HTTP_PORT_OFFSET > 65_535:
            raise ClientError(f"give the address of the HTTP API of {url} with {option}")
        authority = replace(url, port=url.port + _HTTP_PORT_OFFSET).authority()
        return f"{'https' if url.tls else 'http'}://{authority}"
    try:
        parts = urlsplit(given.strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or "@" in given:
        raise ClientError(
            f"{option} must be like http://host:15672. It uses the login in the AMQP URL"
        )
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/').removesuffix('/api')}"


class Side:
    """`option` is how the user corrects the HTTP address."""

    def __init__(
        self, url: BrokerUrl, http: str | None, option: str, session: aiohttp.ClientSession
    ) -> None:
        self.url = url
        self.http = http_address(url, http, option)
        self._option = option
        self._session = session

    def connect(self, vhost: str) -> AbstractAsyncContextManager[Connection]:
        return connect(replace(self.url, vhost=vhost), "leveret migrate")

    async def get(self, *path: str) -> Any:
        return await self._request("GET", path, None)

    async def post(self, path: str, body: object) -> None:
        await self._request("POST", (path,), body)

    async def _request(self, method: str, path: tuple[str, ...], body: object) -> Any:
        # Marked as encoded, or a queue named ".." would be taken for a step in the path.
        url = str(URL(self.http)) + "/api/" + "/".join(quote(part, safe="") for part in path)
        login = base64.b64encode(f"{self.url.user}:{self.url.password}".encode()).decode()
        hint = f"{self._option} sets the address"
        try:
            async with self._session.request(
                method,
                URL(url, encoded=True),
                json=body,
                headers={"Authorization": f"Basic {login}"},
                ssl=self.url.tls or True,
                allow_redirects=False,
            ) as response:
                is_json = response.content_type == "application/json"
                answer = await response.json() if is_json else None
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            cause = error.message if isinstance(error, aiohttp.ClientResponseError) else str(error)
            raise ClientError(
                f"cannot use the HTTP API at {self.http} ({hint}): {cause or 'no answer'}"
            ) from None
        reason = answer.get("reason") if isinstance(answer, dict) else None
        if response.status in (401, 403):
            raise ClientError(
                f"{self.http} refused user '{self.url.user}', who needs the right password and "
                f"the administrator tag: {reason or response.reason}"
            )
        if response.status >= 400 and (reason or method == "POST"):
            raise Rejected(str(reason or f"{response.status} {response.reason}"))
        if response.status >= 300 or (method == "GET" and answer is None):
            raise ClientError(f"{self.http} does not answer like a broker's HTTP API ({hint})")
        return answer


async def look_at(connection: Connection, queue: str) -> tuple[int, int]:
    """A queue's ready messages and its consumers. RabbitMQ's HTTP API knows them only late."""
    await connection.reopen_channel()
    declared = await connection.call(Queue.Declare, queue=queue, passive=True)
    return declared.message_count, declared.consumer_count
