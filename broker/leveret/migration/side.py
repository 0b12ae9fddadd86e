"""One of the two brokers: its AMQP address, and its HTTP API."""

import asyncio
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from typing import Any

from pamqp.commands import Queue

from leveret.client.api import Api, ApiError
from leveret.client.connection import Connection, connect
from leveret.client.endpoints import RemoteEndpoint
from leveret.client.errors import ClientError
from leveret.client.url import BrokerUrl

_HTTP_PORT_OFFSET = 10_000  # 5672 and 15672, or 5671 and 15671 with TLS


class Side:
    """`option` is how the user gives `http`, the address of the API."""

    def __init__(self, url: BrokerUrl, http: str | None, option: str) -> None:
        self.url = url
        self.endpoint = RemoteEndpoint(http or _usual_http_address(url, option), url.tls, option)
        self.endpoint.login = self.endpoint.login or (url.user, url.password)
        self._api = Api(self.endpoint)

    def connect(self, vhost: str) -> AbstractAsyncContextManager[Connection]:
        return connect(replace(self.url, vhost=vhost), "leveret migrate")

    async def get(self, *path: str) -> Any:
        try:
            return await asyncio.to_thread(self._api.get, *path)
        except ApiError as error:
            advice = ""
            if error.status in (401, 403):
                advice = ". The user needs the right password, and the administrator tag"
            raise ClientError(f"{self.endpoint}/api/{path[0]}: {error.reason}{advice}") from None

    async def find(self, *path: str) -> Any:
        return await asyncio.to_thread(self._api.find, *path)

    async def post(self, path: str, body: object) -> None:
        await asyncio.to_thread(self._api.post, path, body=body)


def _usual_http_address(url: BrokerUrl, option: str) -> str:
    if url.port + _HTTP_PORT_OFFSET > 65_535:
        raise ClientError(f"give the address of the HTTP API of {url} with {option}")
    authority = replace(url, port=url.port + _HTTP_PORT_OFFSET).authority()
    return f"{'https' if url.tls else 'http'}://{authority}"


async def look_at(connection: Connection, queue: str) -> tuple[int, int]:
    """A queue's ready messages and its consumers. RabbitMQ's HTTP API knows them only late."""
    await connection.reopen_channel()
    declared = await connection.call(Queue.Declare, queue=queue, passive=True)
    return declared.message_count, declared.consumer_count
