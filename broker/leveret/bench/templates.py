"""A run's messages, encoded beforehand. Sending one only fills in its stamp."""

import math
import random
import uuid

from leveret.bench.topology import Topology
from leveret.bench.workload import STAMP_SIZE, Workload
from leveret.client.outbox import NO_PROPERTIES, Outbox
from leveret.client.requests import text_table
from leveret.wire import frames, properties, tables
from leveret.wire.messages import make_address, short_string
from leveret.wire.properties import Properties

REPLY_QUEUE = "amq.rabbitmq.reply-to"
_VARIANTS = 1000  # at least, where real messages would differ from one to the next
_DELAY_MARK = b"\x7f<delay>"


class Templates:
    """Message n is `heads[n % len(heads)]`, its stamp, and `tail`.

    In a delayed message, the delay and the matching entry of `after_delay` follow the head.
    """

    def __init__(self, workload: Workload, topology: Topology, frame_max: int) -> None:
        self.filler = random.randbytes(workload.size - STAMP_SIZE)
        self.heads: list[bytes] = []
        self.after_delay: list[bytes] = []
        self._frame_max = frame_max
        body = bytes(STAMP_SIZE) + self.filler
        plain = self._encode(make_address(b"", b""), NO_PROPERTIES, body)
        header_end = len(self._encode(make_address(b"", b""), NO_PROPERTIES, b""))
        stamp_at = header_end + frames.PREFIX_SIZE
        self.tail = plain[stamp_at + STAMP_SIZE :]

        varied = workload.task_headers or workload.priorities
        count = workload.keys * (math.ceil(_VARIANTS / workload.keys) if varied else 1)
        for variant in range(count):
            key = variant % workload.keys
            address = make_address(topology.exchange.encode(), topology.routing_key(key).encode())
            raw = _properties(workload, variant, topology.headers(key)).raw
            # Only the size of the body matters here, and it comes just before the properties.
            empty = self._encode(address, raw, b"")
            head = empty[: -len(raw) - 9] + len(body).to_bytes(8) + empty[-len(raw) - 1 :]
            before, _, after = (head + plain[header_end:stamp_at]).partition(_DELAY_MARK)
            self.heads.append(before)
            self.after_delay.append(after)
        self.size = len(self.heads[0]) + STAMP_SIZE + len(self.tail)

    def _encode(self, address: bytes, raw: bytes, body: bytes) -> bytes:
        written: list[bytes] = []
        outbox = Outbox(written.append)
        outbox.frame_max = self._frame_max
        outbox.publish(address, raw, body, False)
        outbox.flush()
        return written[0]


def _properties(workload: Workload, variant: int, headers: tables.Table) -> Properties:
    chosen: dict[int, bytes] = {}
    if workload.task_headers:
        task_id = str(uuid.uuid4())
        headers |= text_table(lang="py", task="shop.tasks.send_receipt", id=task_id)
        headers |= text_table(root_id=task_id, argsrepr=f"({variant},)", origin="gen1@web")
        headers |= {"retries": tables.integer_field(0), "eta": tables.VOID}
        chosen[properties.CONTENT_TYPE] = short_string(b"application/json")
        chosen[properties.CONTENT_ENCODING] = short_string(b"utf-8")
        chosen[properties.CORRELATION_ID] = short_string(task_id.encode())
    if workload.spread:
        headers["x-delay"] = tables.integer_field(int.from_bytes(_DELAY_MARK))
    if workload.persistent:
        chosen[properties.DELIVERY_MODE] = b"\x02"
    if workload.priorities:
        chosen[properties.PRIORITY] = bytes([variant % (workload.priorities + 1)])
    if workload.reply:
        chosen[properties.REPLY_TO] = short_string(REPLY_QUEUE.encode())
    result = Properties(NO_PROPERTIES)
    for flag, encoded in chosen.items():
        result = result.replace(flag, encoded)
    return result.with_headers(headers) if headers else result
