"""Short HTTP requests from a client that does next to nothing, so that the broker sets the pace."""

import re
import socket
from base64 import b64encode
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial, update_wrapper
from urllib.parse import urlsplit

from benchmarks.link import Link
from benchmarks.shapes import Steps
from benchmarks.target import Target
from leveret.client.url import parse_url

_AT_ONCE = 8
_HEAD = re.compile(rb"HTTP/1.1 200 .*?content-length: (\d+).*?\r\n\r\n", re.DOTALL | re.IGNORECASE)
_PATHS = {
    "A health check": "health/checks/alarms",
    "One queue": "queues/{vhost}/q",
    "The users": "users",
    "The exchanges": "exchanges/{vhost}",
}


def _read_answer(client: socket.socket) -> None:
    data = client.recv(100_000)
    if (head := _HEAD.match(data)) is None:
        raise ConnectionError(f"the broker answered {data[:100]}")
    if missing := head.end() + int(head[1]) - len(data):
        client.recv(missing, socket.MSG_WAITALL)


def short_requests(target: Target, path: str, each: int) -> Steps:
    with Link(target) as link:
        link.declare("q")
    login, where = parse_url(target.amqp), urlsplit(target.http)
    basic = b64encode(f"{login.user}:{login.password}".encode()).decode()
    request = f"GET /api/{path.format(vhost=target.vhost)} HTTP/1.1\r\nHost: {where.netloc}\r\n"
    request += f"Authorization: Basic {basic}\r\n\r\n"
    address = socket.gethostbyname(where.hostname), where.port

    def step() -> int:
        with ExitStack() as stack:
            clients = [stack.enter_context(socket.socket()) for _ in range(_AT_ONCE)]
            for client in clients:
                client.connect(address)
            for _ in range(each):
                for client in clients:
                    client.sendall(request.encode())
                for client in clients:
                    _read_answer(client)
        return _AT_ONCE * each

    yield step


def _case(title: str, each: int) -> Callable:
    case = update_wrapper(partial(short_requests, path=_PATHS[title], each=each), short_requests)
    case.__doc__ = f"{title}, {f'{each} times' if each > 1 else 'once'} on each connection"
    return case


CASES = [_case(title, each) for each in (50, 1) for title in _PATHS]
