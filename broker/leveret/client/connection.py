"""A connection to a broker, with one channel."""

import asyncio
import os
import ssl
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, cast

from pamqp import commands
from pamqp.base import Frame

from leveret import __version__
from leveret.client.errors import ChannelClosed, ClientError
from leveret.client.inbox import Inbox
from leveret.client.outbox import CHANNEL, Outbox
from leveret.client.requests import encode_request, text_table
from leveret.client.url import BrokerUrl
from leveret.wire import frames, tables
from leveret.wire.errors import AmqpError
from leveret.wire.methods import decode_method, raw_table

CONNECT_SECONDS = 15
REPLY_SECONDS = 60
CLOSE_SECONDS = 10
_FRAME_MAX = 131_072
_CAPABILITIES = ("authentication_failure_close", "connection.blocked", "consumer_cancel_notify")


class Connection(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self, url: BrokerUrl) -> None:
        self.url = url
        self.product = "an unknown broker"  # its name and version
        self.blocked = ""  # the broker's reason, while it takes no publishes
        self.failure: ClientError | None = None  # why the channel cannot be used
        self.changed = asyncio.Event()  # set on failure; listeners may set it too
        self.inbox = Inbox(self._on_method)
        self.outbox = Outbox(self._write)
        self._replies: deque[asyncio.Future[Any]] = deque()
        self._greeted = False
        self._silent_ticks = 0
        self._ticker: asyncio.TimerHandle | None = None

    @property
    def figures_lag(self) -> bool:
        """Whether the broker's counts may be seconds old, as RabbitMQ's are."""
        return not self.product.startswith("Leveret")

    def check(self) -> None:
        if self.failure is not None:
            raise self.failure

    async def call(self, kind: type[Frame], **fields: Any) -> Any:
        """Sends a method, and returns the broker's reply."""
        self.check()
        self._send(kind, **fields)
        try:
            async with asyncio.timeout(REPLY_SECONDS):
                return await self._next_reply()
        except TimeoutError:
            error = ClientError(f"{self.url} did not answer {kind.name} in {REPLY_SECONDS} s")
            self._abort(error)
            raise error from None

    async def reopen_channel(self) -> None:
        """Makes the connection usable again after `ChannelClosed`."""
        if isinstance(self.failure, ChannelClosed):
            self.failure = None
            await self.call(commands.Channel.Open)

    async def close(self) -> None:
        """Waits until the broker has handled all that was sent, unless it is not listening."""
        self.transport.resume_reading()
        try:
            with suppress(ClientError, TimeoutError):
                async with asyncio.timeout(0 if self.blocked else CLOSE_SECONDS):
                    await self.reopen_channel()
                    await self.call(commands.Channel.Close, reply_code=200)
                    await self.call(commands.Connection.Close, reply_code=200)
        finally:
            self._abort(ClientError(f"the connection to {self.url} is closed"))

    async def open(self, name: str) -> None:
        self.transport.write(frames.PROTOCOL_HEADER)
        start = await self._next_reply()
        self.product = _product(raw_table(start.server_properties)) or self.product
        identity = text_table(product="Leveret", version=__version__, connection_name=name)
        identity["capabilities"] = tables.table_field(dict.fromkeys(_CAPABILITIES, tables.TRUE))
        tune = await self.call(
            commands.Connection.StartOk,
            client_properties=identity,
            mechanism="PLAIN",
            response=f"\0{self.url.user}\0{self.url.password}",
            locale="en_US",
        )
        self.outbox.frame_max = min(tune.frame_max or _FRAME_MAX, _FRAME_MAX)
        self._send(
            commands.Connection.TuneOk,
            channel_max=CHANNEL,
            frame_max=self.outbox.frame_max,
            heartbeat=self.url.heartbeat,
        )
        await self.call(commands.Connection.Open, virtual_host=self.url.vhost or "/")
        await self.call(commands.Channel.Open)
        if self.url.heartbeat:
            self._tick()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._silent_ticks = 0
        if not self._greeted and data[0] != frames.METHOD:
            self._abort(ClientError(f"{self.url} does not speak AMQP 0-9-1 on that port"))
            return
        self._greeted = True
        try:
            self.inbox.feed(data)
        except ClientError as error:
            self._abort(error)
        except AmqpError as error:
            self._abort(ClientError(f"{self.url} broke the protocol: {error}"))
        self.outbox.flush()

    def connection_lost(self, exc: Exception | None) -> None:
        cause = f": {_describe(exc)}" if exc else ""
        hint = "" if self._greeted or self.url.tls else " (does it expect amqps://?)"
        self._abort(ClientError(f"lost the connection to {self.url}{cause}{hint}"))

    def pause_writing(self) -> None:
        self.outbox.congested = True

    def resume_writing(self) -> None:
        self.outbox.congested = False
        self.inbox.listener.after_batch()

    def _write(self, data: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(data)

    def _send(self, kind: type[Frame], **fields: Any) -> None:
        channel = 0 if kind.name.startswith("Connection.") else CHANNEL
        self.outbox.method(channel, encode_request(kind, fields))
        self.outbox.flush()

    def _next_reply(self) -> asyncio.Future[Any]:
        self.check()
        self._replies.append(asyncio.get_running_loop().create_future())
        return self._replies[-1]

    def _on_method(self, payload: bytes) -> None:
        match method := decode_method(payload):
            case commands.Connection.Close():
                self._send(commands.Connection.CloseOk)
                raise ClientError(f"{self.url} closed the connection: {method.reply_text}")
            case commands.Channel.Close():
                self._send(commands.Channel.CloseOk)
                text = f"{self.url} refused: {method.reply_text}"
                self._fail(ChannelClosed(method.reply_code or 0, text))
            case commands.Basic.Cancel():
                raise ClientError(f"{self.url} cancelled a consumer: its queue is gone")
            case commands.Connection.Blocked():
                self.blocked = method.reason or "no reason given"
                self.changed.set()
            case commands.Connection.Unblocked():
                self.blocked = ""
            case _ if self._replies:
                reply = self._replies.popleft()
                if not reply.cancelled():
                    reply.set_result(method)

    def _tick(self) -> None:
        self._silent_ticks = self._silent_ticks + 1 if self.transport.is_reading() else 0
        if self._silent_ticks > 4:
            self._abort(ClientError(f"{self.url} missed two heartbeats"))
            return
        self.outbox.add(frames.HEARTBEAT_FRAME)
        self.outbox.flush()
        self._ticker = asyncio.get_running_loop().call_later(self.url.heartbeat / 2, self._tick)

    def _fail(self, error: ClientError) -> None:
        if self.failure is None or isinstance(self.failure, ChannelClosed):
            self.failure = error
        self.changed.set()
        while self._replies:
            reply = self._replies.popleft()
            if not reply.cancelled():
                reply.set_exception(error)

    def _abort(self, error: ClientError) -> None:
        self._fail(error)
        if self._ticker is not None:
            self._ticker.cancel()
        self.transport.abort()


@asynccontextmanager
async def connect(url: BrokerUrl, name: str) -> AsyncIterator[Connection]:
    """`name` is what the broker's list of connections shows."""
    connection = Connection(url)
    loop = asyncio.get_running_loop()
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            await loop.create_connection(lambda: connection, url.host, url.port, ssl=url.tls)
            try:
                await connection.open(name)
            except BaseException:
                connection.transport.abort()
                raise
    except (OSError, UnicodeError) as error:
        raise ClientError(f"cannot connect to {url}: {_describe(error)}") from None
    try:
        yield connection
    finally:
        await connection.close()


def _product(properties: tables.Table) -> str:
    version = "product_version" if "product_version" in properties else "version"
    words = (tables.as_text(properties.get(key, tables.VOID)) for key in ("product", version))
    return b" ".join(filter(None, words)).decode(errors="replace")


def _describe(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"{error.verify_message} (?cacertfile=FILE in the URL names an authority to trust)"
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno)
    return str(error) or ("no answer" if isinstance(error, TimeoutError) else "connection reset")
