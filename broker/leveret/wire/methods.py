"""The methods that are not sent once per message, decoded and encoded through pamqp.

Decoding is stricter than pamqp's own, which shortens a truncated string and ignores trailing
bytes. Tables stay raw (see `tables`), and long strings stay bytes.
"""

from typing import Any, Final, cast

from pamqp import commands, decode
from pamqp.base import Frame

from leveret.wire.errors import AmqpError, FrameError
from leveret.wire.special_methods import AccessRequest
from leveret.wire.tables import MAX_NESTING, Table, parse_table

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


def decode_method(payload: bytes, max_nesting: int = MAX_NESTING) -> Frame:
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
            at, value = _decode_argument(payload, at, amqp_type, max_nesting)
            bit = 0
        if at > len(payload):
            raise FrameError(f"cannot decode {name_of(method)}: '{name}' is cut short")
        setattr(method, name, value)
    if at < len(payload):
        raise FrameError(f"cannot decode {name_of(method)}: bytes follow its last argument")
    return method


def _decode_argument(payload: bytes, at: int, amqp_type: str, max_nesting: int) -> tuple[int, Any]:
    if amqp_type in _WIDTHS:
        end = at + _WIDTHS[amqp_type]
        return end, end <= len(payload) and decode.by_type(payload[at:end], amqp_type)[1]
    start = at + _LENGTH_WIDTHS[amqp_type]
    end = start + int.from_bytes(payload[at:start])
    if amqp_type == "longstr" or end > len(payload):
        return end, payload[start:end]
    if amqp_type == "table":
        return end, parse_table(payload[start:end], max_nesting) if end > start else {}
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
