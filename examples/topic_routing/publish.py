"""Publish sensor readings, each given as KEY=VALUE: kitchen.temperature=21"""

import os
import sys

import pika

URL = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost:5672/")

with pika.BlockingConnection(pika.URLParameters(URL)) as connection:
    channel = connection.channel()
    channel.exchange_declare("readings", exchange_type="topic")

    for reading in sys.argv[1:] or ["kitchen.temperature=21"]:
        key, _, value = reading.partition("=")
        channel.basic_publish("readings", routing_key=key, body=value.encode())
        print(f"sent {key}={value}")
