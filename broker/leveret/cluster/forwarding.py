"""Takes each AMQP client, once it has logged in, to the node that owns its vhost."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial

from librt.strings import BytesWriter
from pamqp import commands

from leveret.cluster.links import Amqp, AnyGreeting, Http, Link, Links
from leveret.cluster.neighbours import Neighbours
from leveret.cluster.node import ClusterNode
from leveret.cluster.splice import Splice
from leveret.connections.connection import Connection
from leveret.connections.endpoints import Endpoints
from leveret.storage.errors import StorageError
from leveret.wire import frames
from leveret.wire.errors import ConnectionForced, InternalError, NotAllowed, NotFound
from leveret.wire.methods import encode_method

_SECONDS_TO_DRAIN = 1

# Makes a transport this node's own AMQP connection. The callback follows its end.
Adopt = Callable[[asyncio.Transport, Endpoints, Callable[[], None]], Connection]


class Forwarding:
    def __init__(
        self,
        node: ClusterNode,
        links: Links,
        neighbours: Neighbours,
        adopt: Adopt,
        make_http_protocol: Callable[[], Awaitable[asyncio.BaseProtocol]],
    ) -> None:
        self._node = node
        self._links = links
        self._neighbours = neighbours
        self._adopt = adopt
        self._make_http_protocol = make_http_protocol
        self._splices: set[Splice] = set()
        self._tasks: set[asyncio.Task[None]] = set()

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def watch(self, connection: Connection, transport: asyncio.Transport) -> None:
        """For a client that has connected to this node."""

        def divert(vhost: str) -> bool:
            ownership = self._node.ownership
            if ownership.serves(vhost) or not ownership.journal_of(vhost):
                return False
            self._spawn(self._take_to_owner(connection, transport, vhost))
            return True

        connection.divert = divert

    async def _take_to_owner(
        self, connection: Connection, transport: asyncio.Transport, vhost: str
    ) -> None:
        endpoints, agreement = connection.endpoints, connection.handshake.agreement()
        greet = partial(Amqp, vhost=vhost, endpoints=endpoints, agreement=agreement)
        try:
            reached = await self._neighbours.reach(vhost, greet)
        except (NotFound, InternalError) as error:
            refusal = (
                NotAllowed(f"vhost {vhost} not found") if isinstance(error, NotFound) else error
            )
            self._node.scheduler.turn(partial(connection.fail, refusal))
            return
        unread = None if transport.is_closing() else connection.let_go()
        if unread is None:
            if reached is not None:
                reached[1].transport.close()
        elif reached is None:
            here = self._adopt(transport, endpoints, lambda: None)
            here.resume(agreement)
            transport.resume_reading()
            here.receive(_open_frame(vhost) + unread)
        else:
            reached[1].transport.write(_open_frame(vhost) + unread)
            self._splice(transport, *reached)

    def _splice(self, client: asyncio.Transport, owner: str, link: Link) -> None:
        ending = contextlib.ExitStack()
        splice = Splice(client, link.transport, ending.close)
        self._splices.add(splice)
        ending.callback(self._splices.discard, splice)
        ending.enter_context(self._node.membership.while_member(owner, splice.close))

    def make_link(self) -> Link:
        """The protocol for a connection from another node."""
        return Link(lambda link: self._spawn(self._links.answer(link, self._serve)))

    async def _serve(self, link: Link, greeting: AnyGreeting) -> bool:
        node, membership = self._node, self._node.membership
        if greeting.receiver != membership.lease.member_id:
            return False
        if (
            not isinstance(greeting, Amqp | Http)
            or greeting.sender not in membership.survey.members
        ):
            with contextlib.suppress(StorageError):
                await node.catch_up()
        if not isinstance(greeting, Amqp | Http):
            return True
        web = await self._make_http_protocol() if isinstance(greeting, Http) else None
        if link.transport.is_closing() or greeting.sender not in membership.survey.members:
            return False
        if (vhost := greeting.vhost) is not None and not node.ownership.serves(vhost):
            takes_failed = isinstance(greeting, Http) and greeting.or_failed
            if not (takes_failed and node.ownership.has_failed(vhost)):
                return False
        if isinstance(greeting, Amqp):
            self._receive(link, greeting)
        elif web is not None:
            link.hand_to(web)
        return True

    def _receive(self, link: Link, greeting: Amqp) -> None:
        ending = contextlib.ExitStack()
        connection = self._adopt(link.transport, greeting.endpoints, ending.close)
        connection.resume(greeting.agreement)
        gone = ConnectionForced("broker forced connection closure with reason 'shutdown'")
        close = partial(self._node.scheduler.turn, partial(connection.fail, gone))
        ending.enter_context(self._node.membership.while_member(greeting.sender, close))

    async def close(self) -> None:
        """Once this node has left, owners send its clients away. It waits a moment for that."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS_TO_DRAIN):
                while self._splices:
                    await asyncio.sleep(0.005)
        for splice in list(self._splices):
            splice.abort()
        for task in self._tasks:
            task.cancel()


def _open_frame(vhost: str) -> bytes:
    out = BytesWriter()
    frames.write_frame(out, frames.METHOD, 0, encode_method(commands.Connection.Open(vhost)))
    return out.getvalue()
