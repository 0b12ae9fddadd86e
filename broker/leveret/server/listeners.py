"""Listening sockets."""

import contextlib
import errno
import logging
import os
import socket
import sys
from collections.abc import Iterator
from ipaddress import ip_address
from pathlib import Path

from leveret import admin_socket
from leveret.server.setting_sources import flag_of
from leveret.server.settings import Settings

logger = logging.getLogger(__name__)

_BACKLOG = 4096
_IN_BOTH_FAMILIES = {None: ("127.0.0.1", "::1"), "*": ("0.0.0.0", "::")}


class ListenError(Exception):
    """Its text is one line for the operator."""


@contextlib.contextmanager
def open_ports(settings: Settings) -> Iterator[dict[str, list[socket.socket]]]:
    """The sockets of each protocol that the settings ask for."""
    wanted = {} if settings.tls_only else {"amqp": "port", "http": "http_port"}
    if settings.tls_certificate is not None:
        wanted |= {"amqp/ssl": "tls_port", "https": "https_port"}
    if settings.metrics_port is not None:
        wanted["http/prometheus"] = "metrics_port"
    if settings.cluster is not None:
        wanted["clustering"] = "peer_port"
    with contextlib.ExitStack() as stack:
        ports = {}
        for protocol, name in wanted.items():
            opened = _open_listeners(settings.host, settings.port_for(name), flag_of(name))
            ports[protocol] = list(map(stack.enter_context, opened))
        yield ports


@contextlib.contextmanager
def admin_listener(folder: Path) -> Iterator[socket.socket | None]:
    """The folder must be locked, so that any socket in it is one that a crash left."""
    if not hasattr(socket, "AF_UNIX"):
        yield None
        return
    path = folder / admin_socket.NAME
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            path.unlink(missing_ok=True)
            if sys.platform == "linux":
                # Beforehand, since a folder shared with a virtual machine may refuse it later.
                os.fchmod(listener.fileno(), 0o600)
            with admin_socket.address_in(folder) as address:
                listener.bind(address)
            if path.stat().st_mode & 0o077:
                path.chmod(0o600)
            listener.listen(_BACKLOG)
        except OSError as error:
            logger.warning("The leveret command will need --url: cannot make %s: %s", path, error)
            yield None
            return
        try:
            yield listener
        finally:
            path.unlink(missing_ok=True)


def _open_listeners(host: str | None, port: int, option: str) -> list[socket.socket]:
    """A socket for each of the host's addresses, all on one port. With no host: on loopback."""
    listeners: list[socket.socket] = []
    try:
        for family, address in _addresses(host):
            try:
                listeners.append(
                    socket.create_server((address, port), family=family, backlog=_BACKLOG)
                )
            except OSError as error:
                no_ipv6 = error.errno in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)
                if not (no_ipv6 and listeners):
                    raise ListenError(_explain(error, address, port, option)) from None
            # Connections inherit it. asyncio's own loop would not set it on these sockets.
            listeners[-1].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if sys.platform == "linux" and ip_address(address).is_loopback:
                _stop_pacing(listeners[-1])
            port = listeners[0].getsockname()[1]
    except ListenError:
        for listener in listeners:
            listener.close()
        raise
    return listeners


def _stop_pacing(listener: socket.socket) -> None:
    """Loopback is never congested. Where BBR is the default, its timers halve the throughput."""
    with contextlib.suppress(OSError):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")


def _addresses(host: str | None) -> list[tuple[socket.AddressFamily, str]]:
    if both := _IN_BOTH_FAMILIES.get(host):
        return list(zip((socket.AF_INET, socket.AF_INET6), both, strict=True))
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise ListenError(f"cannot listen on {host!r}: {error}") from None
    return sorted({(family, str(address[0])) for family, _, _, _, address in found})


def _explain(error: OSError, address: str, port: int, option: str) -> str:
    if error.errno == errno.EADDRINUSE:
        return f"port {port} on {address} is already in use. Free it, or choose another {option}"
    return f"cannot listen on {address} port {port}: {os.strerror(error.errno or 0)}"
