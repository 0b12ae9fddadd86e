"""The per-message codec agrees with pamqp, and bad bytes only ever raise an AMQP error."""

import contextlib
import datetime
import decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from librt.strings import BytesWriter
from pamqp import body, commands, decode, encode, frame, header

from leveret.wire import frames, messages, properties, tables
from leveret.wire.errors import AmqpError, FrameError
from leveret.wire.methods import decode_method, encode_method, encode_reply
from leveret.wire.properties import Properties

Basic = commands.Basic

channels = st.integers(0, 0xFFFF)
tags = st.integers(0, 2**63 - 1)
names = st.text("abcXYZ019-_.:@#,/+ ", max_size=127)
keys = st.text(max_size=60)
words = st.text(min_size=1, max_size=20)
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats(width=32, allow_nan=False)
    | st.text(max_size=20)
    | st.binary(max_size=8).map(bytearray),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=6,
)
field_tables = st.dictionaries(words | st.sampled_from(["CC", "BCC", "C"]), values, max_size=4)
TEXTS = {
    "content_type": properties.CONTENT_TYPE,
    "content_encoding": properties.CONTENT_ENCODING,
    "correlation_id": properties.CORRELATION_ID,
    "reply_to": properties.REPLY_TO,
    "expiration": properties.EXPIRATION,
    "message_id": properties.MESSAGE_ID,
    "message_type": properties.TYPE,
    "user_id": properties.USER_ID,
    "app_id": properties.APP_ID,
}
any_properties = st.fixed_dictionaries(
    {},
    optional=dict.fromkeys(TEXTS, words)
    | {
        "headers": field_tables,
        "delivery_mode": st.sampled_from([1, 2]),
        "priority": st.integers(0, 255),
        "timestamp": st.just(datetime.datetime(2027, 1, 1, tzinfo=datetime.UTC)),
    },
).map(lambda chosen: Basic.Properties(**chosen))


def written(write, *arguments):
    out = BytesWriter()
    write(out, *arguments)
    return out.getvalue()


def in_place(value):
    """A frame amid other bytes, and where its payload is."""
    data = b"before" + frame.marshal(value, 1) + b"after"
    return data, len(b"before") + frames.PREFIX_SIZE, len(data) - len(b"after") - 1


def address(exchange, key):
    return messages.make_address(exchange.encode(), key.encode())


def decoded(raw):
    return frame.unmarshal(written(messages.write_content_header, 1, 0, raw))[2].properties


@given(names, keys, st.booleans(), st.booleans())
def test_a_publish_is_read_as_pamqp_wrote_it(exchange, key, mandatory, immediate):
    found, flags = messages.read_publish(
        *in_place(Basic.Publish(0, exchange, key, mandatory, immediate))
    )

    assert messages.exchange_of(found).decode() == exchange
    assert messages.routing_key_of(found).decode() == key
    assert flags == mandatory * messages.MANDATORY + immediate * messages.IMMEDIATE


@given(tags, st.booleans(), st.booleans())
def test_settlements_are_read_as_pamqp_wrote_them(tag, first, second):
    assert messages.read_settlement(*in_place(Basic.Ack(tag, first))) == (tag, first)
    assert messages.read_settlement(*in_place(Basic.Reject(tag, first))) == (tag, first)
    nack = Basic.Nack(tag, first, second)
    assert messages.read_settlement(*in_place(nack)) == (tag, first + 2 * second)


@given(channels, keys, tags, st.booleans(), names, keys, st.integers(0, 2**31 - 1))
def test_methods_are_written_as_pamqp_writes_them(
    channel, consumer, tag, flag, exchange, key, left
):
    where = address(exchange, key)

    for theirs, write, *arguments in [
        (
            Basic.Deliver(consumer, tag, flag, exchange, key),
            *(messages.write_deliver, consumer.encode(), tag, flag, where),
        ),
        (
            Basic.GetOk(tag, flag, exchange, key, left),
            messages.write_get_ok,
            tag,
            flag,
            where,
            left,
        ),
        (Basic.Return(312, "NO_ROUTE", exchange, key), messages.write_return, where),
        (Basic.Ack(tag, flag), messages.write_settlement, messages.ACK, tag, int(flag)),
        (Basic.Nack(tag, flag, False), messages.write_settlement, messages.NACK, tag, int(flag)),
    ]:
        assert written(write, channel, *arguments) == frame.marshal(theirs, channel)


@given(channels, tags, any_properties)
def test_a_content_header_is_read_and_written_as_by_pamqp(channel, size, chosen):
    theirs = header.ContentHeader(0, size, chosen)

    assert messages.read_body_size(*in_place(theirs)) == size
    ours = written(messages.write_content_header, channel, size, chosen.marshal())
    assert ours == frame.marshal(theirs, channel)


@given(any_properties)
def test_properties_are_found_where_pamqp_put_them(chosen):
    ours, headers = Properties(chosen.marshal()), chosen.headers or {}

    assert ours.persistent == (chosen.delivery_mode == 2)
    assert ours.priority == (chosen.priority or 0)
    assert ours.has_extra_keys == ("CC" in headers or "BCC" in headers)
    for name, flag in TEXTS.items():
        assert ours.text(flag).decode() == (getattr(chosen, name) or "")
    assert ours.headers() == {name: encode.encode_table_value(v) for name, v in headers.items()}
    assert all(ours.header(name.encode()) == field for name, field in ours.headers().items())
    assert ours.header(b"a header that no message has") is None


@given(any_properties, st.sampled_from(sorted(TEXTS)), st.none() | words)
def test_editing_properties_changes_only_what_was_named(chosen, name, text):
    encoded = b"" if text is None else messages.short_string(text.encode())

    edited = Properties(chosen.marshal()).replace(TEXTS[name], encoded)
    edited = edited.with_header("added", tables.integer_field(7))

    setattr(chosen, name, text)
    chosen.headers = (chosen.headers or {}) | {"added": 7}
    assert dict(decoded(edited.raw)) == dict(decoded(chosen.marshal()))


@given(st.integers(-(2**63), 2**63 - 1))
def test_an_integer_is_read_at_whatever_width_it_was_sent(number):
    assert tables.as_integer(encode.encode_table_value(number)) == number
    assert decode.embedded_value(tables.integer_field(number))[1] == number


@pytest.mark.parametrize("number", [1.5, -0.25, decimal.Decimal("1.25"), 3])
def test_a_number_is_read_in_every_form(number):
    assert tables.as_number(encode.encode_table_value(number)) == number


@given(names, st.lists(st.booleans(), min_size=5, max_size=5), field_tables)
def test_another_method_is_decoded_with_its_table_left_raw(queue, flags, arguments):
    method = decode_method(encode_method(commands.Queue.Declare(0, queue, *flags, arguments)))

    assert method.queue == queue
    assert flags == [
        getattr(method, name)
        for name in ("passive", "durable", "exclusive", "auto_delete", "nowait")
    ]
    assert method.arguments == {k: encode.encode_table_value(v) for k, v in arguments.items()}


@given(any_properties, st.data())
def test_damaged_properties_are_accepted_whole_or_refused(chosen, data):
    raw = bytearray(chosen.marshal())
    with pytest.raises(FrameError):
        Properties(bytes(raw[: data.draw(st.integers(0, len(raw) - 1))]))

    raw[data.draw(st.integers(0, len(raw) - 1))] = data.draw(st.integers(0, 255))
    with contextlib.suppress(FrameError):
        accepted = Properties(bytes(raw))
        accepted.with_headers(accepted.headers())


@given(st.sampled_from(sorted(commands.INDEX_MAPPING)), st.binary(max_size=30))
def test_arbitrary_arguments_raise_nothing_but_an_amqp_error(index, arguments):
    payload = index.to_bytes(4) + arguments

    with contextlib.suppress(AmqpError):
        assert decode_method(payload).index == index
    for read in messages.read_publish, messages.read_settlement, messages.read_body_size:
        with contextlib.suppress(AmqpError):
            read(payload, 0, len(payload))


@given(st.lists(st.tuples(channels, st.binary(min_size=1, max_size=40)), max_size=6), st.data())
def test_frames_are_the_same_wherever_the_stream_is_cut(sent, data):
    stream = b"".join(frame.marshal(body.ContentBody(payload), number) for number, payload in sent)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(stream)), max_size=12)))
    received = []

    class Sink(frames.FrameSink):
        def on_frame(self, kind, channel, buffer, start, end):
            received.append((channel, buffer[start:end]))
            return data.draw(st.booleans())

    reader = frames.FrameReader(4096)
    for start, end in zip([0, *cuts], [*cuts, len(stream)], strict=True):
        unread = stream[start:end]
        while unread:
            unread = reader.feed(unread, Sink())

    assert received == sent


ARGUMENT_VALUES = {
    "bit": st.booleans(),
    "octet": st.integers(0, 0xFF),
    "short": st.integers(0, 0xFFFF),
    "long": st.integers(0, 0xFFFFFFFF),
    "longlong": tags,
    "shortstr": keys,
    "longstr": keys,
    "table": st.just({}),
}


@pytest.mark.parametrize("kind", commands.INDEX_MAPPING.values(), ids=lambda kind: kind.name)
@settings(max_examples=10)
@given(data=st.data())
def test_every_method_is_decoded_as_pamqp_wrote_it_and_only_if_whole(kind, data):
    sent = object.__new__(type(kind.__name__, (kind,), {"validate": lambda _: None}))
    for name in kind.attributes():
        setattr(sent, name, data.draw(ARGUMENT_VALUES[kind.amqp_type(name)]))
    payload = encode_method(sent)

    assert dict(decode_method(payload)) == {
        name: value.encode() if kind.amqp_type(name) == "longstr" else value for name, value in sent
    }
    for wrong in [payload + b"\0", *(payload[:size] for size in range(len(payload)))]:
        with pytest.raises(FrameError):
            decode_method(wrong)


@given(names, st.integers(0, 0xFFFFFFFF), st.integers(0, 0xFFFFFFFF))
def test_declare_ok_is_encoded_as_pamqp_does(name, ready, consumers):
    theirs = commands.Queue.DeclareOk(name, ready, consumers)

    assert encode_reply(theirs.index, name, ready, consumers) == encode_method(theirs)
