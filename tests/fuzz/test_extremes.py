"""Every argument and header that the broker acts on, with every extreme value, put to use."""

import logging

import pytest
from pika.spec import Basic, Exchange, Queue

from conformance.support import frames
from leveret.queues.arguments import ARGUMENTS
from leveret.wire import tables
from tests.fuzz.extremes import CONSUMER_ARGUMENTS, FIELDS, HEADER_NAMES, ROUTING_ARGUMENTS
from tests.fuzz.talker import Talker
from tests.support.peer import publication
from tests.support.rig import Rig

A = tables.text_field(b"a")
RETRYING = {"x-dead-letter-exchange": A, "x-delayed-retry-min": tables.integer_field(1)}
STREAM = {"x-queue-type": tables.text_field(b"stream")}


def frame(method, arguments=None):
    encoded = None if arguments is None else tables.table_field(arguments)[1:]
    return frames.method_frame(method, arguments=encoded)


def using_a_queue(arguments, consumer_arguments):
    yield frame(Queue.Declare(queue="b", durable=True), arguments)
    yield publication("b", "body", priority=255) * 2 + frame(Basic.Qos(prefetch_count=1))
    yield frame(Basic.Consume(queue="b"), consumer_arguments)
    yield frame(Basic.Nack(0, multiple=True))


def using_an_exchange(kind, arguments, headers):
    raw = b"\x30\0" + tables.table_field(headers)[1:] + b"\2"
    yield frame(Exchange.Declare(exchange="b", type=kind, durable=True), arguments)
    yield frame(Queue.Bind(queue="a", exchange="b", routing_key="1"), arguments | headers)
    for exchange in ("a", "b"):
        yield frames.publish_frame("1", exchange) + frames.header_frame(0, raw)
    yield frame(Basic.Get(queue="a")) + frame(Basic.Nack(0, multiple=True, requeue=False))
    yield frame(Queue.Purge(queue="a"))


def uses_of(name, field):
    table = {name: field}
    if name in ARGUMENTS:
        yield from using_a_queue((STREAM if name == "x-max-age" else RETRYING) | table, {})
    if name in CONSUMER_ARGUMENTS:
        yield from using_a_queue(STREAM if "stream" in name else {}, table)
    if name in ROUTING_ARGUMENTS:
        kinds = {"x-match": "headers", "x-delayed-type": "x-delayed-message"}
        yield from using_an_exchange(kinds.get(name, "x-consistent-hash"), table, {"a": A})
    if name in HEADER_NAMES:
        yield from using_an_exchange("headers", {}, table)


@pytest.mark.parametrize(
    "name", sorted({*ARGUMENTS, *CONSUMER_ARGUMENTS, *ROUTING_ARGUMENTS, *HEADER_NAMES})
)
def test_it_is_acted_on_or_refused_without_an_internal_error(caplog, name):
    rig = Rig()
    talker = Talker(rig)

    for field in FIELDS:
        for data in uses_of(name, field):
            if not talker.take_step("send", data):
                break
            rig.advance(2)
        talker.take_step("send", frame(Queue.Delete(queue="b")) + frame(Exchange.Delete(0, "b")))

    rig.restart()
    assert [record.exc_info for record in caplog.records if record.levelno >= logging.ERROR] == []
