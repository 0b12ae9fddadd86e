"""TLS between a socket and a protocol.

The event loop's own layer has a buffer of 256 KiB for each connection, and two more that grow to
the largest read and write and never shrink. Anyone can fill them, before logging in. This one
takes a record at a time, so a connection holds little but OpenSSL's session.
"""

import asyncio
import contextlib
import logging
import ssl
from collections.abc import Callable, Iterable
from typing import Any, cast

from leveret.strangers import ROSTER, Strangers

logger = logging.getLogger(__name__)

LARGEST_READ = 256 * 1024
_LEAST_READ = 2048
_RECORD = 16 * 1024

_Bytes = bytes | bytearray | memoryview


class TlsLayer(asyncio.BufferedProtocol, asyncio.Transport):
    """The socket's protocol, and the transport of the one that it makes after the handshake.

    Records are passed on whole, to `data_received`. So a buffered protocol needs that method too,
    and its buffer only says how much to read. Layers can share `scratch`, of LARGEST_READ bytes.
    """

    def __init__(
        self,
        context: ssl.SSLContext,
        make_protocol: Callable[[], asyncio.BaseProtocol],
        scratch: memoryview,
        strangers: Strangers,
    ) -> None:
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._session = context.wrap_bio(self._incoming, self._outgoing, server_side=True)
        self._make_protocol = make_protocol
        self._scratch = scratch
        self._strangers = strangers
        self._protocol: Any = None
        self._has_said_goodbye = False
        self.handshake_over = asyncio.get_running_loop().create_future()

    # As the socket's protocol.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._socket = cast(asyncio.Transport, transport)
        self._strangers.add(self)

    def get_buffer(self, sizehint: int) -> memoryview:
        if isinstance(self._protocol, asyncio.BufferedProtocol):
            wanted = len(memoryview(self._protocol.get_buffer(sizehint)))
            return self._scratch[: max(wanted, _LEAST_READ)]
        return self._scratch if self._protocol else self._scratch[:_LEAST_READ]

    def buffer_updated(self, nbytes: int) -> None:
        if self._has_said_goodbye:
            return
        records: list[bytes] = []
        try:
            has_ended = self._decrypt(self._scratch[:nbytes], records)
        except ssl.SSLError as error:
            logger.debug("TLS failed on a connection: %r", error)
            self._flush()  # the alert that tells the client why
            self.abort()
            return
        self._flush()
        if records:
            self._protocol.data_received(b"".join(records))
        if has_ended and not self.eof_received():
            self.close()

    def _decrypt(self, data: memoryview, records: list[bytes]) -> bool:
        """Whether the client has said goodbye."""
        for at in range(0, len(data), _RECORD):
            self._incoming.write(data[at : at + _RECORD])
            try:
                if self._protocol is None:
                    self._shake_hands()
                while self._incoming.pending:
                    if not (record := self._session.read(_RECORD)):
                        return True
                    records.append(record)
            except ssl.SSLWantReadError:
                pass
        return False

    def _shake_hands(self) -> None:
        self._session.do_handshake()
        self._protocol = self._make_protocol()
        self._protocol.connection_made(self)
        self._end_handshake()

    def _end_handshake(self) -> None:
        if not self.handshake_over.done():
            self.handshake_over.set_result(None)

    def eof_received(self) -> bool:
        return self._protocol is not None and bool(self._protocol.eof_received())

    def pause_writing(self) -> None:
        if self._protocol is not None:
            self._protocol.pause_writing()

    def resume_writing(self) -> None:
        if self._protocol is not None:
            self._protocol.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self._end_handshake()
        self._strangers.discard(self)
        protocol, self._protocol = self._protocol, None
        if protocol is not None:
            protocol.connection_lost(exc)

    # As a transport.

    def write(self, data: _Bytes) -> None:
        self.writelines((data,))

    def writelines(self, list_of_data: Iterable[_Bytes]) -> None:
        if self._has_said_goodbye or self.is_closing():
            return
        records = []
        for data in list_of_data:
            rest = memoryview(data)
            while rest:
                rest = rest[self._session.write(rest[:_RECORD]) :]
                records.append(self._outgoing.read())
        self._socket.writelines(records)

    def _flush(self) -> None:
        if self._outgoing.pending and not self.is_closing():
            self._socket.write(self._outgoing.read())

    def _say_goodbye(self) -> None:
        if not self._has_said_goodbye:
            self._has_said_goodbye = True
            with contextlib.suppress(ssl.SSLError):  # it would wait for the client's
                self._session.unwrap()
            self._flush()

    def write_eof(self) -> None:
        """What the client sends from now on is dropped."""
        self._say_goodbye()
        self._socket.write_eof()

    def close(self) -> None:
        self._say_goodbye()
        self._socket.close()

    def abort(self) -> None:
        self._socket.abort()

    def is_closing(self) -> bool:
        return self._socket.is_closing()

    def pause_reading(self) -> None:
        self._socket.pause_reading()

    def resume_reading(self) -> None:
        self._socket.resume_reading()

    def set_write_buffer_limits(self, high: int | None = None, low: int | None = None) -> None:
        self._socket.set_write_buffer_limits(high, low)

    def get_write_buffer_size(self) -> int:
        return self._socket.get_write_buffer_size()

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        if name == ROSTER:
            return self._strangers
        return self._session if name == "ssl_object" else self._socket.get_extra_info(name, default)

    def set_protocol(self, protocol: asyncio.BaseProtocol) -> None:
        self._protocol = protocol

    def get_protocol(self) -> asyncio.BaseProtocol:
        return cast(asyncio.BaseProtocol, self._protocol)
