"""Every setting, declared once."""

from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from leveret.connections.environment import Limits

MIB = 1 << 20
Port = Annotated[int, Meta(ge=0, le=65535)]


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    host: Annotated[
        str | None, Meta(description="Address to listen on. By default, loopback only.")
    ] = None
    port: Annotated[Port, Meta(description="AMQP port.")] = 5672
    http_port: Annotated[Port, Meta(description="Port of the management API.")] = 15672
    data_dir: Annotated[
        Path | None, Meta(description="Where to store data. By default, your user's data folder.")
    ] = None
    max_message_size: int = 128 * MIB
    frame_max: int = 131072
    channel_max: int = 2047
    heartbeat: int = 60
    handshake_timeout: float = 10
    consumer_timeout: float = 1800
    max_transaction_size: int = 256 * MIB
    max_output_size: int = MIB
    memory_limit: int | None = None
    disk_reserve: int | None = None

    def limits(self) -> Limits:
        return Limits(*(getattr(self, name) for name in Limits._fields))

    def data_path(self) -> Path:
        if self.data_dir is not None:
            return self.data_dir.expanduser()
        from platformdirs import user_data_path

        return user_data_path("leveret", appauthor=False)
