"""Who may log in, and what they may do. It follows the catalog, one change at a time."""

import ipaddress
import logging
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import NamedTuple

from leveret.access.grants import Grants
from leveret.access.passwords import PasswordHash
from leveret.access.verifier import Verifier
from leveret.scheduling import Scheduler, Task
from leveret.storage.catalog import Change
from leveret.storage.ports import Workers

logger = logging.getLogger(__name__)

# Kinds of catalog entry. The first part of each key is a user's name.
USER = "user"  # password_hash, hashing_algorithm, tags
USER_LIMITS = "user_limits"  # max-connections, max-channels, max-queues
PERMISSION = "permission"  # also keyed by vhost: configure, write, read
TOPIC_PERMISSION = "topic_permission"  # also keyed by vhost and exchange: write, read
KINDS = (USER, USER_LIMITS, PERMISSION, TOPIC_PERMISSION)

GUEST = "guest"
GUEST_ADVICE = (
    "User 'guest', if there is one, may log in only locally. "
    "On the broker's machine, create a user with: leveret user add NAME"
)
_NOT_LOCAL = "guest may log in only locally"
REFUSAL_DELAY_MS = 500  # longer than a hash takes, so it also hides which users exist
_REFUSALS_OF_A_GUESSER = 8  # waiting at one time, for one name from one address

Network = ipaddress.IPv4Network | ipaddress.IPv6Network


class User(NamedTuple):
    name: str
    tags: tuple[str, ...] = ()


class Refusal(NamedTuple):
    """What a client may be told, beyond the fact."""

    advice: str = ""


Verdict = Callable[[User | Refusal], None]


class Access:
    def __init__(
        self, scheduler: Scheduler, workers: Workers, guest_networks: Iterable[Network] = ()
    ) -> None:
        self.users: dict[str, User] = {}
        self.verifier = Verifier(workers)
        self.refused_logins = 0
        self._scheduler = scheduler
        self.guest_networks = tuple(guest_networks)
        self.guest_may_roam = False  # from anywhere, but never with the password that all know
        self._passwords: dict[str, PasswordHash] = {}
        self._limits: dict[str, dict[str, int]] = {}
        self._grants: dict[tuple[str, str], Grants] = {}
        self._refusals_waiting: Counter[tuple[str, str]] = Counter()

    def apply(self, change: Change) -> None:
        kind, (name, *place), value = change
        if kind == USER:
            self._set_user(name, value)
        elif kind == USER_LIMITS:
            self._limits[name] = value or {}
        else:
            fresh = Grants(name, place[0], self._scheduler.spend)
            grants = self._grants.setdefault((name, place[0]), fresh)
            if kind == PERMISSION:
                grants.set_resources(value)
            else:
                grants.set_topics(place[1], value)

    def _set_user(self, name: str, entry: dict[str, str] | None) -> None:
        self.users.pop(name, None)
        earlier = self._passwords.pop(name, None)
        if entry is not None:
            self.users[name] = User(name, tuple(entry["tags"]))
            self._passwords[name] = PasswordHash(entry["hashing_algorithm"], entry["password_hash"])
        if earlier is not None and earlier != self._passwords.get(name):
            self.verifier.forget(earlier)

    def password_of(self, name: str) -> PasswordHash | None:
        return self._passwords.get(name)

    def grants(self, user: str, vhost: str) -> Grants | None:
        """None if the user may not enter the vhost."""
        grants = self._grants.get((user, vhost))
        return grants if grants is not None and grants.admitted else None

    def user_limit(self, user: str, name: str) -> int | None:
        limit = self._limits.get(user, {}).get(name, -1)
        return limit if limit >= 0 else None

    def recognises(self, name: str, password: bytes, host: str) -> bool:
        """Whether `log_in` would welcome it at once, having done so before. It needs no turn."""
        return (
            name in self._passwords
            and self.verifier.remembers(self._passwords[name], password)
            and self._may_log_in_from(name, password, host)
            and not self._is_guessing(name, host)
        )

    def _may_log_in_from(self, name: str, password: bytes, host: str) -> bool:
        if name == GUEST and password == GUEST.encode():
            return self._is_guests_place(host)
        return self.may_come_from(name, host)

    def _is_guessing(self, name: str, host: str) -> bool:
        return self._refusals_waiting.get((name, host), 0) >= _REFUSALS_OF_A_GUESSER

    def log_in(self, name: str, password: bytes, host: str, done: Verdict) -> None:
        """Call it in a turn. `done` is called at once, or in a later turn."""
        stored = self._passwords.get(name)
        if stored is None:
            self._refuse(name, host, "there is no such user", done)
        elif not self._may_log_in_from(name, password, host):
            self._refuse(name, host, _NOT_LOCAL, done)
        else:
            checked = partial(self._on_checked, name, stored, host, self._scheduler.real_now, done)
            self.verifier.verify(stored, password, host, checked)

    def _on_checked(
        self, name: str, stored: PasswordHash, host: str, since: int, done: Verdict, right: bool
    ) -> None:
        if not right or self._passwords.get(name) != stored:
            self._refuse(name, host, "wrong password", done, since)
        elif not self._is_guessing(name, host):
            done(self.users[name])
        else:
            # If the right guess were answered sooner, nobody would need to wait for a refusal.
            welcome = Task(partial(done, self.users[name]))
            self._scheduler.by_real_time(since + REFUSAL_DELAY_MS, welcome)

    def log_in_with_certificate(self, name: str, host: str, done: Verdict) -> None:
        if name in self.users and self.may_come_from(name, host):
            done(self.users[name])
        else:
            self._refuse(name, host, "no user goes by the name in the certificate", done)

    def may_come_from(self, name: str, host: str) -> bool:
        return name != GUEST or self.guest_may_roam or self._is_guests_place(host)

    def _is_guests_place(self, host: str) -> bool:
        return _is_loopback(host) or any(_is_in(network, host) for network in self.guest_networks)

    def _refuse(self, name: str, host: str, reason: str, done: Verdict, since: int = 0) -> None:
        self.refused_logins += 1
        # What is typed as an unknown name is sometimes a password.
        who = f"user {name!r}" if name in self.users or name == GUEST else "a login"
        logger.warning("Refused %s from %s: %s", who, host, reason)
        shut_out = name == GUEST and not (name in self.users and self.may_come_from(name, host))
        refusal = Refusal(GUEST_ADVICE if shut_out or reason == _NOT_LOCAL else "")
        due = (since or self._scheduler.real_now) + REFUSAL_DELAY_MS
        self._refusals_waiting[name, host] += 1
        self._scheduler.by_real_time(due, Task(partial(self._tell, (name, host), refusal, done)))

    def _tell(self, guesser: tuple[str, str], refusal: Refusal, done: Verdict) -> None:
        self._refusals_waiting[guesser] -= 1
        if not self._refusals_waiting[guesser]:
            del self._refusals_waiting[guesser]
        done(refusal)


@lru_cache  # every HTTP request logs in, and parsing is slow
def _is_loopback(host: str) -> bool:
    return (address := _address_in(host)) is not None and address.is_loopback


@lru_cache
def _is_in(network: Network, host: str) -> bool:
    """A network of all addresses also has the hosts that are only described."""
    address = _address_in(host)
    return not network.prefixlen or (address is not None and address in network)


def _address_in(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
