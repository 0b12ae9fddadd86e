"""Print announcements until Ctrl-C. Every subscriber gets its own copy."""

import os
from contextlib import suppress

import pika

URL = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost:5672/")

with pika.BlockingConnection(pika.URLParameters(URL)) as connection, suppress(KeyboardInterrupt):
    channel = connection.channel()
    channel.exchange_declare("announcements", exchange_type="fanout")

    # The broker names the queue, and deletes it when this connection closes.
    queue = channel.queue_declare("", exclusive=True).method.queue
    channel.queue_bind(queue, "announcements")
    print(f"listening on {queue}")

    for _delivery, _properties, body in channel.consume(queue, auto_ack=True):
        print(f"received {body.decode()}")
