"""One of the two brokers: its AMQP address, and its HTTP API."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from typing import Any

from pamqp.commands import Queue

from leveret.addresses import authority
from leveret.client.api import Api, ApiError
from leveret.client.connection import Connection, connect
from leveret.client.endpoints import RemoteEndpoint
from leveret.client.errors import ClientError
from leveret.client.url import BrokerUrl

_HTTP_PORT_OFFSET = 10_000  # 5672 and 15672, or 5671 and 15671 with TLS


def http_endpoint(url: BrokerUrl, given: str | None, option: str) -> RemoteEndpoint:
    if given is None:
        if url.port + _HTTP_PORT_OFFSET > 65_535:
            raise ClientError(f"give the address of the HTTP API of {url} with {option}")
        address = authority(url.host, url.port + _HTTP_PORT_OFFSET)
        given = f"{'https' if url.tls else 'http'}://{address}"
    elif "@" in given:
        raise ClientError(
            f"{option} must be like http://host:15672. It uses the login in the AMQP URL"
        )
    endpoint = RemoteEndpoint(given, url.tls, option)
    endpoint.login = url.user, url.password
    return endpoint


class Side:
    """`option` is how the user corrects the HTTP address."""

    def __init__(self, url: BrokerUrl, http: str | None, option: str) -> None:
        self.url = url
        self._api = Api(http_endpoint(url, http, option))

    def connect(self, vhost: str) -> AbstractAsyncContextManager[Connection]:
        return connect(replace(self.url, vhost=vhost), "leveret migrate")

    async def get(self, *path: str) -> Any:
        return await self._request(lambda: self._api.get(*path))

    async def find(self, *path: str) -> Any:
        return await self._request(lambda: self._api.find(*path))

    async def post(self, path: str, body: object) -> Any:
        return await self._request(lambda: self._api.post(path, body=body))

    async def _request(self, call: Callable[[], Any]) -> Any:
        try:
            return await _in_background(call)
        except ApiError as error:
            if error.status not in (401, 403):
                raise
            raise ClientError(
                f"{self._api.endpoint} refused user '{self.url.user}', who needs the right "
                f"password and the administrator tag: {error.reason}"
            ) from None


def _in_background(call: Callable[[], Any]) -> asyncio.Future[Any]:
    """Not `to_thread`, with which Ctrl-C would have to wait for a slow answer."""
    outcome: Future[Any] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(outcome)


async def look_at(connection: Connection, queue: str) -> tuple[int, int]:
    """A queue's ready messages and its consumers. RabbitMQ's HTTP API knows them only late."""
    await connection.reopen_channel()
    declared = await connection.call(Queue.Declare, queue=queue, passive=True)
    return declared.message_count, declared.consumer_count
