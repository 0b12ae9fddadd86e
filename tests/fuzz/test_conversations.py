"""Whole conversations of any methods with extreme arguments, some of them damaged on the way."""

import logging
import os
import struct

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pamqp import commands
from pika.spec import Channel, Connection

from conformance.support import frames
from leveret.queues.arguments import ARGUMENTS
from leveret.wire import tables
from tests.fuzz.mutations import mutated
from tests.support.rig import CRAMPED, ROOMY, Rig

DAY = 86_400_000
NAMES = [b"a", b"a", b"a", b"b", b"", b"amq.topic", b"amq.rabbitmq.reply-to", b"#.*", b"n" * 255]
TYPES = [b"direct", b"fanout", b"topic", b"headers", b"x-consistent-hash", b"x-delayed-message"]
WORDS = [b"quorum", b"stream", b"first", b"any", b"reject-publish-dlx", b"at-least-once", b"1"]
WORDS += [b"9" * 30, b"9" * 30 + b"Y", b"\xff", "\N{SUPERSCRIPT TWO}".encode()]
NUMBERS = [0, 1, 2, -1, 255, 1 << 31, 315_360_000_000, (1 << 63) - 1, -(1 << 63)]
ARGUMENT_NAMES = [*ARGUMENTS, "alternate-exchange", "x-delayed-type", "hash-header", "x-match"]
ARGUMENT_NAMES += ["hash-property", "x-priority", "x-stream-offset", "x-stream-filter"]
HEADER_NAMES = ["x-delay", "CC", "BCC", "x-death", "x-delivery-count", "x-stream-filter-value", "a"]

_plain_fields = st.one_of(
    st.sampled_from(NUMBERS).map(tables.integer_field),
    st.sampled_from(NAMES + TYPES + WORDS).map(tables.text_field),
    st.sampled_from(NUMBERS).map(tables.timestamp_field),
    st.sampled_from([1.5, 1e308, float("inf"), float("nan")])
    .map(struct.Struct(">d").pack)
    .map(b"d".__add__),
    st.sampled_from([tables.VOID, tables.TRUE, b"D\xff\x7f\xff\xff\xff", b"x\0\0\0\1\xff"]),
)
_fields = _plain_fields | st.lists(_plain_fields, max_size=2).map(tables.array_field)


def _tables_of(names):
    chosen = st.dictionaries(st.sampled_from(names), _fields, max_size=2)
    return chosen.map(lambda table: tables.table_field(table)[1:])


def _short_strings(texts):
    return st.sampled_from([bytes([len(text)]) + text for text in texts])


def _numbers(width):
    return st.sampled_from([(n % (1 << 8 * width)).to_bytes(width) for n in [0, 0, 1, *NUMBERS]])


_BY_TYPE = {
    "bit": st.sampled_from([0, 0, 2, 2, 1, 3, 4, 8, 16, 255]).map(lambda bits: bytes([bits])),
    "octet": _numbers(1),
    "short": _numbers(2),
    "long": _numbers(4),
    "longlong": _numbers(8),
    "shortstr": _short_strings(NAMES),
    "longstr": st.just(bytes(4)),
    "table": _tables_of(ARGUMENT_NAMES),
}


def _method_frames(kind):
    parts, previous = [st.just(kind.index.to_bytes(4))], None
    for name in kind.attributes():
        amqp_type = kind.amqp_type(name)
        if not amqp_type == previous == "bit":  # neighbouring bits share an octet
            parts.append(_short_strings(TYPES) if name == "exchange_type" else _BY_TYPE[amqp_type])
        previous = amqp_type
    return st.tuples(*parts).map(lambda parts: frames.frame(frames.METHOD, b"".join(parts)))


@st.composite
def _publications(draw):
    flags, raw = 0, b""
    for bit, values in [
        (13, _tables_of(HEADER_NAMES)),
        (12, st.just(b"\2")),
        (11, _numbers(1)),
        (9, _short_strings(NAMES)),
        (8, _short_strings([b"0", b"5", b"315360000000", *WORDS[-4:]])),
    ]:
        if draw(st.booleans()):
            flags, raw = flags | 1 << bit, raw + draw(values)
    body = b"." * draw(st.sampled_from([0, 3, 9000]))
    key, exchange = draw(st.sampled_from(NAMES)), draw(st.sampled_from(["", "", "a", "b"]))
    return (
        frames.publish_frame(key, exchange, mandatory=draw(st.booleans()))
        + frames.header_frame(len(body), flags.to_bytes(2) + raw)
        + frames.body_frames(body)
    )


_Basic, _Queue = commands.Basic, commands.Queue
_EVERYDAY = [_Queue.Declare, _Queue.Bind, commands.Exchange.Declare, _Basic.Consume, _Basic.Get]
_EVERYDAY += [_Basic.Nack, _Basic.Ack, commands.Tx.Select, commands.Tx.Commit]
_sent = st.one_of(
    _publications(),
    st.one_of(map(_method_frames, _EVERYDAY)),
    st.one_of(map(_method_frames, commands.INDEX_MAPPING.values())),
)
_steps = st.one_of(
    _sent.map(lambda data: ("send", data)),
    _publications().map(lambda data: ("send", data)),
    st.one_of(map(_method_frames, _EVERYDAY)).map(lambda data: ("send", data)),
    mutated(_sent).map(lambda data: ("send and hang up", data)),
    st.sampled_from([("wait", 10), ("jump", DAY), ("jump", -DAY), ("alarm", 1), ("alarm", 0)]),
)


class Talker:
    """It opens again whatever the broker closes. It does not decode what it is delivered."""

    def __init__(self, rig):
        self.rig = rig
        self.connect()
        self.peer.queue("a", {"x-dead-letter-exchange": "a", "x-max-priority": 2}, holding="12")
        self.peer.exchange("a", "x-delayed-message", {"x-delayed-type": "topic"})
        self.peer.bind("a", "a", "#")

    def connect(self):
        self.peer = self.rig.connect()
        self.peer.ignored_frames = (frames.HEADER, frames.BODY)

    def reconnect(self):
        self.peer.drop()
        self.connect()

    def take_step(self, action, value):
        if action.startswith("send"):
            self.peer.put(value)
        elif action == "wait":
            self.rig.advance(value)
        elif action == "jump":
            self.rig.set_clock(value)
        else:
            self.rig.set_alarms(disk=bool(value))
        if self.peer.take(Connection.Close, Channel.CloseOk) or action.endswith("hang up"):
            self.reconnect()
        elif self.peer.take(Channel.Close):
            self.peer.put(*map(frames.method_frame, (Channel.CloseOk(), Channel.Open())))


@pytest.mark.parametrize("cache", [ROOMY, CRAMPED], ids=["in memory", "paged out"])
@settings(
    max_examples=int(os.environ.get("CONVERSATIONS", 40)),
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(steps=st.lists(_steps, min_size=15, max_size=40))
def test_no_conversation_causes_an_internal_error_or_harms_a_bystander(caplog, cache, steps):
    caplog.clear()
    rig = Rig(cache)
    bystander, talker = rig.connect(), Talker(rig)
    bystander.queue("bystander", holding=["before"])

    for step in steps:
        talker.take_step(*step)
    talker.peer.drop()
    rig.set_alarms()

    assert [peer for peer in rig.peers if not peer.connection.has_let_go()] == [bystander]
    bystander.publish("bystander", "after")
    assert rig.restart().drain("bystander") == ["before", "after"]
    assert [record.exc_info for record in caplog.records if record.levelno >= logging.ERROR] == []
