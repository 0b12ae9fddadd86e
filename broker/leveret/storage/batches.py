"""The batch: the unit in which a log is written, synced and checked."""

import struct
import zlib
from typing import Final, NamedTuple

from xxhash import xxh3_64, xxh3_64_intdigest

from leveret.storage.ports import Chunk

FORMAT_VERSION: Final = 1

LAST_IN_SEGMENT: Final = 1
CLEAN_STOP: Final = 2
VOID: Final = 4  # a repair put it in place of damage: it takes up positions, and is not replayed

_FIELDS: Final = struct.Struct("<8sQQQQHHQ")
HEADER_SIZE: Final = 56

_pack_fields: Final = _FIELDS.pack
_pack_checksum: Final = struct.Struct("<I").pack
_crc32: Final = zlib.crc32


class Header(NamedTuple):
    log_id: bytes
    # Only one batch is written at a time, so this also says that all before it was synced. It
    # differs for each use of a recycled file, which keeps old batches from passing as new.
    position: int
    length: int  # of the records that follow
    floor: int  # the log must hold everything from here on
    last_crash: int  # messages stored before this position may have been delivered
    version: int
    flags: int
    checksum: int  # of the records

    def end(self) -> int:
        return self.position + HEADER_SIZE + self.length


def pack_batch(log_id: bytes, position: int, floor: int, flags: int, records: bytes) -> bytes:
    return header_for(log_id, position, floor, 0, flags, [records]) + records


def header_for(
    log_id: bytes, position: int, floor: int, last_crash: int, flags: int, records: list[Chunk]
) -> bytes:
    length, checksum = length_of(records), _checksum_of(records)
    fields = _pack_fields(
        log_id, position, length, floor, last_crash, FORMAT_VERSION, flags, checksum
    )
    return fields + _pack_checksum(_crc32(fields))


def length_of(chunks: list[Chunk]) -> int:
    length = 0
    for chunk in chunks:
        length += len(chunk)
    return length


def _checksum_of(records: list[Chunk]) -> int:
    if len(records) == 1:  # setting a hasher up takes longer than a short batch does
        return xxh3_64_intdigest(records[0])
    hasher = xxh3_64()
    for chunk in records:
        hasher.update(chunk)
    return hasher.intdigest()


def read_header(data: bytes, at: int, position: int) -> Header | None:
    """The header at `data[at:]`, if it is intact and was written for that position."""
    raw = data[at : at + HEADER_SIZE]
    if len(raw) < HEADER_SIZE or not _checks_out(raw):
        return None
    header = Header(*_FIELDS.unpack_from(raw))
    return header if header.position == position else None


def was_begun(data: bytes, at: int, position: int) -> bool:
    """Whether `data[at:]` is what is left of a batch, rather than unused space."""
    raw, expected = data[at : at + HEADER_SIZE], position.to_bytes(8, "little")
    if not any(raw):
        return False
    return raw[8:16] == expected or _checks_out(raw[:8] + expected + raw[16:])


def is_intact(header: Header, data: bytes, at: int) -> bool:
    records = memoryview(data)[at + HEADER_SIZE : at + HEADER_SIZE + header.length]
    return len(records) == header.length and xxh3_64_intdigest(records) == header.checksum


def states_checksum_of(data: bytes, at: int, records: bytes) -> bool:
    """Whether the header at `data[at:]`, even a damaged one, vouches for these records."""
    return Header(*_FIELDS.unpack_from(data, at)).checksum == xxh3_64_intdigest(records)


def find_header(data: bytes, at: int, segment: int, log_id: bytes) -> int:
    """The offset of the next intact header in a segment, from `at` on, or -1."""
    while (at := data.find(log_id, at)) >= 0 and read_header(data, at, segment + at) is None:
        at += 1
    return at


def _checks_out(raw: bytes) -> bool:
    return _pack_checksum(_crc32(raw[: _FIELDS.size])) == raw[_FIELDS.size :]
