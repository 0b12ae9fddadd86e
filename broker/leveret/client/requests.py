"""Encodes a client's methods. pamqp's own encoder refuses names that brokers allow."""

from typing import Any

from pamqp import encode
from pamqp.base import Frame

from leveret.client.errors import ClientError
from leveret.wire import tables


def encode_request(kind: type[Frame], fields: dict[str, Any]) -> bytes:
    """Fields that are left out are zero or empty. Tables are raw, as in `wire.tables`."""
    assert fields.keys() <= set(kind.attributes()), f"{kind.name} lacks one of {list(fields)}"
    payload = bytearray(kind.index.to_bytes(4))
    bit = 0
    for name in kind.attributes():
        amqp_type, value = kind.amqp_type(name), fields.get(name)
        if amqp_type == "bit":
            if bit == 0:  # neighbouring bits share an octet
                payload.append(0)
            payload[-1] |= bool(value) << bit
            bit += 1
            continue
        bit = 0
        if amqp_type == "table":
            payload += tables.table_field(value or {})[1:]
        elif amqp_type == "shortstr" and len((value or "").encode()) > 255:
            raise ClientError(f"the {name.replace('_', ' ')} is longer than 255 bytes")
        else:
            payload += encode.by_type(value or ("" if "str" in amqp_type else 0), amqp_type)
    return bytes(payload)


def text_table(**entries: str) -> tables.Table:
    return {name: tables.text_field(text.encode()) for name, text in entries.items()}
