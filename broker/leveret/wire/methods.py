"""The methods that are not sent once per message, as instances of pamqp's classes.

Decoding follows pamqp's layouts, but not its code, which shortens a truncated string and ignores
trailing bytes. Tables stay raw (see `tables`), and long strings stay bytes.
"""

from typing import Final, cast, final

from librt.strings import BytesWriter, write_i32_be
from mypy_extensions import i32, i64
from pamqp import commands
from pamqp.base import Frame

from leveret.wire.errors import AmqpError, FrameError
from leveret.wire.messages import short_string
from leveret.wire.special_methods import AccessRequest
from leveret.wire.tables import MAX_NESTING, Table, parse_table

_CLASSES: Final[dict[int, type[Frame]]] = {
    **commands.INDEX_MAPPING,
    AccessRequest.index: AccessRequest,
}
_BIT: Final = 0
_NUMBER: Final = 1
_TEXT: Final = 2
_BYTES: Final = 3
_TABLE: Final = 4
# How each type is read, and the width of its number or of its length.
_FORMS: Final = {
    "bit": (_BIT, 1),
    "octet": (_NUMBER, 1),
    "short": (_NUMBER, 2),
    "long": (_NUMBER, 4),
    "longlong": (_NUMBER, 8),
    "shortstr": (_TEXT, 1),
    "longstr": (_BYTES, 4),
    "table": (_TABLE, 4),
}


@final
class _Argument:
    def __init__(self, name: str, amqp_type: str) -> None:
        self.name = name
        self.form: i64 = _FORMS[amqp_type][0]
        self.width: i64 = _FORMS[amqp_type][1]


_LAYOUTS: Final = {
    index: [_Argument(name, kind.amqp_type(name)) for name in kind.attributes()]
    for index, kind in _CLASSES.items()
}


def decode_method(payload: bytes, max_nesting: int = MAX_NESTING) -> Frame:
    size: i64 = len(payload)
    index = _number_at(payload, 0, min(size, 4))
    kind = _CLASSES.get(index)
    if kind is None:
        raise FrameError(f"unknown method {index >> 16}.{index & 0xFFFF}")
    method = kind.__new__(kind)  # constructors refuse names that RabbitMQ allows
    end: i64 = 4
    bit: i64 = 0
    for argument in _LAYOUTS[index]:
        form, start = argument.form, end
        bit = bit + 1 if form == _BIT else 0
        if bit > 1:
            start -= 1  # neighbouring bits share an octet
        end = start + argument.width
        if form >= _TEXT and end <= size:
            start, end = end, end + _number_at(payload, start, end)
        if end > size:
            raise FrameError(f"cannot decode {name_of(method)}: '{argument.name}' is cut short")
        if form == _BIT:
            setattr(method, argument.name, i64(payload[start]) >> (bit - 1) & 1 != 0)
        elif form == _NUMBER:
            setattr(method, argument.name, _number_at(payload, start, end))
        else:
            setattr(method, argument.name, _decode_string(payload[start:end], form, max_nesting))
    if end < size:
        raise FrameError(f"cannot decode {name_of(method)}: bytes follow its last argument")
    return method


def _number_at(payload: bytes, start: i64, end: i64) -> int:
    number = 0
    for at in range(start, end):
        number = number << 8 | payload[at]
    return number


def _decode_string(raw: bytes, form: i64, max_nesting: int) -> object:
    if form == _BYTES:
        return raw
    if form == _TABLE:
        return parse_table(raw, max_nesting) if raw else {}
    try:
        return raw.decode()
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


def encode_reply(index: i64, *arguments: str | int) -> bytes:
    """For a method of short strings and longs. Clients declare queues by the thousand, and pamqp
    is slow at this. It also refuses names that are not ASCII.
    """
    out = BytesWriter()
    write_i32_be(out, i32(index))
    for argument in arguments:
        if isinstance(argument, str):
            out.write(short_string(argument.encode()))
        else:
            out.write(argument.to_bytes(4))
    return out.getvalue()


def close_arguments(error: AmqpError, method_index: int) -> tuple[int, str, int, int]:
    return error.code, error.reply_text(), method_index >> 16, method_index & 0xFFFF


def name_of(method: Frame) -> str:
    return method.name.lower()
