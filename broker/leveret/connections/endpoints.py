"""Where a client is. Never compiled: that would erase the annotations by which nodes decode it."""

from typing import NamedTuple

from leveret.addresses import authority


class Tls(NamedTuple):
    """The last three are from the client's certificate, if it showed one."""

    protocol: str
    cipher: str
    subject: str | None
    issuer: str | None
    user: str | None


class Endpoints(NamedTuple):
    peer_host: str
    peer_port: int
    host: str
    port: int
    tls: Tls | None = None

    def name(self) -> str:
        return f"{authority(self.peer_host, self.peer_port)} -> {authority(self.host, self.port)}"
