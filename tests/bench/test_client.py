import asyncio
import socket
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pamqp.commands import Basic, Confirm, Queue

from leveret.client.confirms import Confirms
from leveret.client.connection import connect
from leveret.client.errors import ChannelClosed, ClientError
from leveret.client.mailbox import Mailbox
from leveret.client.outbox import NO_PROPERTIES
from leveret.client.url import BrokerUrl, parse_url
from leveret.wire.messages import make_address
from tests.support.relay import relay


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("amqp://host", BrokerUrl("host", 5672)),
        (" amqp://host/\r\n", BrokerUrl("host", 5672)),
        ("amqp://host//", BrokerUrl("host", 5672, vhost="/")),
        ("amqp://a%40b:p%2Fw@[::1]:7/%2F", BrokerUrl("::1", 7, "a@b", "p/w", "/")),
        ("amqp://u:@host/shop?heartbeat=5", BrokerUrl("host", 5672, "u", "", "shop", heartbeat=5)),
    ],
)
def test_urls(text, expected):
    assert parse_url(text) == expected


def test_amqps_has_its_own_port_and_checks_the_name():
    url = parse_url("amqps://host")
    assert (url.port, url.tls.check_hostname) == (5671, True)


@pytest.mark.parametrize(
    "text",
    [
        "http://u:secret@host",
        "u:secret@host",
        "amqp://u:secret",
        "amqp://u:secret/more@host",
        "amqp://u:12/secret@host",
        "amqp://u:12#secret@host",
        "amqp://u:secret@host:99999",
        "amqp://host?password=secret",
        "amqp://u:secret@host?heartbeat=-1",
        "amqps://u:secret@host?cacertfile=/no/such/file",
    ],
)
def test_a_bad_url_is_refused_without_showing_the_password(text):
    with pytest.raises(ClientError) as refusal:
        parse_url(text)
    assert "secret" not in str(refusal.value)


@given(st.lists(st.tuples(st.integers(1, 12), st.booleans(), st.booleans())))
def test_each_publish_keeps_its_first_answer_whatever_the_order(answers):
    confirms, model = Confirms(), {}
    confirms.published = 12
    for tag, multiple, accepted in answers:
        confirms.answer(tag, multiple, accepted)
        for covered in range(1 if multiple else tag, tag + 1):
            model.setdefault(covered, accepted)
        assert confirms.waiting() == 12 - len(model)
        assert confirms.refused == {tag for tag, accepted in model.items() if not accepted}


async def test_bodies_of_any_size_and_raw_properties_make_the_round_trip(broker):
    bodies = [b"", b"x", bytes(131_064), bytes(131_065), bytes(range(256)) * 4000]
    properties = b"\x20\x00\x00\x00\x00\x07\x01fs\x00\x07\x00V"
    async with connect(parse_url(broker.url), "test") as connection:
        mailbox = Mailbox(connection)
        await connection.call(Queue.Declare, queue="größe ✓", exclusive=True)
        await connection.call(Basic.Consume, queue="größe ✓", no_ack=True)
        address = make_address(b"", "größe ✓".encode())
        for body in bodies:
            connection.outbox.publish(address, properties, body, False)
        connection.outbox.flush()
        received = []
        while len(received) < len(bodies):
            received += await mailbox.take(30)
    assert [each[1:] for each in received] == [(address, properties, body) for body in bodies]


async def test_a_mandatory_message_with_no_queue_is_returned_before_its_confirm(broker):
    async with connect(parse_url(broker.url), "test") as connection:
        mailbox = Mailbox(connection)
        await connection.call(Confirm.Select)
        connection.outbox.publish(make_address(b"", b"nowhere"), NO_PROPERTIES, b"x", True)
        connection.outbox.flush()
        mailbox.confirms.published += 1
        await mailbox.all_answered()
    assert mailbox.returned == 1


async def test_a_refusal_has_the_brokers_reason_and_spares_the_connection(broker):
    async with connect(parse_url(broker.url), "test") as connection:
        with pytest.raises(ChannelClosed, match="no queue 'absent'") as refusal:
            await connection.call(Queue.Declare, queue="absent", passive=True)
        await connection.reopen_channel()
        assert (await connection.call(Queue.Declare, exclusive=True)).queue
    assert refusal.value.code == 404


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"password": "secret"}, "ACCESS_REFUSED"), ({"vhost": "absent"}, "vhost absent not found")],
)
async def test_a_refused_login_says_why(broker, change, cause):
    with pytest.raises(ClientError, match=cause) as refusal:
        async with connect(replace(parse_url(broker.url), **change), "test"):
            pass
    assert "secret" not in str(refusal.value)


async def test_a_closed_port_is_named():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = BrokerUrl(*reserved.getsockname())
        with pytest.raises(ClientError, match=f"cannot connect to {url}: Connection refused"):
            async with connect(url, "test"):
                pass


async def test_a_web_server_is_recognised_as_the_wrong_port():
    def answer(_, writer):
        writer.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        with pytest.raises(ClientError, match="does not speak AMQP"):
            async with connect(BrokerUrl(*server.sockets[0].getsockname()), "test"):
                pass
        server.close()


async def test_a_broker_that_falls_silent_is_noticed(broker):
    with relay(broker.port, lambda frame: b"" if frame[0] == 8 else frame) as url:
        async with connect(parse_url(f"{url}?heartbeat=1"), "test") as connection:
            # The broker would have hung up first, had our own heartbeats not kept coming.
            with pytest.raises(ClientError, match="missed two heartbeats"):
                await Mailbox(connection).take(60)
