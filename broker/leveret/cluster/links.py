"""Connections between nodes. Each end proves that it knows the secret in the database.

    server: nonce
    client: nonce, length, greeting, proof
    server: whether it accepts, proof

The proofs cover the server's certificate, so with TLS nobody can sit in between. After that, the
link carries whatever the greeting asked for.
"""

import asyncio
import contextlib
import hashlib
import hmac
import logging
import os
import ssl
from collections.abc import Awaitable, Callable
from typing import cast

import msgspec
from msgspec import Struct

from leveret.cluster.lease import Address
from leveret.connections.endpoints import Endpoints
from leveret.connections.handshake import Agreement
from leveret.strangers import note_login

logger = logging.getLogger(__name__)

_SECONDS = 3
_NONCE = _PROOF = 32
_LARGEST_GREETING = 16 * 1024


class Greeting(Struct, tag=True):
    sender: str  # the ids of both members
    receiver: str


class Nudge(Greeting):
    """Something has changed in the database. It is accepted once the receiver has caught up."""


class Http(Greeting):
    vhost: str | None = None  # if given, only its owner accepts
    or_failed: bool = False  # also if it could not run the vhost


class Amqp(Greeting):
    """A client that has logged in at the sender."""

    vhost: str
    endpoints: Endpoints
    agreement: Agreement


AnyGreeting = Nudge | Http | Amqp


class LinkRefused(OSError):
    pass


class Link(asyncio.Protocol):
    """Reads the opening exchange, and is then replaced as its transport's protocol."""

    def __init__(self, on_made: Callable[[Link], None] = lambda link: None) -> None:
        self._on_made = on_made
        self._received = bytearray()
        self._arrival = asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._on_made(self)

    def data_received(self, data: bytes) -> None:
        self._received += data
        self._arrival.set()
        if len(self._received) > 2 * _LARGEST_GREETING:
            self.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._arrival.set()

    async def read(self, size: int) -> bytes:
        while len(self._received) < size:
            if self.transport.is_closing():
                raise LinkRefused("the other end closed the link")
            self._arrival.clear()
            await self._arrival.wait()
        data = bytes(self._received[:size])
        del self._received[:size]
        return data

    def hand_to(self, protocol: asyncio.BaseProtocol) -> None:
        self.transport.set_protocol(protocol)
        protocol.connection_made(self.transport)


class Links:
    """`own_certificate` gives the DER form of what this node's port serves, if it has TLS."""

    def __init__(self, secret: bytes, own_certificate: Callable[[], bytes] | None) -> None:
        self._secret = secret
        self._own_certificate = own_certificate
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._tls.check_hostname, self._tls.verify_mode = False, ssl.CERT_NONE  # see the proofs

    def _proof(self, *parts: bytes) -> bytes:
        digests = b"".join(hashlib.sha256(part).digest() for part in parts)
        return hmac.digest(self._secret, digests, "sha256")

    async def open(self, address: Address, greeting: AnyGreeting) -> Link:
        """Raises OSError. The receiver sends nothing more until it is sent something."""
        if self._own_certificate is not None and not address.tls:
            raise LinkRefused(f"{address.name} has no TLS, and this node requires it")
        with contextlib.ExitStack() as unless_open:
            async with asyncio.timeout(_SECONDS):
                transport, link = await asyncio.get_running_loop().create_connection(
                    Link, address.host, address.port, ssl=self._tls if address.tls else None
                )
                unless_open.callback(transport.abort)
                tls = transport.get_extra_info("ssl_object")
                nonce, text = os.urandom(_NONCE), msgspec.msgpack.encode(greeting)
                shared = await link.read(_NONCE), nonce, tls.getpeercert(True) if tls else b""
                proof = self._proof(b"client", *shared, text)
                transport.write(nonce + len(text).to_bytes(4) + text + proof)
                accepted, proof = await link.read(1), await link.read(_PROOF)
            if not hmac.compare_digest(proof, self._proof(b"server", *shared, accepted)):
                raise LinkRefused(f"{address.name} is not a member of this cluster")
            if accepted != b"\1":
                raise LinkRefused(f"{address.name} is not ready")
            unless_open.pop_all()
            return link

    async def answer(
        self, link: Link, serve: Callable[[Link, AnyGreeting], Awaitable[bool]]
    ) -> None:
        """If `serve` accepts, it has handed the link on or has no more use for it."""
        nonce, transport = os.urandom(_NONCE), link.transport
        try:
            async with asyncio.timeout(_SECONDS):
                certificate = self._own_certificate() if self._own_certificate else b""
                transport.write(nonce)
                shared = nonce, await link.read(_NONCE), certificate
                text = await link.read(min(int.from_bytes(await link.read(4)), _LARGEST_GREETING))
                proof = await link.read(_PROOF)
            if not hmac.compare_digest(proof, self._proof(b"client", *shared, text)):
                logger.warning("Refused %s: not a member", transport.get_extra_info("peername"))
                raise LinkRefused
        except OSError:
            transport.abort()
            return
        note_login(transport)
        accepted = await serve(link, msgspec.msgpack.decode(text, type=AnyGreeting))
        if not transport.is_closing():
            verdict = bytes([accepted])
            transport.write(verdict + self._proof(b"server", *shared, verdict))
        if transport.get_protocol() is link:
            transport.close()
