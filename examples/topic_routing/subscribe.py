"""Print the readings whose key matches any argument, until Ctrl-C.

In a pattern, * stands for exactly one word and # for zero or more.
"""

import os
import sys
from contextlib import suppress

import pika

URL = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost:5672/")

patterns = sys.argv[1:] or ["#"]

with pika.BlockingConnection(pika.URLParameters(URL)) as connection, suppress(KeyboardInterrupt):
    channel = connection.channel()
    channel.exchange_declare("readings", exchange_type="topic")

    queue = channel.queue_declare("", exclusive=True).method.queue
    for pattern in patterns:
        channel.queue_bind(queue, "readings", routing_key=pattern)
    print("listening for", *patterns)

    for delivery, _properties, body in channel.consume(queue, auto_ack=True):
        print(f"received {delivery.routing_key}={body.decode()}")
