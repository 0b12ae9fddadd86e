"""Field tables and message properties as JSON values, and back."""

import base64
import math
import struct
from typing import Any

from leveret.wire import properties as flags
from leveret.wire import tables
from leveret.wire.properties import Properties
from leveret.wire.tables import MAX_NESTING, Table

_TEXT_PROPERTIES = {
    "content_type": flags.CONTENT_TYPE,
    "content_encoding": flags.CONTENT_ENCODING,
    "correlation_id": flags.CORRELATION_ID,
    "reply_to": flags.REPLY_TO,
    "expiration": flags.EXPIRATION,
    "message_id": flags.MESSAGE_ID,
    "type": flags.TYPE,
    "user_id": flags.USER_ID,
    "app_id": flags.APP_ID,
    "cluster_id": flags.CLUSTER_ID,
}
_NUMBER_PROPERTIES = {  # with their widths
    "delivery_mode": (flags.DELIVERY_MODE, 1),
    "priority": (flags.PRIORITY, 1),
    "timestamp": (flags.TIMESTAMP, 8),
}


def as_text(data: bytes) -> str:
    """For showing bytes that are meant to be text, and need not be."""
    return data.decode(errors="backslashreplace")


def table_to_json(table: Table, depth: int = 0) -> dict[str, Any]:
    return {
        as_text(tables.encode_name(name)): field_to_json(field, depth)
        for name, field in table.items()
    }


def field_to_json(field: bytes, depth: int = 0) -> Any:
    match tables.type_name(field):
        case "longstr":
            return as_text(field[5:])
        case "table" | "array" if depth >= MAX_NESTING:
            return "(nested too deeply to show)"
        case "table":
            return table_to_json(tables.as_table(field), depth + 1)
        case "array":
            return [field_to_json(item, depth + 1) for item in tables.as_array(field)]
        case "bool":
            return field != tables.FALSE
        case "float" | "double":
            number = tables.as_number(field) or 0.0
            return number if math.isfinite(number) else str(number)
        case "decimal":
            return int.from_bytes(field[2:], signed=True) / 10 ** field[1]
        case "timestamp":
            return int.from_bytes(field[1:])
        case "binary":
            return base64.b64encode(field[5:]).decode()
    return tables.as_integer(field)


def table_from_json(values: dict[str, Any], depth: int = 1) -> Table:
    """Raises ValueError for what a table cannot hold."""
    for name in values:
        _short_string(name, "a table's key")
    return {name: _field_from_json(value, depth) for name, value in values.items()}


def _field_from_json(value: Any, depth: int) -> bytes:
    match value:
        case None:
            return tables.VOID
        case bool():
            return tables.TRUE if value else tables.FALSE
        case int() if -(1 << 63) <= value < 1 << 63:
            return tables.integer_field(value)
        case float():
            return struct.pack(">cd", b"d", value)
        case str():
            return tables.text_field(value.encode())
        case list() | dict() if depth >= MAX_NESTING:
            raise ValueError(f"a table is nested more than {MAX_NESTING} deep")
        case list():
            return tables.array_field([_field_from_json(item, depth + 1) for item in value])
        case dict():
            return tables.table_field(table_from_json(value, depth + 1))
    raise ValueError(f"a table cannot hold {value!r}")


def properties_to_json(properties: Properties) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, flag in _TEXT_PROPERTIES.items():
        if properties.has(flag):
            values[name] = as_text(properties.text(flag))
    for name, (flag, _) in _NUMBER_PROPERTIES.items():
        if properties.has(flag):
            values[name] = int.from_bytes(properties.encoded(flag))
    if properties.has(flags.HEADERS):
        values["headers"] = table_to_json(properties.headers())
    return values


def properties_from_json(values: dict[str, Any]) -> Properties:
    """Raises ValueError for a property that is unknown or of the wrong type."""
    properties = Properties(bytes(2))
    for name, value in values.items():
        if name in _TEXT_PROPERTIES and isinstance(value, str):
            properties = properties.replace(_TEXT_PROPERTIES[name], _short_string(value, name))
        elif name in _NUMBER_PROPERTIES and isinstance(value, int):
            flag, width = _NUMBER_PROPERTIES[name]
            if not 0 <= value < 1 << 8 * width:
                raise ValueError(f"property '{name}' is out of range: {value}")
            properties = properties.replace(flag, value.to_bytes(width))
        elif name == "headers" and (isinstance(value, dict) or value == []):
            properties = properties.with_headers(table_from_json(value or {}))
        elif name in (*_TEXT_PROPERTIES, *_NUMBER_PROPERTIES, "headers"):
            raise ValueError(f"property '{name}' cannot be {value!r}")
        else:
            raise ValueError(f"unknown property '{name}'")
    return properties


def _short_string(text: str, what: str) -> bytes:
    encoded = text.encode()
    if len(encoded) > 255:
        raise ValueError(f"{what} is longer than 255 bytes")
    return bytes([len(encoded)]) + encoded
