"""A connection driven frame by frame, for what client libraries hide or will not send."""

import socket
from collections.abc import Callable
from typing import NamedTuple

from pika.amqp_object import Method
from pika.spec import Basic, Channel, Connection, Exchange, Queue

from conformance.support import frames
from conformance.support.fields import NO_PROPERTIES, table
from conformance.support.frames import Frame
from conformance.support.target import Target

REPLY_NAMES = {
    320: "CONNECTION_FORCED",
    403: "ACCESS_REFUSED",
    404: "NOT_FOUND",
    405: "RESOURCE_LOCKED",
    406: "PRECONDITION_FAILED",
    501: "FRAME_ERROR",
    503: "COMMAND_INVALID",
    504: "CHANNEL_ERROR",
    505: "UNEXPECTED_FRAME",
    530: "NOT_ALLOWED",
    540: "NOT_IMPLEMENTED",
}
CAPABILITIES = {"authentication_failure_close": True, "consumer_cancel_notify": True}


class Content(NamedTuple):
    method: Method
    properties: bytes
    body: bytes


class Wire:
    """Unless a call names another channel, it uses channel 1."""

    def __init__(self, target: Target, name: Callable[[], str] | None = None) -> None:
        self.target = target
        self.frame_max = frames.FRAME_MAX
        self._name = name
        address = target.parameters.host, target.parameters.port
        self.socket = socket.create_connection(address, timeout=target.patience)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._input = self.socket.makefile("rb")

    def close(self) -> None:
        """Closes the socket without a closing handshake."""
        self._input.close()
        self.socket.close()

    # The opening handshake, step by step.

    def start(self) -> Connection.Start:
        self.write(frames.PROTOCOL_HEADER)
        return self.expect(Connection.Start, channel=0)

    def log_in(self, mechanism="PLAIN", response=None, capabilities=CAPABILITIES) -> None:
        self.start()
        if response is None:
            response = f"\0{self.target.user}\0{self.target.password}"
        reply = Connection.StartOk({"capabilities": capabilities}, mechanism, response, "en_US")
        self.send(reply, channel=0)

    def tune(self, channel_max=2047, frame_max=frames.FRAME_MAX, heartbeat=0) -> None:
        self.expect(Connection.Tune, channel=0)
        self.send(Connection.TuneOk(channel_max, frame_max, heartbeat), channel=0)
        self.frame_max = frame_max

    def open_vhost(self) -> None:
        self.call(Connection.Open(self.target.parameters.virtual_host), channel=0)

    def open(self, capabilities=CAPABILITIES, **limits: int) -> Wire:
        self.log_in(capabilities=capabilities)
        self.tune(**limits)
        self.open_vhost()
        self.call(Channel.Open())
        return self

    # Sending.

    def write(self, *chunks: bytes) -> None:
        self.socket.sendall(b"".join(chunks))

    def send(self, method: Method, channel: int = 1, arguments: bytes | None = None) -> None:
        self.write(frames.method_frame(method, channel, arguments))

    def call(self, method: Method, channel: int = 1, arguments: bytes | None = None) -> Method:
        """Sends a method, and returns its `-ok`, which must be the next thing to arrive."""
        self.send(method, channel, arguments)
        reply = self.read_method(channel)
        assert f"{method.NAME}Ok" == reply.NAME, reply
        return reply

    def publish(self, key, body=b"", properties=NO_PROPERTIES, exchange="", channel=1, **flags):
        self.write(
            frames.publish_frame(key, exchange, channel, **flags),
            frames.header_frame(len(body), properties, channel),
            frames.body_frames(body, channel, self.frame_max),
        )

    # Receiving.

    def read_frame(self) -> Frame:
        prefix = self._input.read(frames.PREFIX.size)
        assert prefix, "the broker closed the socket"
        frame_type, channel, size = frames.PREFIX.unpack(prefix)
        assert size + frames.OVERHEAD <= self.frame_max, "a frame above the negotiated size"
        payload = self._input.read(size)
        assert self._input.read(1) == frames.END
        return Frame(frame_type, channel, payload)

    def read_method(self, channel: int = 1) -> Method:
        while (frame := self.read_frame()).type == frames.HEARTBEAT:
            pass
        method = frame.method()
        assert frame.channel == channel, method
        return method

    def read_rest(self) -> bytes:
        """Everything that arrives until the broker closes the socket."""
        data = b""
        try:
            while chunk := self._input.read1():
                data += chunk
        except ConnectionResetError:
            pass
        return data

    def expect(self, method_type: type[Method], channel: int = 1) -> Method:
        method = self.read_method(channel)
        assert isinstance(method, method_type), method
        return method

    def expect_content(self, method_type: type[Method] = Basic.Deliver, channel=1) -> Content:
        method = self.expect(method_type, channel)
        header = self.read_frame()
        assert (header.type, header.channel) == (frames.HEADER, channel)
        class_id, weight, size = frames.HEADER_PREFIX.unpack_from(header.payload)
        assert (class_id, weight) == (Basic.INDEX, 0)
        body = bytearray()
        while len(body) < size:
            part = self.read_frame()
            assert (part.type, part.channel) == (frames.BODY, channel)
            body += part.payload
        assert len(body) == size
        return Content(method, header.payload[frames.HEADER_PREFIX.size :], bytes(body))

    def expect_confirms(self, count: int, first: int = 1) -> list[type[Method]]:
        """Ack or Nack for each of the next `count` publishes, however they are coalesced."""
        waiting = set(range(first, first + count))
        outcomes = {}
        while waiting:
            confirm = self.expect((Basic.Ack, Basic.Nack))
            last = confirm.delivery_tag
            assert last in waiting, "a publish was confirmed twice, or never made"
            covered = {tag for tag in waiting if tag <= last} if confirm.multiple else {last}
            outcomes |= dict.fromkeys(covered, type(confirm))
            waiting -= covered
        return [outcomes[tag] for tag in sorted(outcomes)]

    def expect_silence(self) -> None:
        """The channel is open, and nothing arrives ahead of the answer to a harmless request."""
        self.call(Exchange.Declare(exchange="amq.direct", passive=True))

    def expect_channel_error(self, code: int, cause: type[Method] | None, *words: str) -> str:
        """Also checks that the connection survives, by opening the channel again."""
        text = _check_close(self.expect(Channel.Close), code, cause, words)
        self.send(Channel.CloseOk())
        self.call(Channel.Open())
        return text

    def expect_connection_error(self, code: int, cause: type[Method] | None, *words: str) -> None:
        _check_close(self.expect(Connection.Close, channel=0), code, cause, words)

    def expect_hang_up(self) -> None:
        """The socket is closed, after nothing but heartbeats and perhaps a reason."""
        rest = self.read_rest().replace(frames.frame(frames.HEARTBEAT, b"", channel=0), b"")
        if rest:
            payload = rest[frames.PREFIX.size : -1]
            assert rest == frames.frame(frames.METHOD, payload, channel=0)
            assert isinstance(Frame(frames.METHOD, 0, payload).method(), Connection.Close)

    # Setting a scene. What is declared here is deleted after the case.

    def queue(self, arguments: dict | None = None, holding=(), **flags: bool) -> str:
        queue = self._name()
        self.call(Queue.Declare(queue=queue, **flags), arguments=table(arguments or {}))
        for body in holding:
            self.publish(queue, body)
        self.await_count(queue, len(holding))
        return queue

    def exchange(self, exchange_type: str = "direct", arguments=None, **flags: bool) -> str:
        exchange = self._name()
        declare = Exchange.Declare(exchange=exchange, type=exchange_type, **flags)
        self.call(declare, arguments=table(arguments or {}))
        return exchange

    def count(self, queue: str) -> int:
        return self.call(Queue.Declare(queue=queue, passive=True)).message_count

    def await_count(self, queue: str, count: int) -> None:
        self.target.wait_until(lambda: self.count(queue) == count, f"{count} ready messages")

    def get(self, queue: str, no_ack: bool = True) -> Content:
        """Waits for the queue to hold a message, and takes it."""
        self.target.wait_until(lambda: self.count(queue), "a message")
        self.send(Basic.Get(queue=queue, no_ack=no_ack))
        return self.expect_content(Basic.GetOk)

    def consume(self, queue: str, arguments: dict | None = None, **options) -> str:
        consume = Basic.Consume(queue=queue, **options)
        return self.call(consume, arguments=table(arguments or {})).consumer_tag


def _check_close(close: Method, code: int, cause: type[Method] | None, words: tuple) -> str:
    """A `cause` of None leaves the class and method ids unchecked."""
    text = close.reply_text
    assert close.reply_code == code, text
    assert text.startswith(f"{REPLY_NAMES[code]} - ")
    if cause is not None:
        assert (close.class_id, close.method_id) == divmod(cause.INDEX, 1 << 16), text
    for word in words:
        assert word in text
    return text
