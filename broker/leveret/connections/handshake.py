"""From connection.start to connection.open."""

import platform
import socket
from collections.abc import Callable
from functools import cache
from typing import Final, NamedTuple

from pamqp.base import Frame
from pamqp.commands import Connection

from leveret import __version__
from leveret.access.access import Refusal, User
from leveret.connections.actor import Actor
from leveret.connections.client import has_capability
from leveret.connections.endpoints import Endpoints
from leveret.connections.environment import Environment
from leveret.connections.output import Output
from leveret.wire import frames, tables
from leveret.wire.errors import CommandInvalid, InternalError, LoginRefused, NotAllowed
from leveret.wire.methods import encode_method, name_of, raw_bytes, raw_table
from leveret.wire.tables import Table

RABBITMQ_VERSION: Final = "4.2.0"  # clients enable features by this number
_CAPABILITIES: Final = (
    "publisher_confirms",
    "exchange_exchange_bindings",
    "basic.nack",
    "consumer_cancel_notify",
    "connection.blocked",
    "consumer_priorities",
    "authentication_failure_close",
    "per_consumer_qos",
    "direct_reply_to",
)


@cache
def _start_method(mechanisms: str) -> bytes:
    start = Connection.Start(
        server_properties={
            "capabilities": dict.fromkeys(_CAPABILITIES, True),
            "cluster_name": f"leveret@{socket.gethostname()}",
            "platform": f"Python {platform.python_version()}",
            "product": "Leveret",
            "product_version": __version__,
            "rabbitmq_version": RABBITMQ_VERSION,
            "version": RABBITMQ_VERSION,
        },
        mechanisms=mechanisms,
    )
    return encode_method(start)


class Agreement(NamedTuple):
    """All that a client has settled before it opens a vhost."""

    user: str
    mechanism: str
    client_properties: bytes
    frame_max: int
    channel_max: int
    heartbeat: int


class Handshake:
    """`on_checked` is called when a password check ends, with the error if it failed."""

    def __init__(
        self,
        environment: Environment,
        output: Output,
        endpoints: Endpoints,
        on_checked: Callable[[Exception | None], None],
    ) -> None:
        self.checking_login = False
        self.client_properties: Table = {}
        self._early_properties = b""
        self.mechanism = ""
        self.user = User("")
        self.frame_max = frames.MIN_FRAME_MAX
        self.channel_max = 0
        self.heartbeat = 0
        self._environment = environment
        self._output = output
        self._endpoints = endpoints
        self.on_checked = on_checked
        self._expected: type[Frame] = Connection.StartOk

    def begin(self) -> None:
        mechanisms = "PLAIN AMQPLAIN" + (" EXTERNAL" if self._certified_user() else "")
        frames.write_frame(self._output.buffer(), frames.METHOD, 0, _start_method(mechanisms))

    def _certified_user(self) -> str | None:
        return self._endpoints.tls.user if self._endpoints.tls else None

    def vhost_wanted(self, method: Frame) -> str | None:
        if self._expected is Connection.Open and isinstance(method, Connection.Open):
            return method.virtual_host
        return None

    def agreement(self) -> Agreement:
        properties = tables.join_table(self.client_properties)
        tuning = self.frame_max, self.channel_max, self.heartbeat
        return Agreement(self.user.name, self.mechanism, properties, *tuning)

    def resume(self, agreement: Agreement) -> None:
        """Continues a handshake that another connection began."""
        name, self.mechanism, properties, *tuning = agreement
        self.frame_max, self.channel_max, self.heartbeat = tuning
        self.user, self.client_properties = User(name), tables.parse_table(properties)
        self._expected = Connection.Open

    def hears_refusals(self) -> bool:
        return has_capability(
            tables.parse_table(self._early_properties), "authentication_failure_close"
        )

    def step(self, method: Frame) -> Actor | None:
        """Returns the user at work, once the client has opened a vhost."""
        if not isinstance(method, self._expected):
            raise CommandInvalid(f"expected {self._expected.name.lower()}, got {name_of(method)}")
        match method:
            case Connection.StartOk():
                self._log_in(method)
            case Connection.TuneOk():
                self._tune(method)
            case Connection.Open():
                return self._open(method.virtual_host)
        return None

    def _log_in(self, method: Connection.StartOk) -> None:
        # Until it has logged in, these stay bytes: a table takes many times the memory.
        self._early_properties = tables.join_table(raw_table(method.client_properties))
        self.mechanism = method.mechanism
        access, host = self._environment.access, self._endpoints.peer_host
        if method.mechanism == "EXTERNAL" and (certified := self._certified_user()):
            self.checking_login = True
            access.log_in_with_certificate(certified, host, self._on_verdict)
        else:
            name, password = _credentials(method.mechanism, raw_bytes(method.response))
            self.checking_login = True
            access.log_in(name.decode(errors="replace"), password, host, self._on_verdict)

    def _on_verdict(self, verdict: User | Refusal) -> None:
        self.checking_login = False
        if isinstance(verdict, Refusal):
            advice = verdict.advice or "For details see the broker logfile."
            refused = f"Login was refused using authentication mechanism {self.mechanism}. {advice}"
            self.on_checked(LoginRefused(refused))
            return
        if not self._output.is_delivering():  # it has been closed meanwhile
            return
        limits = self._environment.limits
        self.client_properties = tables.parse_table(self._early_properties)
        self.user, self._expected, self._early_properties = verdict, Connection.TuneOk, b""
        self._output.send(
            0, Connection.Tune(limits.channel_max, limits.frame_max, limits.heartbeat)
        )
        self.on_checked(None)

    def _tune(self, method: Connection.TuneOk) -> None:
        limits = self._environment.limits
        _check_tuning("frame_max", method.frame_max, frames.MIN_FRAME_MAX, limits.frame_max)
        _check_tuning("channel_max", method.channel_max, 1, limits.channel_max)
        self.frame_max, self.channel_max = method.frame_max, method.channel_max
        self.heartbeat, self._expected = method.heartbeat, Connection.Open

    def _open(self, name: str) -> Actor:
        environment = self._environment
        runner = environment.vhosts.get(name)
        if runner is None:
            raise NotAllowed(f"vhost {name} not found")
        user = environment.access.users.get(self.user.name)
        grants = environment.access.grants(self.user.name, name)
        if user is None or grants is None:
            raise NotAllowed(f"access to vhost '{name}' refused for user '{self.user.name}'")
        if runner.vhost is None or runner.vhost.stopping:
            raise InternalError(f"vhost '{name}' is down; the broker's log says why")
        environment.census.check_connection_limits(user.name, runner.vhost)
        self._output.send(0, Connection.OpenOk())
        return Actor(environment, runner.vhost, user, grants)


def _credentials(mechanism: str, response: bytes) -> tuple[bytes, bytes]:
    if mechanism == "PLAIN":
        name, _, password = response.partition(b"\0")[2].partition(b"\0")
        return name, password
    if mechanism == "AMQPLAIN":
        table = tables.parse_table(response)
        login, secret = (
            tables.as_text(table.get(key, tables.VOID)) for key in ("LOGIN", "PASSWORD")
        )
        return login or b"", secret or b""
    if mechanism == "EXTERNAL":
        raise CommandInvalid("authentication mechanism 'EXTERNAL' needs a client certificate")
    raise CommandInvalid(f"unknown authentication mechanism '{mechanism}'")


def _check_tuning(name: str, value: int, least: int, most: int) -> None:
    if value == 0 or value > most:
        shown = value or "0 (no limit)"
        raise NotAllowed(f"negotiated {name} = {shown} is higher than the maximum of {most}")
    if value < least:
        raise NotAllowed(f"negotiated {name} = {value} is lower than the minimum of {least}")
