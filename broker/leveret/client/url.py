"""`amqp://user:password@host:port/vhost`, and `amqps://` with RabbitMQ's TLS parameters."""

import ssl
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

from leveret.addresses import authority
from leveret.client.errors import ClientError

_PORTS = {"amqp": 5672, "amqps": 5671}
_TLS_PARAMETERS = ("cacertfile", "certfile", "keyfile")
_FORM = (
    "expected amqp://user:password@host:port/vhost or amqps://..., "
    "with any of / ? # @ % in a password or vhost percent-encoded"
)


@dataclass(frozen=True)
class BrokerUrl:
    host: str
    port: int
    user: str = "guest"
    password: str = field(default="guest", repr=False)
    vhost: str | None = None  # None if the URL names none
    tls: ssl.SSLContext | None = None
    heartbeat: int = 60

    def __str__(self) -> str:
        return f"{'amqps' if self.tls else 'amqp'}://{authority(self.host, self.port)}"


def parse_url(text: str) -> BrokerUrl:
    # Errors quote no part of the URL: in a malformed one, any part may be the password.
    try:
        parts = urlsplit(text.strip())
        port = parts.port
    except ValueError:
        raise ClientError(f"invalid broker URL: {_FORM}") from None
    misplaced = "@" in parts.path + parts.query or parts.fragment
    if parts.scheme not in _PORTS or not parts.hostname or misplaced or port == 0:
        raise ClientError(f"invalid broker URL: {_FORM}")
    parameters = dict(parse_qsl(parts.query, keep_blank_values=True))
    heartbeat = parameters.pop("heartbeat", "60")
    if not heartbeat.isdecimal() or len(heartbeat) > 4:
        raise ClientError("invalid broker URL: heartbeat must be 0 to 9999 seconds")
    secure = parts.scheme == "amqps"
    if parameters.keys() - set(_TLS_PARAMETERS if secure else ()):
        raise ClientError(
            "invalid broker URL: its parameters can be heartbeat and, with amqps://, "
            + ", ".join(_TLS_PARAMETERS)
        )
    return BrokerUrl(
        host=parts.hostname,
        port=port or _PORTS[parts.scheme],
        user="guest" if parts.username is None else unquote(parts.username),
        password="guest" if parts.password is None else unquote(parts.password),
        vhost=unquote(parts.path[1:]) or None,
        tls=_tls_context(parameters) if secure else None,
        heartbeat=int(heartbeat),
    )


def _tls_context(files: dict[str, str]) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=files.get("cacertfile"))
        if "certfile" in files:
            context.load_cert_chain(files["certfile"], files.get("keyfile"))
    except OSError as error:
        raise ClientError(f"cannot load {' or '.join(files.values())}: {error}") from None
    return context
