"""Frames as bytes. Methods are pika's classes, which check nothing that they encode."""

import struct
from typing import NamedTuple

from pika import spec
from pika.amqp_object import Method

from conformance.support.fields import NO_PROPERTIES

PROTOCOL_HEADER = b"AMQP\x00\x00\x09\x01"
METHOD, HEADER, BODY, HEARTBEAT = 1, 2, 3, 8
END = b"\xce"
PREFIX = struct.Struct(">BHI")
OVERHEAD = PREFIX.size + len(END)
FRAME_MAX = 131_072
HEADER_PREFIX = struct.Struct(">HHQ")


class Frame(NamedTuple):
    type: int
    channel: int
    payload: bytes

    def method(self) -> Method:
        assert self.type == METHOD, f"expected a method, got {self}"
        return spec.methods[int.from_bytes(self.payload[:4])]().decode(self.payload, 4)


def frame(frame_type: int, payload: bytes, channel: int = 1) -> bytes:
    return PREFIX.pack(frame_type, channel, len(payload)) + payload + END


def payload_of(method: Method) -> bytes:
    return method.INDEX.to_bytes(4) + b"".join(method.encode())


def method_frame(method: Method, channel: int = 1, arguments: bytes | None = None) -> bytes:
    """`arguments` is an encoded table, sent in place of the empty one that ends the method."""
    payload = payload_of(method)
    return frame(METHOD, payload if arguments is None else payload[:-4] + arguments, channel)


def header_frame(body_size: int, properties: bytes = NO_PROPERTIES, channel: int = 1) -> bytes:
    return frame(HEADER, HEADER_PREFIX.pack(spec.Basic.INDEX, 0, body_size) + properties, channel)


def body_frames(body: bytes, channel: int = 1, frame_max: int = FRAME_MAX) -> bytes:
    step = frame_max - OVERHEAD
    return b"".join(frame(BODY, body[at : at + step], channel) for at in range(0, len(body), step))


def publish_frame(key: str | bytes, exchange: str = "", channel: int = 1, **flags: bool) -> bytes:
    return method_frame(spec.Basic.Publish(exchange=exchange, routing_key=key, **flags), channel)


def properties(**values: object) -> bytes:
    return b"".join(spec.BasicProperties(**values).encode())
