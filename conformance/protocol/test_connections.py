import time

import pytest
from pika.spec import Basic, Channel, Connection, Queue

from conformance.support import frames
from conformance.support.rules import extension, spec

pytestmark = spec("connection.close")

HEARTBEAT = frames.Frame(frames.HEARTBEAT, 0, b"")


@pytest.mark.parametrize("code", [200, 0])
def test_close_is_answered(wire, code):
    wire.send(Connection.Close(code, "", 0, 0), channel=0)

    wire.expect(Connection.CloseOk, channel=0)


def test_a_second_close_is_answered_too(wire):
    for _ in range(2):
        wire.send(Connection.Close(200, "", 0, 0), channel=0)
        wire.expect(Connection.CloseOk, channel=0)


def test_publishes_just_before_a_close_are_kept(wire, client):
    queue = client.queue()
    for number in range(100):
        wire.publish(queue, b"%d" % number)

    wire.call(Connection.Close(200, "", 0, 0), channel=0)

    client.await_count(queue, 100)


def test_the_socket_closes_once_the_client_has_answered_an_error(wire):
    wire.send(Basic.Qos(), channel=9)
    wire.expect(Connection.Close, channel=0)

    wire.send(Connection.CloseOk(), channel=0)

    assert wire.read_rest() == b""


@spec("4.8")
def test_a_connection_error_leaves_other_connections_alone(dial, wire):
    offender = dial().open()
    offender.send(Basic.Qos(), channel=9)
    offender.expect(Connection.Close, channel=0)

    wire.expect_silence()


@spec("connection.open")
def test_a_connection_opens_only_once(wire):
    wire.send(Connection.Open("/"), channel=0)

    wire.expect_connection_error(504, None, "unexpected method")


@spec("4.2.3")
def test_channel_zero_takes_no_channel_methods(wire):
    wire.send(Queue.Declare(queue="any", passive=True), channel=0)

    wire.expect_connection_error(504, None, "unexpected method")


@spec("4.2.3")
def test_other_channels_take_no_connection_methods(wire):
    wire.send(Connection.Open("/"), channel=1)

    wire.expect_connection_error(503, Connection.Open)


@spec("4.2.4")
def test_reserved_fields_may_hold_anything(dial, target, name):
    wire = dial()
    wire.log_in()
    wire.tune()
    wire.call(Connection.Open(target.parameters.virtual_host, "any", insist=True), channel=0)
    wire.call(Channel.Open(out_of_band="0"))
    queue = name()

    assert wire.call(Queue.Declare(ticket=7, queue=queue)).queue == queue


@extension("connection.update-secret")
def test_update_secret_is_answered(wire, target):
    wire.call(Connection.UpdateSecret(target.password, "renewal"), channel=0)

    wire.expect_silence()


@spec("4.2.7")
def test_a_silent_client_is_sent_heartbeats_and_then_dropped(dial):
    opened = time.monotonic()
    wire = dial().open(heartbeat=1)

    assert wire.read_frame() == HEARTBEAT
    wire.expect_hang_up()
    assert time.monotonic() - opened > 1


@spec("4.2.7")
def test_heartbeats_keep_an_idle_connection_open(dial):
    wire = dial().open(heartbeat=1)

    longer_than_silence_is_borne = time.monotonic() + 3.5
    while time.monotonic() < longer_than_silence_is_borne:
        assert wire.read_frame() == HEARTBEAT
        wire.write(frames.frame(frames.HEARTBEAT, b"", channel=0))

    wire.expect_silence()
