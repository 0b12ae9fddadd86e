"""What management needs to know of a cluster. A broker that stands alone has no peers."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol

from leveret.storage.catalog import Key

OPERATOR_HEADER = "x-leveret-operator"  # believed only on a link between nodes


class Elsewhere(Exception):
    """Another node has to answer: the vhost's owner, or else whichever knows the object.

    The owner answers once the vhost is running or, with `or_failed`, once that has failed.
    """

    def __init__(self, vhost: str | None = None, or_failed: bool = False) -> None:
        super().__init__(f"vhost '{vhost}' is not running on this node")
        self.vhost = vhost
        self.or_failed = or_failed


class Request(NamedTuple):
    operator: str | None
    target: str  # the path and query, encoded
    method: str = "GET"
    headers: Mapping[str, str] = {}
    body: bytes = b""


class Reply(NamedTuple):
    status: int
    headers: list[tuple[str, str]]
    pieces: AsyncIterator[bytes]


class Peers(Protocol):
    def is_in_touch(self) -> bool: ...

    def node_names(self) -> list[str]: ...

    def owner_of(self, vhost: str) -> str | None: ...

    def ask_owner(
        self, vhost: str, request: Request, or_failed: bool = False
    ) -> AbstractAsyncContextManager[Reply]: ...

    def ask_node(self, name: str, request: Request) -> AbstractAsyncContextManager[Reply]: ...

    async def spread_news(self) -> None: ...

    async def move(self, vhost: str, name: str) -> None: ...

    async def import_finished(self, key: Key) -> None:
        """Waits for the vhost's owner to finish a pending import."""
