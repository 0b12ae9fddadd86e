"""Who is logged in. Sessions live in memory, so a restart ends them."""

import hashlib
import secrets
import time
from dataclasses import dataclass, field

from leveret.access.passwords import PasswordHash
from leveret.management.http.logins import source_of
from leveret.management.node import Node
from leveret.management.operator import MANAGEMENT, Operator
from leveret.web.requests import Request
from leveret.web.responses import Response

_IDLE_SECONDS = 8 * 3600
_MOST_PER_USER = 100


@dataclass
class Session:
    operator: Operator
    password: PasswordHash | None  # as it was at login
    csrf_token: str = field(default_factory=secrets.token_urlsafe)
    last_used: float = field(default_factory=time.monotonic)

    def has_ended(self) -> bool:
        operator = self.operator
        return (
            time.monotonic() - self.last_used > _IDLE_SECONDS
            or operator.node.access.password_of(operator.user.name) != self.password
            or not operator.has(MANAGEMENT)
        )


class Sessions:
    def __init__(self, node: Node) -> None:
        self._access = node.access
        self._by_token: dict[str, Session] = {}

    def begin(self, operator: Operator, request: Request, response: Response) -> None:
        self._by_token.pop(_token_of(request), None)
        self._make_room(operator)
        token = secrets.token_urlsafe()
        self._by_token[token] = Session(operator, self._access.password_of(operator.user.name))
        by_https = request.is_secure or request.headers.get("x-forwarded-proto") == "https"
        # Lax, so that a link from a chat opens. Nothing is changed by a GET.
        attributes = "HttpOnly; Path=/; SameSite=Lax" + ("; Secure" if by_https else "")
        response.headers["Set-Cookie"] = f"{_cookie(request)}={token}; {attributes}"

    def _make_room(self, operator: Operator) -> None:
        live = {token: each for token, each in self._by_token.items() if not each.has_ended()}
        own = [token for token, each in live.items() if each.operator.name == operator.name]
        if len(own) >= _MOST_PER_USER:
            del live[min(own, key=lambda token: live[token].last_used)]
        self._by_token = live

    def find(self, request: Request) -> Session | None:
        token = _token_of(request)
        session = self._by_token.get(token)
        if session is None or session.has_ended():
            self._by_token.pop(token, None)
            return None
        if not self._access.may_come_from(session.operator.user.name, source_of(request)):
            return None
        session.last_used = time.monotonic()
        return session

    def end(self, request: Request, response: Response) -> None:
        self._by_token.pop(_token_of(request), None)
        response.headers["Set-Cookie"] = f"{_cookie(request)}=; Max-Age=0; Path=/"


def _token_of(request: Request) -> str:
    return request.cookie(_cookie(request))


def _cookie(request: Request) -> str:
    """Browsers share cookies between ports, so two brokers on a host need different names."""
    return "leveret-" + hashlib.sha256(request.host.encode(errors="replace")).hexdigest()[:8]
