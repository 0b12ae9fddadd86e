"""The methods that are not sent once per message, decoded and encoded through pamqp.

Decoding is stricter than pamqp's own, which shortens a truncated string and ignores trailing
bytes. Tables stay raw (see `tables`), and long strings stay bytes.
"""

from typing import Any, ClassVar, Final, cast

from pamqp import commands, decode
from pamqp.base import Frame

from leveret.wire.errors import AmqpError, FrameError
from leveret.wire.tables import Table, parse_table


class AccessRequest(Frame):
    """Left over from AMQP 0-8. Old clients still send it, and pamqp does not know it."""

    __slots__: ClassVar[list[str]] = ["realm", "flags"]  # noqa: RUF023 - in wire order
    index = 30 << 16 | 10
    name = "Access.Request"
    _realm = "shortstr"
    _flags = "octet"


class AccessRequestOk(Frame):
    index = 30 << 16 | 11

    def marshal(self) -> bytes:
        return b"\x00\x01"  # the ticket


class ChannelOpenOk(commands.Channel.OpenOk):
    def marshal(self) -> bytes:
        return bytes(4)  # an empty reserved field, where pamqp insists on "0"


class DeclareOk(commands.Queue.DeclareOk):
    def validate(self) -> None:
        """A name may be any UTF-8, where pamqp allows only some ASCII."""


_CLASSES: Final[dict[int, type[Frame]]] = {
    **commands.INDEX_MAPPING,
    AccessRequest.index: AccessRequest,
}
_LAYOUTS: Final = {
    index: [(name, kind.amqp_type(name)) for name in kind.attributes()]
    for index, kind in _CLASSES.items()
}
_WIDTHS: Final = {"octet": 1, "short": 2, "long": 4, "longlong": 8}
_LENGTH_WIDTHS: Final = {"shortstr": 1, "longstr": 4, "table": 4}


def decode_method(payload: bytes) -> Frame:
    index = int.from_bytes(payload[:4])
    kind = _CLASSES.get(index)
    if kind is None:
        raise FrameError(f"unknown method {index >> 16}.{index & 0xFFFF}")
    method = kind.__new__(kind)  # constructors refuse names that RabbitMQ allows
    at, bit = 4, 0
    for name, amqp_type in _LAYOUTS[index]:
        value: Any
        if amqp_type == "bit":
            at += bit == 0  # neighbouring bits share an octet
            value = at <= len(payload) and decode.bit(payload[at - 1 : at], bit)[1]
            bit += 1
        else:
            at, value = _decode_argument(payload, at, amqp_type)
            bit = 0
        if at > len(payload):
            raise FrameError(f"cannot decode {name_of(method)}: '{name}' is cut short")
        setattr(method, name, value)
    if at < len(payload):
        raise FrameError(f"cannot decode {name_of(method)}: bytes follow its last argument")
    return method


def _decode_argument(payload: bytes, at: int, amqp_type: str) -> tuple[int, Any]:
    if amqp_type in _WIDTHS:
        end = at + _WIDTHS[amqp_type]
        return end, end <= len(payload) and decode.by_type(payload[at:end], amqp_type)[1]
    start = at + _LENGTH_WIDTHS[amqp_type]
    end = start + int.from_bytes(payload[at:start])
    if amqp_type == "longstr" or end > len(payload):
        return end, payload[start:end]
    if amqp_type == "table":
        return end, parse_table(payload[start:end])
    try:
        return end, payload[start:end].decode()
    except UnicodeDecodeError:
        raise FrameError("Malformed UTF-8 in shortstr") from None


def raw_table(argument: object) -> Table:
    """A table argument of a decoded method, which pamqp's annotations describe differently."""
    return cast(Table, argument)


def raw_bytes(argument: object) -> bytes:
    """Likewise for a long string argument."""
    return cast(bytes, argument)


def encode_method(method: Frame) -> bytes:
    return method.index.to_bytes(4) + method.marshal()


def close_arguments(error: AmqpError, method_index: int) -> tuple[int, str, int, int]:
    return error.code, error.reply_text(), method_index >> 16, method_index & 0xFFFF


def name_of(method: Frame) -> str:
    return method.name.lower()
