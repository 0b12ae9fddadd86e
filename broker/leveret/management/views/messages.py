import base64
import codecs

from leveret.body import start_of
from leveret.management.catalog_rows import Row
from leveret.management.values import as_text, properties_to_json
from leveret.storage.message import Message
from leveret.wire.messages import exchange_of, routing_key_of
from leveret.wire.properties import Properties


def message_view(message: Message, truncate: int | None, always_base64: bool = False) -> Row:
    body = start_of(message.body, message.body_size if truncate is None else truncate)
    text = None if always_base64 else _text_of(body, is_whole=len(body) == message.body_size)
    return {
        "exchange": as_text(exchange_of(message.address)),
        "routing_key": as_text(routing_key_of(message.address)),
        "properties": properties_to_json(Properties(message.properties)),
        "payload": base64.b64encode(body).decode() if text is None else text,
        "payload_encoding": "base64" if text is None else "string",
        "payload_bytes": message.body_size,
    }


def _text_of(body: bytes, is_whole: bool) -> str | None:
    try:
        return codecs.getincrementaldecoder("utf-8")().decode(body, final=is_whole)
    except UnicodeDecodeError:
        return None
