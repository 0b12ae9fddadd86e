"""Run with `pytest`. The fixture comes with Leveret, so there is no broker to start."""

from reminders import remind_later

HOUR = 3600


def test_a_reminder_is_sent_after_its_wait(amqp_broker):
    remind_later(amqp_broker.url, "Water the plants", hours=24)

    amqp_broker.advance(23 * HOUR)
    assert amqp_broker.messages("reminders") == []

    amqp_broker.advance(HOUR)
    assert [each.body for each in amqp_broker.messages("reminders")] == [b"Water the plants"]


def test_a_reminder_survives_a_restart(amqp_broker):
    remind_later(amqp_broker.url, "Water the plants", hours=1)

    amqp_broker.restart()
    amqp_broker.advance(HOUR)

    assert len(amqp_broker.messages("reminders")) == 1
