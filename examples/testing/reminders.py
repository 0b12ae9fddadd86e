"""An application that sends each reminder after a wait."""

import pika


def remind_later(url: str, text: str, hours: int) -> None:
    with pika.BlockingConnection(pika.URLParameters(url)) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        channel.queue_declare("reminders", durable=True)
        once_expired = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "reminders"}
        channel.queue_declare("waiting", durable=True, arguments=once_expired)
        properties = pika.BasicProperties(delivery_mode=2, expiration=str(hours * 3_600_000))
        channel.basic_publish("", "waiting", text, properties)
