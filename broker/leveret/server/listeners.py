"""Listening sockets."""

import errno
import os
import socket

_BACKLOG = 4096
_LOOPBACK = ("127.0.0.1", "::1")


class ListenError(Exception):
    """Its text is one line for the operator."""


def open_listeners(host: str | None, port: int, option: str) -> list[socket.socket]:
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
            port = listeners[0].getsockname()[1]
    except ListenError:
        for listener in listeners:
            listener.close()
        raise
    return listeners


def _addresses(host: str | None) -> list[tuple[socket.AddressFamily, str]]:
    if host is None:
        return list(zip((socket.AF_INET, socket.AF_INET6), _LOOPBACK, strict=True))
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise ListenError(f"cannot listen on {host!r}: {error}") from None
    return sorted({(family, str(address[0])) for family, _, _, _, address in found})


def _explain(error: OSError, address: str, port: int, option: str) -> str:
    if error.errno == errno.EADDRINUSE:
        return f"port {port} on {address} is already in use. Free it, or choose another {option}"
    return f"cannot listen on {address} port {port}: {os.strerror(error.errno or 0)}"
