"""Names and table fields at the edges of what a client can send."""

import struct

from leveret.queues.arguments import ARGUMENTS
from leveret.wire import tables

NAMES = [b"a", b"a", b"a", b"b", b"", b"amq.topic", b"amq.rabbitmq.reply-to", b"#.*", b"n" * 255]
TYPES = [b"direct", b"fanout", b"topic", b"headers", b"x-consistent-hash", b"x-delayed-message"]
WORDS = [b"quorum", b"stream", b"first", b"any", b"reject-publish-dlx", b"at-least-once"]
NUMERALS = [b"1", b"9" * 30, b"9" * 30 + b"Y", b"\xff", "\N{SUPERSCRIPT TWO}".encode()]
NUMBERS = [0, 1, 2, -1, 255, 1 << 31, 315_360_000_000, (1 << 63) - 1, -(1 << 63)]

CONSUMER_ARGUMENTS = ["x-priority", "x-consumer-timeout", "x-stream-offset", "x-stream-filter"]
ROUTING_ARGUMENTS = ["alternate-exchange", "x-delayed-type", "hash-header", "hash-property"]
ROUTING_ARGUMENTS += ["x-match"]
ARGUMENT_NAMES = [*ARGUMENTS, *CONSUMER_ARGUMENTS, *ROUTING_ARGUMENTS]
HEADER_NAMES = ["x-delay", "CC", "BCC", "x-death", "x-delivery-count", "x-stream-filter-value", "a"]

_LONG_TEXTS = [b"n" * 256, b"9" * 5000, b"9" * 5000 + b"s"]
_PLAIN = [
    *map(tables.integer_field, NUMBERS),
    *map(tables.timestamp_field, NUMBERS[-3:]),
    *map(tables.text_field, dict.fromkeys(NAMES + TYPES + WORDS + NUMERALS + _LONG_TEXTS)),
    *(b"d" + struct.pack(">d", number) for number in (1.5, 1e308, float("inf"), float("nan"))),
    *(tables.VOID, tables.TRUE, b"D\xff\x7f\xff\xff\xff", b"x\0\0\0\1\xff"),
]
_DEATH = {"queue": _PLAIN[0], "count": tables.integer_field((1 << 63) - 1), "reason": tables.VOID}
FIELDS = [
    *_PLAIN,
    *map(tables.array_field, ([], _PLAIN, [tables.table_field(_DEATH)])),
    tables.table_field(_DEATH),
]
