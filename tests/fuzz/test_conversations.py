"""Whole conversations of any methods with extreme arguments, some of them damaged on the way."""

import logging
import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pamqp import commands

from conformance.support import frames
from leveret.wire import tables
from tests.fuzz.extremes import (
    ARGUMENT_NAMES,
    FIELDS,
    HEADER_NAMES,
    NAMES,
    NUMBERS,
    NUMERALS,
    TYPES,
)
from tests.fuzz.mutations import mutated
from tests.fuzz.talker import Talker
from tests.support.rig import CRAMPED, ROOMY, Rig

DAY = 86_400_000


def _tables_of(names):
    chosen = st.dictionaries(st.sampled_from(names), st.sampled_from(FIELDS), max_size=2)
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
        (8, _short_strings([b"0", b"5", b"315360000000", *NUMERALS])),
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
