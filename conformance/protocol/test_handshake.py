import time
from contextlib import closing

import pytest
from pika.spec import Channel, Connection

from conformance.support import frames
from conformance.support.fields import table
from conformance.support.rules import differs, extension, spec
from conformance.support.wire import Wire

pytestmark = spec("2.2.4")


@spec("connection.start")
def test_start_offers_the_version_mechanisms_and_a_locale(dial):
    start = dial().start()

    assert (start.version_major, start.version_minor) == (0, 9)
    assert {b"PLAIN", b"AMQPLAIN"} <= set(start.mechanisms.split())
    assert b"en_US" in start.locales.split()


@extension("capabilities")
@pytest.mark.parametrize(
    "capability",
    [
        "authentication_failure_close",
        "basic.nack",
        "connection.blocked",
        "consumer_cancel_notify",
        "consumer_priorities",
        "direct_reply_to",
        "exchange_exchange_bindings",
        "per_consumer_qos",
        "publisher_confirms",
    ],
)
def test_start_advertises(dial, capability):
    assert dial().start().server_properties["capabilities"][capability] is True


@spec("connection.start")
@differs("Leveret has its own name, and gives the RabbitMQ version whose features it has")
def test_start_identifies_the_broker(dial):
    identity = dial().start().server_properties

    assert identity["product"] == "Leveret"
    assert identity["product_version"]
    assert identity["version"] == identity["rabbitmq_version"] == "4.2.0"


@extension("the header of AMQP 0-9")
def test_a_client_that_asks_for_0_9_is_served(dial):
    wire = dial()
    wire.write(b"AMQP\x01\x01\x00\x09")

    start = wire.expect(Connection.Start, channel=0)
    assert (start.version_major, start.version_minor) == (0, 9)


@spec("4.2.2")
def test_another_protocol_version_is_told_the_supported_one(dial):
    wire = dial()
    wire.write(b"AMQP\x00\x00\x09\x02")

    assert wire.read_rest() == frames.PROTOCOL_HEADER


@spec("4.2.2")
def test_another_protocol_is_sent_an_amqp_header(dial):
    wire = dial()
    wire.write(b"GET / HT")

    answer = wire.read_rest()
    assert (answer[:4], len(answer)) == (b"AMQP", 8)


@spec("4.2.2")
def test_a_client_that_sends_nothing_is_dropped_after_ten_seconds(target):
    connected = time.monotonic()
    with closing(Wire(target)) as wire:
        wire.expect_hang_up()

    assert time.monotonic() - connected > 9


@spec("connection.start-ok")
def test_amqplain_is_a_table_without_its_length(dial, target):
    wire = dial()
    wire.log_in("AMQPLAIN", table({"LOGIN": target.user, "PASSWORD": target.password})[4:])

    wire.expect(Connection.Tune, channel=0)


@extension("authentication failure notification")
def test_a_wrong_password_is_refused(dial, target):
    wire = dial()
    wire.log_in(response=f"\0{target.user}\0not the password")

    wire.expect_connection_error(403, None, "Login was refused", "PLAIN")


@extension("authentication failure notification")
def test_an_unknown_user_is_refused_like_a_wrong_password(dial):
    wire = dial()
    wire.log_in("AMQPLAIN", table({"LOGIN": "no such user", "PASSWORD": "secret"})[4:])

    wire.expect_connection_error(403, None, "Login was refused", "AMQPLAIN")


@spec("connection.start-ok")
def test_a_wrong_password_drops_a_client_that_did_not_ask_to_be_told(dial, target):
    wire = dial()
    wire.log_in(response=f"\0{target.user}\0not the password", capabilities={})

    wire.expect_hang_up()


@spec("connection.start-ok")
def test_an_unknown_mechanism_drops_the_client(dial):
    wire = dial()
    wire.log_in("TELEPATHY")

    wire.expect_hang_up()


@spec("connection.tune")
def test_tune_offers_the_usual_limits(dial):
    wire = dial()
    wire.log_in()

    tune = wire.expect(Connection.Tune, channel=0)
    assert (tune.channel_max, tune.frame_max, tune.heartbeat) == (2047, 131_072, 60)


@spec("connection.tune-ok")
@pytest.mark.parametrize(
    ("limit", "value"),
    [
        ("channel_max", 0),
        ("channel_max", 2048),
        ("frame_max", 0),
        ("frame_max", 131_073),
        ("frame_max", 4095),
    ],
)
def test_limits_outside_the_offer_drop_the_client(dial, limit, value):
    wire = dial()
    wire.log_in()
    wire.tune(**{limit: value})

    wire.expect_hang_up()


@spec("connection.open")
def test_an_unknown_vhost_is_refused(dial):
    wire = dial()
    wire.log_in()
    wire.tune()
    wire.send(Connection.Open("nope"), channel=0)

    wire.expect_connection_error(530, Connection.Open, "vhost", "nope", "not found")


def test_a_channel_cannot_be_opened_before_logging_in(dial):
    wire = dial()
    wire.start()
    wire.send(Channel.Open())

    wire.expect_hang_up()
