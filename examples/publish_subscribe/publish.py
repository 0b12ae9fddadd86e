"""Announce each argument to every subscriber that is running now."""

import os
import sys

import pika

URL = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost:5672/")

with pika.BlockingConnection(pika.URLParameters(URL)) as connection:
    channel = connection.channel()
    channel.exchange_declare("announcements", exchange_type="fanout")

    for text in sys.argv[1:] or ["Doors open at nine"]:
        channel.basic_publish("announcements", routing_key="", body=text.encode())
        print(f"sent {text}")
