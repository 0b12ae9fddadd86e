"""The other nodes, as this one reaches them."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable
from functools import partial

from leveret.cluster import lease, relay
from leveret.cluster.links import AnyGreeting, Http, Link, Links, Nudge
from leveret.cluster.node import ClusterNode
from leveret.cluster.ownership import MOVE
from leveret.management.peers import Reply, Request
from leveret.management.vhost_config import PENDING_IMPORT
from leveret.storage.catalog import Key
from leveret.storage.errors import StorageError
from leveret.wire.errors import InternalError, NotFound

_SECONDS_FOR_OWNER = 8  # within what clients allow for a handshake
_SECONDS_FOR_CHORES = 120
_SECONDS_BETWEEN_TRIES = 0.05

Greet = Callable[[str, str], AnyGreeting]  # is given the ids of the sender and the receiver


class Neighbours:
    def __init__(self, node: ClusterNode, links: Links) -> None:
        self._node = node
        self._membership = node.membership
        self._links = links

    def is_in_touch(self) -> bool:
        return self._membership.is_member

    def node_names(self) -> list[str]:
        return sorted({address.name for address in self._membership.survey.members.values()})

    def owner_of(self, vhost: str) -> str | None:
        address = self._membership.survey.members.get(self._owner_id(vhost))
        return address.name if address else None

    def _owner_id(self, vhost: str) -> str:
        return self._membership.survey.owners.get(self._node.ownership.journal_of(vhost), "")

    def _id_of(self, name: str) -> str:
        """A node that has restarted is listed twice until its earlier lease, the first, ends."""
        members = self._membership.survey.members
        found = [member for member, address in members.items() if address.name == name]
        if not found:
            raise NotFound(f"no node '{name}'. The nodes are: {', '.join(self.node_names())}")
        return found[-1]

    async def _open(self, member: str, greet: Greet) -> Link:
        address = self._membership.survey.members.get(member)
        if address is None:
            raise ConnectionError("no node owns it")
        opening = asyncio.create_task(
            self._links.open(address, greet(self._membership.lease.member_id, member))
        )
        try:
            while not opening.done():  # a frozen node accepts links, and never answers
                await asyncio.wait([opening], timeout=_SECONDS_BETWEEN_TRIES)
                if member not in self._membership.survey.members:
                    raise ConnectionError(f"{address.name} has left the cluster")
            link = opening.result()
            if link.transport.is_closing():  # its next protocol would never hear of that
                raise ConnectionError(f"{address.name} has closed the link")
            return link
        except BaseException:
            if not opening.cancel() and not opening.exception():
                opening.result().transport.abort()
            raise

    async def reach(self, vhost: str, greet: Greet) -> tuple[str, Link] | None:
        """The owner's id and a link to it, once it serves the vhost. None if it is this node."""
        deadline = time.monotonic() + _SECONDS_FOR_OWNER
        problem = "it is still starting"
        while not self._node.ownership.serves(vhost):
            owner, changed = self._owner_id(vhost), self._membership.changed
            if not self._node.ownership.journal_of(vhost):
                raise NotFound(f"no vhost '{vhost}'")
            if owner != self._membership.lease.member_id:
                try:
                    return owner, await self._open(owner, greet)
                except OSError as error:
                    problem = str(error) or "its owner does not answer"
            if time.monotonic() > deadline:
                problem = problem if self.is_in_touch() else "the cluster's database is away"
                raise InternalError(f"vhost '{vhost}' is down: {problem}")
            await self._membership.wait_for(changed, _SECONDS_BETWEEN_TRIES)
        return None

    @contextlib.asynccontextmanager
    async def ask_owner(
        self, vhost: str, request: Request, or_failed: bool = False
    ) -> AsyncIterator[Reply]:
        greet = partial(Http, vhost=vhost, or_failed=or_failed)
        me = self._membership.lease.member_id
        member, link = await self.reach(vhost, greet) or (me, await self._open(me, greet))
        async with self._exchange(member, link, request) as reply:
            yield reply

    @contextlib.asynccontextmanager
    async def ask_node(self, name: str, request: Request) -> AsyncIterator[Reply]:
        member = self._id_of(name)
        try:
            link = await self._open(member, Http)
        except OSError as error:
            raise InternalError(f"cannot reach {name}: {str(error) or 'no answer'}") from None
        async with self._exchange(member, link, request) as reply:
            yield reply

    @contextlib.asynccontextmanager
    async def _exchange(self, member: str, link: Link, request: Request) -> AsyncIterator[Reply]:
        with self._membership.while_member(member, link.transport.abort):
            async with relay.exchange(link, request) as reply:
                yield reply

    async def spread_news(self) -> None:
        """Returns when each node has caught up, or has had the time to lose its lease."""

        async def nudge(member: str) -> None:
            with contextlib.suppress(OSError, StorageError):
                async with asyncio.timeout(lease.SECONDS):
                    if member == self._membership.lease.member_id:
                        await self._node.catch_up()
                    else:
                        (await self._open(member, Nudge)).transport.close()

        await asyncio.gather(*map(nudge, self._membership.survey.members))

    async def move(self, vhost: str, name: str) -> None:
        member, journal_id = self._id_of(name), self._node.ownership.journal_of(vhost)
        try:
            await self._node.database.value(MOVE, journal_id, member)
        except StorageError as error:
            raise InternalError(str(error)) from None
        await self.spread_news()
        await self._until(lambda: journal_id not in self._membership.survey.moves, "the move")
        await self._until(lambda: bool(self._owner_id(vhost)), "the move")
        if self._owner_id(vhost) != member:
            raise InternalError(f"vhost '{vhost}' is on {self.owner_of(vhost)}, not {name}")

    async def import_finished(self, key: Key) -> None:
        await self._until(lambda: key not in self._node.entries[PENDING_IMPORT], "the import")

    async def _until(self, condition: Callable[[], bool], what: str) -> None:
        deadline = time.monotonic() + _SECONDS_FOR_CHORES
        while not condition():
            if time.monotonic() > deadline:
                raise InternalError(f"{what} is taking long. It goes on in the background")
            await asyncio.sleep(_SECONDS_BETWEEN_TRIES / 5)
