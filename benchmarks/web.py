"""Short HTTP requests from a client that does next to nothing, so that the broker sets the pace."""

import json
import re
import socket
from base64 import b64encode
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial, update_wrapper
from urllib.parse import urlsplit

from benchmarks.link import Link
from benchmarks.shapes import Steps
from benchmarks.target import Target
from leveret.client.url import parse_url

_AT_ONCE = 8
_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)
_PATHS = {
    "A health check": "health/checks/alarms",
    "One queue": "queues/{vhost}/q",
    "The users": "users",
    "The exchanges": "exchanges/{vhost}",
}


def _read_answer(client: socket.socket) -> None:
    head, _, body = client.recv(100_000).partition(b"\r\n\r\n")
    if head.startswith((b"HTTP/1.1 201", b"HTTP/1.1 204")):
        return
    if not head.startswith(b"HTTP/1.1 200") or (length := _LENGTH.search(head)) is None:
        raise ConnectionError(f"the broker answered {head[:100]}")
    if missing := int(length[1]) - len(body):
        client.recv(missing, socket.MSG_WAITALL)


def _request(target: Target, method: str, path: str, body: object = None) -> bytes:
    login, content = parse_url(target.amqp), "" if body is None else json.dumps(body)
    basic = b64encode(f"{login.user}:{login.password}".encode()).decode()
    lines = [f"{method} /api/{path} HTTP/1.1", f"Host: {urlsplit(target.http).netloc}"]
    lines += [f"Authorization: Basic {basic}"]
    if content:
        lines += ["Content-Type: application/json", f"Content-Length: {len(content)}"]
    return "\r\n".join([*lines, "", content]).encode()


def _in_rounds(target: Target, rounds: list[Sequence[bytes]]) -> Steps:
    """Each round has a request for each connection."""
    where = urlsplit(target.http)
    address = socket.gethostbyname(where.hostname), where.port

    def step() -> int:
        with ExitStack() as stack:
            clients = [stack.enter_context(socket.socket()) for _ in rounds[0]]
            for client in clients:
                client.connect(address)
            for requests in rounds:
                for client, request in zip(clients, requests, strict=True):
                    client.sendall(request)
                for client in clients:
                    _read_answer(client)
        return len(clients) * len(rounds)

    yield step


def short_requests(target: Target, path: str, each: int) -> Steps:
    with Link(target) as link:
        link.declare("q")
    request = _request(target, "GET", path.format(vhost=target.vhost))
    yield from _in_rounds(target, [[request] * _AT_ONCE] * each)


def _changes_to_users(target: Target, at_once: int, form: Callable[[int], object]) -> Steps:
    users = [f"{target.vhost}-{number}" for number in range(at_once)]
    rounds = [[_request(target, "PUT", f"users/{u}", form(n)) for u in users] for n in range(10)]
    yield from _in_rounds(target, rounds)
    target.api().post("users", "bulk-delete", body={"users": users})


def _new_tag(number: int) -> object:
    return {"password_hash": "", "tags": [f"tag-{number}"]}


def user_changes(target: Target) -> Steps:
    """A user's tags changed, ten times on each connection"""
    yield from _changes_to_users(target, _AT_ONCE, _new_tag)


def serial_user_changes(target: Target) -> Steps:
    """A user's tags changed, on one connection"""
    yield from _changes_to_users(target, 1, _new_tag)


def password_changes(target: Target) -> Steps:
    """A user's password changed, on one connection"""
    yield from _changes_to_users(target, 1, lambda number: {"password": f"{number}", "tags": []})


def _case(title: str, each: int) -> Callable:
    case = update_wrapper(partial(short_requests, path=_PATHS[title], each=each), short_requests)
    case.__doc__ = f"{title}, {f'{each} times' if each > 1 else 'once'} on each connection"
    return case


CASES = [_case(title, each) for each in (50, 1) for title in _PATHS]
CASES += [user_changes, serial_user_changes, password_changes]
