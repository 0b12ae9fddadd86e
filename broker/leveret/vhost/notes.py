"""A message's note: a table of what the broker remembers about it, out of any client's reach."""

from typing import Final

from leveret.storage.message import Message
from leveret.wire import tables
from leveret.wire.messages import routing_key_of
from leveret.wire.properties import Properties

LONGEST_KEY: Final = 255  # as in basic.publish; matching a topic takes the square of it


def write(blind_keys: bytes | None, dead_lettered: bool) -> bytes:
    note = {"bcc": blind_keys} if blind_keys else {}
    if dead_lettered:
        note["dead"] = tables.TRUE
    return tables.join_table(note)


def blind_keys(message: Message) -> bytes | None:
    """The array that was its BCC header."""
    return _read(message).get("bcc")


def was_dead_lettered(message: Message) -> bool:
    """If not, any x-death header is the publisher's own, and not to be trusted."""
    return "dead" in _read(message)


def routing_keys(message: Message, properties: Properties) -> list[bytes]:
    return visible_keys(message, properties) + _keys_in(blind_keys(message))


def visible_keys(message: Message, properties: Properties) -> list[bytes]:
    copies = properties.header(b"CC") if properties.has_extra_keys else None
    return [routing_key_of(message.address), *_keys_in(copies)]


def are_keys(array: bytes) -> bool:
    return all(len(text) <= LONGEST_KEY for text in _texts_in(array))


def _keys_in(array: bytes | None) -> list[bytes]:
    return [] if array is None else [key for key in _texts_in(array) if len(key) <= LONGEST_KEY]


def _texts_in(array: bytes) -> list[bytes]:
    return [text for item in tables.as_array(array) if (text := tables.as_text(item)) is not None]


def _read(message: Message) -> tables.Table:
    return tables.split_table(message.note, 0, len(message.note))
