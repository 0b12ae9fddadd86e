"""Decides who a client is."""

import ipaddress
from collections.abc import Callable
from typing import NamedTuple

GUEST = "guest"


class Refusal(NamedTuple):
    """`advice` is safe to show to the client."""

    reason: str
    advice: str = ""


class User(NamedTuple):
    name: str
    tags: tuple[str, ...] = ()


def is_loopback(host: str) -> bool:
    address = ipaddress.ip_address(host)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


class Logins:
    def check(
        self, name: str, password: bytes, host: str, done: Callable[[User | Refusal], None]
    ) -> None:
        """Calls `done`, perhaps in a later turn."""
        if (name, password) != (GUEST, GUEST.encode()):
            done(Refusal("wrong user name or password"))
        elif not is_loopback(host):
            done(Refusal("guest may log in from loopback only", "guest may log in only locally"))
        else:
            done(User(GUEST))
