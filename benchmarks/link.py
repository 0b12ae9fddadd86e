"""A blocking client that sends frames built beforehand, so that the broker sets the pace."""

import socket
import struct
import sys
import time
from collections.abc import Iterable
from functools import cache
from itertools import cycle, islice

from pamqp.base import Frame
from pamqp.commands import Basic, Channel, Connection, Queue

from benchmarks.target import PATIENCE_SECONDS, Target
from leveret.client.inbox import Inbox, Listener
from leveret.client.requests import encode_request
from leveret.client.url import parse_url
from leveret.wire import frames, tables
from leveret.wire.messages import make_address
from leveret.wire.methods import decode_method

MARK = b"\xf0marked\xf1"  # starts each body, so that counting deliveries is a search
NO_PROPERTIES = b"\0\0"
PERSISTENT = b"\x10\x00\x02"
_FRAME_MAX = 131_072
_PIPELINE = 500
_CLOSES = {kind.index.to_bytes(4) for kind in (Channel.Close, Connection.Close)}
_LOOPBACK_ADDRESSES = cycle(f"127.0.0.{number}" for number in range(1, 17))
_parse_url = cache(parse_url)


def frame(kind: int, payload: bytes, channel: int = 1) -> bytes:
    return struct.pack(">BHI", kind, channel, len(payload)) + payload + b"\xce"


def method(kind: type[Frame], channel: int = 1, **fields: object) -> bytes:
    return frame(frames.METHOD, encode_request(kind, fields), channel)


def numbered(template: bytes, numbers: Iterable[int]) -> list[bytes]:
    """Copies of some frames, with a number in place of each `NNNNNNN`."""
    return [template.replace(b"NNNNNNN", b"%07d" % number) for number in numbers]


def ack(tag: int) -> bytes:
    return frame(frames.METHOD, struct.pack(">IQB", Basic.Ack.index, tag, 0))


def reject(tag: int) -> bytes:
    """It is requeued."""
    return frame(frames.METHOD, struct.pack(">IQB", Basic.Reject.index, tag, 1))


def table(**entries: int | str) -> tables.Table:
    """`message_ttl=5` is x-message-ttl."""
    return {
        "x-" + name.replace("_", "-"): tables.integer_field(value)
        if isinstance(value, int)
        else tables.text_field(value.encode())
        for name, value in entries.items()
    }


def message(
    key: str,
    size: int = 16,
    exchange: str = "",
    properties: bytes = NO_PROPERTIES,
    channel: int = 1,
) -> bytes:
    address = make_address(exchange.encode(), key.encode())
    body, step = MARK.ljust(size), _FRAME_MAX - frames.OVERHEAD
    return (
        frame(frames.METHOD, struct.pack(">IH", Basic.Publish.index, 0) + address + b"\0", channel)
        + frame(frames.HEADER, struct.pack(">HHQ", 60, 0, size) + properties, channel)
        + b"".join(frame(frames.BODY, body[at : at + step], channel) for at in range(0, size, step))
    )


@cache
def handshake(url: str) -> list[bytes]:
    """What a client says to open a connection and a channel. Each piece gets one reply."""
    login = _parse_url(url)
    response = f"\0{login.user}\0{login.password}"
    return [
        frames.PROTOCOL_HEADER,
        method(Connection.StartOk, 0, mechanism="PLAIN", response=response, locale="en_US"),
        method(Connection.TuneOk, 0, channel_max=2047, frame_max=_FRAME_MAX, heartbeat=600)
        + method(Connection.Open, 0, virtual_host=login.vhost),
        method(Channel.Open),
    ]


def _source_for(host: str) -> tuple[str, int] | None:
    """Linux is slow to find a port once half are taken, which would be charged to the broker."""
    is_local = sys.platform == "linux" and host in ("localhost", "127.0.0.1")
    return (next(_LOOPBACK_ADDRESSES), 0) if is_local else None


class _Confirms(Listener):
    latest = 0

    def on_confirm(self, tag: int, multiple: bool, accepted: bool) -> None:
        self.latest = tag

    def on_commit(self) -> None:
        self.latest += 1


class Link:
    def __init__(self, target: Target, tls: bool = False, greet: bool = True) -> None:
        url = _parse_url(target.url(tls))
        address = url.host, url.port
        self.socket = socket.create_connection(address, PATIENCE_SECONDS, _source_for(url.host))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        if url.tls:
            self.socket = url.tls.wrap_socket(self.socket, server_hostname=url.host)
        self.send = self.socket.sendall
        self._replies: list[bytes] = []
        self._inbox = Inbox(self._replies.append)
        self._inbox.listener = self._confirms = _Confirms()
        self._arrived = 0
        self._tail = b""
        for piece in handshake(target.url(tls)) if greet else ():
            self.ask(piece)

    def __enter__(self) -> Link:
        return self

    def __exit__(self, *_: object) -> None:
        self.socket.close()

    def _receive(self) -> None:
        data = self.socket.recv(100_000)
        if not data:
            raise ConnectionError("the broker hung up")
        self._inbox.feed(data)
        if self._replies and self._replies[-1][:4] in _CLOSES:
            raise ConnectionError(decode_method(self._replies[-1]).reply_text)
        data = self._tail + data
        self._arrived += data.count(MARK)
        self._tail = data[1 - len(MARK) :]

    def replies(self, count: int = 1) -> bytes:
        """Waits for so many methods, and returns the last."""
        while len(self._replies) < count:
            self._receive()
        last = self._replies[count - 1]
        del self._replies[:count]
        return last

    def deliveries(self, count: int) -> None:
        while self._arrived < count:
            self._receive()
        self._arrived -= count

    def confirmed(self) -> int:
        return self._confirms.latest

    def await_confirm(self, number: int) -> None:
        while self._confirms.latest < number:
            self._receive()

    def ask(self, requests: bytes, replies: int = 1) -> bytes:
        self.send(requests)
        return self.replies(replies)

    def ask_all(self, requests: Iterable[bytes]) -> None:
        """Keeps many under way."""
        remaining = iter(requests)
        while some := list(islice(remaining, _PIPELINE)):
            self.ask(b"".join(some), len(some))

    def call(self, kind: type[Frame], **fields: object) -> Frame:
        return decode_method(self.ask(method(kind, **fields)))

    def declare(self, queue: str, **arguments: int | str) -> None:
        self.call(Queue.Declare, queue=queue, durable=True, arguments=table(**arguments))

    def repeat(self, some: bytes, times: int) -> None:
        burst = max(1, 200_000 // len(some))
        for start in range(0, times, burst):
            self.send(some * min(burst, times - start))

    def count(self, queue: str) -> int:
        return self.call(Queue.Declare, queue=queue, passive=True).message_count

    def await_count(self, queue: str, count: int) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while (found := self.count(queue)) != count:
            if time.monotonic() > deadline:
                raise TimeoutError(f"{queue} has {found} messages, not {count}")
            time.sleep(0.002)

    def fill(self, queue: str, count: int, size: int = 16, properties: bytes = NO_PROPERTIES):
        self.repeat(message(queue, size, properties=properties), count)
        self.await_count(queue, count)


def crowd(target: Target, count: int, at_once: int) -> list[Link]:
    """Opens connections in waves, in which all take each step of the handshake together."""
    links: list[Link] = []
    while len(links) < count:
        wave = [Link(target, greet=False) for _ in range(min(at_once, count - len(links)))]
        for piece in handshake(target.url()):
            for link in wave:
                link.send(piece)
            for link in wave:
                link.replies()
        links += wave
    return links


def disperse(links: list[Link]) -> None:
    for link in links:
        link.socket.close()
