"""The records inside a batch. Each starts with its kind; integers are little-endian."""

from typing import Final

from librt.strings import (
    BytesWriter,
    read_i32_le,
    read_i64_be,
    read_i64_le,
    write_i32_le,
    write_i64_le,
)
from mypy_extensions import i32, i64
from xxhash import xxh3_64, xxh3_64_digest

from leveret.body import Body, body_in
from leveret.storage.message import Message

MESSAGE: Final = 1  # checksum, four lengths, then address, note, properties and body
PLACE: Final = 2  # lane, sequence number and the five words of a slot
REMOVE: Final = 3  # lane, first sequence number and count
DROP: Final = 4  # backlog
DEFINE: Final = 5  # two lengths, then key and value; an empty value forgets the key

MESSAGE_OVERHEAD: Final = 25
PLACE_SIZE: Final = 57
REMOVE_SIZE: Final = 25
DROP_SIZE: Final = 9
DEFINE_OVERHEAD: Final = 9

_xxh3: Final = xxh3_64_digest


def word(data: bytes, record_at: i64, index: i64) -> i64:
    """One of the 64-bit fields that follow a record's kind."""
    return read_i64_le(data, record_at + 1 + 8 * index)


def record_size(data: bytes, at: i64) -> i64:
    kind = data[at]
    if kind == MESSAGE:
        head = _length(data, at + 9) + _length(data, at + 13) + _length(data, at + 17)
        return MESSAGE_OVERHEAD + head + _length(data, at + 21)
    if kind == DEFINE:
        return DEFINE_OVERHEAD + _length(data, at + 1) + _length(data, at + 5)
    return PLACE_SIZE if kind == PLACE else REMOVE_SIZE if kind == REMOVE else DROP_SIZE


def checked_size(data: bytes, at: i64, end: i64) -> i64:
    """Like `record_size`, but 0 unless a whole record of a known kind lies in `data[at:end]`."""
    kind = data[at]
    if not MESSAGE <= kind <= DEFINE:
        return 0
    if kind == MESSAGE and at + MESSAGE_OVERHEAD > end:
        return 0
    if kind == DEFINE and at + DEFINE_OVERHEAD > end:
        return 0
    size = record_size(data, at)
    return size if size <= end - at else 0


def write_message_head(out: BytesWriter, message: Message, location: i64) -> None:
    """Writes a message record up to its body."""
    out.append(MESSAGE)
    write_i64_le(out, _checksum(message, location))
    write_i32_le(out, i32(len(message.address)))
    write_i32_le(out, i32(len(message.note)))
    write_i32_le(out, i32(len(message.properties)))
    write_i32_le(out, i32(message.body_size))
    out.write(message.address)
    out.write(message.note)
    out.write(message.properties)


def read_message(data: bytes, at: i64, size: i64, location: i64) -> Message | None:
    """The message at `data[at:]`, or None if it is not the one that was written to `location`."""
    if at >= len(data) or data[at] != MESSAGE or checked_size(data, at, len(data)) != size:
        return None
    address_at = at + MESSAGE_OVERHEAD
    note_at = address_at + _length(data, at + 9)
    properties_at = note_at + _length(data, at + 13)
    body_at = properties_at + _length(data, at + 17)
    message = Message(
        data[address_at:note_at],
        data[properties_at:body_at],
        body_in(data, body_at, at + size),
        data[note_at:properties_at],
    )
    return message if word(data, at, 0) == _checksum(message, location) else None


def write_definition(out: BytesWriter, key: bytes, value: bytes) -> None:
    out.append(DEFINE)
    write_i32_le(out, i32(len(key)))
    write_i32_le(out, i32(len(value)))
    out.write(key)
    out.write(value)


def read_definition(data: bytes, at: i64) -> tuple[bytes, bytes]:
    key_at = at + DEFINE_OVERHEAD
    value_at = key_at + _length(data, at + 1)
    return data[key_at:value_at], data[value_at : value_at + _length(data, at + 5)]


def definition_size(key: bytes, value: bytes) -> i64:
    return DEFINE_OVERHEAD + len(key) + len(value)


def _length(data: bytes, at: i64) -> i64:
    return i64(read_i32_le(data, at)) & 0xFFFF_FFFF


def _checksum(message: Message, location: i64) -> i64:
    # A message is read back without its batch, so it carries a checksum of its own.
    checksum = _hash(message.address, location)
    if message.note:
        checksum = _hash(message.note, checksum)
    return _hash(message.body, _hash(message.properties, checksum))


def _hash(data: Body, seed: i64) -> i64:
    """The low 62 bits of XXH3, which on short inputs is several times as fast as a CRC."""
    if isinstance(data, bytes):
        digest = _xxh3(data, seed)
    else:
        hasher = xxh3_64(seed=seed)
        for part in data.parts:
            hasher.update(part)
        digest = hasher.digest()
    return read_i64_be(digest, 0) & 0x3FFF_FFFF_FFFF_FFFF
