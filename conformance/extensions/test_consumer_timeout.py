from pika.spec import Basic

from conformance.support.rules import differs, extension, on_all_queues

pytestmark = extension("delivery acknowledgement time-out")


@on_all_queues
@differs("RabbitMQ looks for overdue deliveries only once a minute")
def test_an_overdue_delivery_closes_its_channel_and_is_requeued(wire, client):
    queue = client.queue({"x-consumer-timeout": 100}, holding=["forgotten"])
    wire.consume(queue)
    wire.expect_content()

    wire.expect_channel_error(406, None, "timed out", "100")

    message = client.get(queue, auto_ack=True)
    assert (message.body, message.redelivered) == ("forgotten", True)


def test_a_consumer_that_has_acked_may_idle_beyond_the_time_out(wire, client):
    queue = client.queue({"x-consumer-timeout": 1000}, holding=["done"])
    wire.consume(queue)
    wire.send(Basic.Ack(wire.expect_content().method.delivery_tag))

    client.let_pass(1200)

    client.publish(queue, "next")
    assert wire.expect_content().body == b"next"
