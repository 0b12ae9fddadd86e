"""Every setting, declared once: its type, how it is read, its help text and its default."""

from pathlib import Path
from typing import Annotated, NamedTuple, get_args

import msgspec

from leveret.admin_socket import default_folder
from leveret.connections.environment import Limits
from leveret.server.setting_types import (
    GIB,
    KIB,
    MIB,
    TIB,
    Choice,
    Count,
    DatabaseUrl,
    Duration,
    HostAndPort,
    Kind,
    Location,
    Memory,
    Network,
    Networks,
    Port,
    Secret,
    Size,
    Switch,
    Text,
)

_PEER_OFFSET = 20000
_YEAR = 365 * 86400


class SettingsError(Exception):
    """Its text is one line for the operator."""


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """Sizes are in bytes and times in seconds."""

    host: Annotated[
        str | None,
        Text("ADDRESS"),
        "Address to listen on, or * for all. By default, loopback only.",
    ] = None
    port: Annotated[int, Port(), "AMQP port. Here and below, 0 picks a free port."] = 5672
    http_port: Annotated[int, Port(), "Port of the management API."] = 15672
    metrics_port: Annotated[
        int | None, Port(), "A port that serves all metrics without a login. By default, none."
    ] = None
    data_dir: Annotated[
        Path | None, Location("FOLDER"), "Where to store data. By default, your user's data folder."
    ] = None

    default_user: Annotated[
        str | None,
        Text("NAME"),
        "The administrator that a new data folder gets, in place of guest.",
    ] = None
    default_password: Annotated[str | None, Secret("PASSWORD"), "That user's password."] = None
    default_vhost: Annotated[str, Text("NAME"), "The vhost that a new data folder gets."] = "/"
    definitions: Annotated[
        Path | None,
        Location("FILE"),
        "Definitions (a JSON file, or a folder of them) to import at start.",
    ] = None
    guest_networks: Annotated[
        tuple[Network, ...], Networks(), "Networks, beyond loopback, from which guest may log in."
    ] = ()

    tls_certificate: Annotated[
        Path | None, Location("FILE"), "The server's certificate chain (PEM). Opens the TLS ports."
    ] = None
    tls_key: Annotated[
        Path | None, Location("FILE"), "Its private key, unless the certificate's file holds it."
    ] = None
    tls_port: Annotated[int, Port(), "AMQP port with TLS."] = 5671
    https_port: Annotated[int, Port(), "Port of the management API with TLS."] = 15671
    tls_only: Annotated[bool, Switch(), "Do not open the plain AMQP and HTTP ports."] = False
    tls_client_ca: Annotated[
        Path | None,
        Location("FILE"),
        "Authorities (PEM) that sign AMQP clients' certificates. Enables EXTERNAL logins.",
    ] = None
    tls_require_client_certificate: Annotated[
        bool, Switch(), "Refuse TLS clients of AMQP that show no certificate."
    ] = False
    tls_login_from: Annotated[
        str,
        Choice("distinguished_name", "common_name"),
        "The part of a client's certificate that names its user.",
    ] = "distinguished_name"

    cluster: Annotated[
        str | None, DatabaseUrl("URL"), "Join the cluster in this PostgreSQL database."
    ] = None
    peer_port: Annotated[
        int | None, Port(), "Port for a cluster's other nodes. By default, the AMQP port + 20000."
    ] = None
    advertise: Annotated[
        tuple[str, int | None] | None,
        HostAndPort(),
        "Where other nodes reach that port. By default, the address that it listens on.",
    ] = None
    cluster_provider_replicates: Annotated[
        bool, Switch(), "Accept a database with only asynchronous standbys: its disk is replicated."
    ] = False

    max_message_size: Annotated[int, Size(1, GIB), "Largest message body."] = 128 * MIB
    frame_max: Annotated[int, Size(4 * KIB, 16 * MIB), "Largest frame."] = 128 * KIB
    channel_max: Annotated[int, Count(1, 65535), "Most channels on one connection."] = 2047
    heartbeat: Annotated[
        int, Count(0, 65535), "Heartbeat time-out proposed to clients, in seconds; 0 for none."
    ] = 60
    handshake_timeout: Annotated[
        float, Duration(1, 3600), "How long a client may take to open its connection."
    ] = 10.0
    max_table_nesting: Annotated[
        int, Count(1, 64), "Deepest nesting of tables and arrays in arguments."
    ] = 64
    consumer_timeout: Annotated[
        float, Duration(0, _YEAR), "How long a delivery may stay unacknowledged; 0 for ever."
    ] = 1800.0
    max_transaction_size: Annotated[
        int, Size(KIB, TIB), "Most that one open transaction may hold."
    ] = 256 * MIB
    max_output_size: Annotated[
        int, Size(4 * KIB, GIB), "Output waiting for one connection, past which deliveries pause."
    ] = MIB
    memory_limit: Annotated[
        int | None,
        Memory(MIB, 1024 * TIB),
        "Memory use that blocks publishers. By default, 60% of the machine or container.",
    ] = None
    disk_reserve: Annotated[
        int | None,
        Size(1, 1024 * TIB),
        "Publishers are blocked below this free space. By default, enough to drain and compact.",
    ] = None

    log_level: Annotated[
        str, Choice("debug", "info", "warning", "error"), "The least that is worth logging."
    ] = "info"
    log_format: Annotated[str, Choice("text", "json"), "JSON is one object a line."] = "text"

    def __post_init__(self) -> None:
        for name, needed in _NEEDS:
            if getattr(self, name) and not getattr(self, needed):
                raise SettingsError(f"the setting {name} needs {needed} to be set too")

    def port_for(self, name: str) -> int:
        port: int | None = getattr(self, name)
        if port is None:  # only the peer port is used when it is not set
            return self.port + _PEER_OFFSET if 0 < self.port < 65536 - _PEER_OFFSET else 0
        return port

    def limits(self) -> Limits:
        return Limits(*(getattr(self, name) for name in Limits._fields))

    def data_path(self) -> Path:
        return default_folder() if self.data_dir is None else self.data_dir.expanduser()


_NEEDS = (
    ("default_user", "default_password"),
    ("default_password", "default_user"),
    ("advertise", "cluster"),
    ("tls_key", "tls_certificate"),
    ("tls_only", "tls_certificate"),
    ("tls_client_ca", "tls_certificate"),
    ("tls_require_client_certificate", "tls_client_ca"),
)


class Declaration(NamedTuple):
    kind: Kind
    help: str
    default: object


DECLARATIONS = {
    name: Declaration._make((*get_args(Settings.__annotations__[name])[1:], default))
    for name, default in zip(Settings.__struct_fields__, Settings.__struct_defaults__, strict=True)
}
