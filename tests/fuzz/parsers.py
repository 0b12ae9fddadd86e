"""What must hold of each parser for any bytes at all, and valid samples to start mutating from."""

import contextlib
import struct
import zlib
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from pika.spec import Basic, Connection, Queue
from xxhash import xxh3_64_intdigest

from conformance.support import frames
from leveret.storage import batches, records
from leveret.storage.checking import check_journal
from leveret.storage.checkpoint import definitions_in, read_checkpoint
from leveret.storage.errors import NewerFormat, StorageError
from leveret.storage.pager import Cache
from leveret.storage.salvage import intact_messages, stretches
from leveret.storage.scan import Scan
from leveret.storage.store import Store
from leveret.wire import messages, properties, tables
from leveret.wire.errors import AmqpError
from leveret.wire.frames import FrameReader, FrameSink
from leveret.wire.methods import decode_method
from tests.support.disk import LOG_ID, Inode
from tests.support.rig import CRAMPED, Rig

_TABLE = {"text": "a", "CC": ["b", 1, None], "inner": {"flag": True, "large": 1 << 40}}
_PROPERTIES = frames.properties(headers=_TABLE, expiration="10", priority=1, reply_to="a")
_METHODS = [
    Queue.Declare(queue="a", arguments=_TABLE),
    Basic.Publish(exchange="a", routing_key="b"),
    Basic.Nack(1),
    Connection.StartOk(_TABLE, "PLAIN", "\0a\0b", "en"),
]


class _Collector(FrameSink):
    def __init__(self):
        self.frames = []

    def on_frame(self, kind, channel, data, start, end):
        self.frames.append(frames.frame(kind, data[start:end], channel))
        return kind % 2 == 0  # so that reading is sometimes interrupted


def _frames_in(pieces):
    reader, sink = FrameReader(4096), _Collector()
    try:
        for piece in pieces:
            while piece := reader.feed(piece, sink):
                pass
    except AmqpError as error:
        return sink.frames, str(error)
    return sink.frames, None


def check_frames(data):
    found, error = _frames_in([data])
    assert data.startswith(b"".join(found))
    for step in (1, 5, 11):
        assert _frames_in(data[at : at + step] for at in range(0, len(data), step)) == (
            found,
            error,
        )


def check_method(data):
    with contextlib.suppress(AmqpError):
        assert decode_method(data).index == messages.method_index(data, 0, len(data))
    with contextlib.suppress(AmqpError):
        address, _ = messages.read_publish(data, 0, len(data))
        parts = messages.exchange_of(address), messages.routing_key_of(address)
        assert messages.make_address(*parts) == address
    for read in (messages.read_settlement, messages.read_body_size):
        with contextlib.suppress(AmqpError):
            read(data, 0, len(data))


def _read_all(table):
    """What has been accepted must be readable to its depths, with no error of any kind."""
    fields = list(table.values())
    while fields:
        field = fields.pop()
        assert tables.comparable(tables.comparable(field)) == tables.comparable(field)
        for read in (tables.type_name, tables.as_number, tables.as_text):
            read(field)
        fields += [*tables.as_array(field), *tables.as_table(field).values()]


def check_table(data):
    try:
        table = tables.parse_table(data)
    except AmqpError:
        return
    _read_all(table)
    assert tables.parse_table(tables.join_table(table)) == table


def check_properties(data):
    try:
        parsed = properties.Properties(data)
    except AmqpError:
        return
    headers = parsed.headers()
    _read_all(headers)
    assert b"".join(parsed.encoded(1 << bit) for bit in range(15, 1, -1)) == data[2:]
    assert all(parsed.header(tables.encode_name(name)) == headers[name] for name in headers)
    assert parsed.has_extra_keys == bool({"CC", "BCC"} & set(headers))
    assert parsed.with_header("new", tables.TRUE).headers() == headers | {"new": tables.TRUE}
    with contextlib.suppress(AmqpError):
        assert properties.NO_EXPIRATION <= parsed.expiration() <= properties.MAX_TTL


@cache
def _stored():
    """The files of a stopped vhost, whose pages are tiny."""
    rig = Rig(CRAMPED)
    peer = rig.connect()
    peer.queue("jobs", {"x-max-priority": 2}, holding="abcdef")
    peer.bind("jobs", peer.exchange("events"))
    peer.ack(peer.get("jobs"))
    peer.call(Queue.Delete(queue=peer.queue("gone", holding="g")))
    rig.stop()
    return {name: bytes(inode.durable) for name, inode in rig.disk.files.items()}


_JOURNAL = f"journal-{0:016x}"


def _batches_in(journal):
    """Each as its header and its records."""
    scan = Scan(str, LOG_ID, 0)
    found = [
        (header, journal[header.position + batches.HEADER_SIZE : header.end()])
        for header in scan.batches(0, journal)
    ]
    scan.finish(0, 0)
    return found, scan.gaps


def check_batches(data):
    """No batch is accepted with a wrong checksum, and none is skipped without a report."""
    written, _ = _batches_in(_stored()[_JOURNAL])
    # The fuzzer sees what a checksum is compared with, so now and then it forges one.
    try:
        found, gaps = _batches_in(data)
    except NewerFormat:
        return
    forged = [batch for batch in found if batch not in written]
    for header, content in forged:
        raw = data[header.position : header.position + batches.HEADER_SIZE]
        assert raw[-12:] == struct.pack("<QI", xxh3_64_intdigest(content), zlib.crc32(raw[:-4]))
    assert gaps or forged or found == written[: len(found)]


def _rig_holding(files):
    rig = Rig(CRAMPED)
    rig.disk = rig.disk.synced_copy()
    rig.disk.files = {name: Inode(data) for name, data in files.items()}
    return rig


def _rig_with_batch(content):
    return _rig_holding({_JOURNAL: batches.pack_batch(LOG_ID, 0, 0, 0, content)})


def recover_from(content):
    """The store that a batch of these records opens as, or the error."""
    rig, outcome = _rig_with_batch(content), []
    pages = Cache(rig.scheduler, **CRAMPED)
    rig.scheduler.turn(
        lambda: Store(rig.disk.layout(), pages, rig.workers, outcome.append, outcome.append, list)
    )
    while not outcome:
        assert rig.workers.step() or not rig.scheduler.is_idle(), "recovery is stuck"
        rig.scheduler.tick()
    return outcome[0]


def check_records(data):
    """Under a good checksum, as only a bug or a forged backup would leave them."""
    records.read_message(data, 0, len(data), 0)
    if not isinstance(outcome := recover_from(data), Store | StorageError):
        raise outcome
    layout = _rig_with_batch(data).disk.layout()
    for stretch in stretches(layout, check_journal(layout, int), int):
        for location, _ in intact_messages(stretch):
            assert data[location - batches.HEADER_SIZE] == records.MESSAGE


def check_checkpoint(data):
    """With a bad checksum it is only a cache that is gone. With a good one, it must be whole."""
    rig = _rig_holding(_stored() | {"checkpoint": data})
    rig.start()
    assert rig.connect().drain("jobs") == list("bcdef")

    forged = data[:-4] + zlib.crc32(data[:-4]).to_bytes(4, "little")
    rig.disk.files["checkpoint"] = Inode(forged)
    if saved := read_checkpoint(rig.disk.layout()):
        assert all(key + entry.value in data for key, entry in definitions_in(saved))


def _all_records():
    return [records for _, records in _batches_in(_stored()[_JOURNAL])[0] if records]


class Parser(NamedTuple):
    check: Callable[[bytes], None]
    samples: Callable[[], list[bytes]]


PARSERS = {
    "frames": Parser(check_frames, lambda: [b"".join(map(frames.method_frame, _METHODS))]),
    "methods": Parser(check_method, lambda: list(map(frames.payload_of, _METHODS))),
    "tables": Parser(check_table, lambda: [frames.properties(headers=_TABLE)[6:]]),
    "properties": Parser(check_properties, lambda: [_PROPERTIES]),
    "batches": Parser(check_batches, lambda: [_stored()[_JOURNAL].rstrip(b"\0")]),
    "records": Parser(check_records, lambda: [*_all_records(), b"".join(_all_records())]),
    "checkpoints": Parser(check_checkpoint, lambda: [_stored()["checkpoint"]]),
}
