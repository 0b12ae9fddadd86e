"""The frames that every message needs, read and written in place.

An address is an exchange name and a routing key as two short strings. Publish, deliver, get-ok
and return all carry it in that form, so it is copied through untouched.
"""

from typing import Final

from librt.strings import BytesWriter, read_i64_be, write_i32_be, write_i64_be
from mypy_extensions import i32, i64, u8

from leveret.wire.errors import FrameError, UnexpectedFrame
from leveret.wire.frames import FRAME_END, HEADER, METHOD, begin_frame
from leveret.wire.numbers import long_at, short_at

BASIC_CLASS: Final = 60
PUBLISH: Final = 60 << 16 | 40
RETURN: Final = 60 << 16 | 50
DELIVER: Final = 60 << 16 | 60
GET_OK: Final = 60 << 16 | 71
ACK: Final = 60 << 16 | 80
REJECT: Final = 60 << 16 | 90
NACK: Final = 60 << 16 | 120

MANDATORY: Final = 1
IMMEDIATE: Final = 2
PROPERTIES_OFFSET: Final = 12  # in a content header: after class, weight and body size

_NO_ROUTE: Final = b"\x01\x38\x08NO_ROUTE"  # reply code 312 and its text


def short_string(text: bytes) -> bytes:
    out = BytesWriter()
    out.append(u8(len(text)))
    out.write(text)
    return out.getvalue()


def make_address(exchange: bytes, routing_key: bytes) -> bytes:
    return short_string(exchange) + short_string(routing_key)


def exchange_of(address: bytes) -> bytes:
    return address[1 : 1 + address[0]]


def routing_key_of(address: bytes) -> bytes:
    return address[2 + address[0] :]


def method_index(data: bytes, start: i64, end: i64) -> i64:
    """A method frame's class id, in the upper half, and method id."""
    if end - start < 4:
        raise FrameError("cannot decode method: it is cut short")
    return long_at(data, start)


def read_publish(data: bytes, start: i64, end: i64) -> tuple[bytes, i64]:
    """The address and the flags of a basic.publish."""
    address_at = start + 6
    if address_at < end:
        key_at = address_at + 1 + data[address_at]
        if key_at < end and key_at + 2 + data[key_at] == end:
            return data[address_at : end - 1], data[end - 1]
    raise FrameError("cannot decode basic.publish: its fields do not fill its frame")


def read_settlement(data: bytes, start: i64, end: i64) -> tuple[i64, i64]:
    """The delivery tag and the flags of a basic.ack, basic.nack or basic.reject."""
    if end - start != 13:
        raise FrameError("cannot decode acknowledgement: its fields do not fill its frame")
    return read_i64_be(data, start + 4), data[end - 1]


def read_body_size(data: bytes, start: i64, end: i64) -> i64:
    """From a content header. A size of 2**63 or more comes out negative."""
    if end - start < PROPERTIES_OFFSET:
        raise FrameError("cannot decode content header: it is cut short")
    if short_at(data, start) != BASIC_CLASS:
        raise UnexpectedFrame(
            f"expected content header for class 60, got one for class {short_at(data, start)} "
            "instead"
        )
    return read_i64_be(data, start + 4)


def write_deliver(
    out: BytesWriter, channel: i64, consumer_tag: bytes, tag: i64, redelivered: bool, address: bytes
) -> None:
    begin_frame(out, METHOD, channel, 14 + len(consumer_tag) + len(address))
    write_i32_be(out, DELIVER)
    out.append(u8(len(consumer_tag)))
    out.write(consumer_tag)
    write_i64_be(out, tag)
    out.append(u8(redelivered))
    out.write(address)
    out.append(FRAME_END)


def write_get_ok(
    out: BytesWriter, channel: i64, tag: i64, redelivered: bool, address: bytes, remaining: i64
) -> None:
    begin_frame(out, METHOD, channel, 17 + len(address))
    write_i32_be(out, GET_OK)
    write_i64_be(out, tag)
    out.append(u8(redelivered))
    out.write(address)
    write_i32_be(out, i32(min(remaining, 0x7FFFFFFF)))
    out.append(FRAME_END)


def write_return(out: BytesWriter, channel: i64, address: bytes) -> None:
    begin_frame(out, METHOD, channel, 4 + len(_NO_ROUTE) + len(address))
    write_i32_be(out, RETURN)
    out.write(_NO_ROUTE)
    out.write(address)
    out.append(FRAME_END)


def write_settlement(out: BytesWriter, channel: i64, method: i64, tag: i64, flags: i64) -> None:
    begin_frame(out, METHOD, channel, 13)
    write_i32_be(out, i32(method))
    write_i64_be(out, tag)
    out.append(u8(flags))
    out.append(FRAME_END)


def write_content_header(out: BytesWriter, channel: i64, body_size: i64, properties: bytes) -> None:
    begin_frame(out, HEADER, channel, PROPERTIES_OFFSET + len(properties))
    write_i32_be(out, BASIC_CLASS << 16)
    write_i64_be(out, body_size)
    out.write(properties)
    out.append(FRAME_END)
