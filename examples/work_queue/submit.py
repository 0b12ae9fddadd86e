"""Submit one job per argument. An argument is the number of seconds its job takes."""

import json
import os
import sys

import pika

URL = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost:5672/")
PERSISTENT_JSON = pika.BasicProperties(
    content_type="application/json", delivery_mode=pika.DeliveryMode.Persistent
)

durations = [float(argument) for argument in sys.argv[1:]] or [5, 1, 1, 1]

with pika.BlockingConnection(pika.URLParameters(URL)) as connection:
    channel = connection.channel()
    channel.queue_declare("jobs", durable=True)
    # From here on, basic_publish returns only once the broker has taken the job.
    channel.confirm_delivery()

    for number, seconds in enumerate(durations, start=1):
        job = json.dumps({"number": number, "seconds": seconds})
        channel.basic_publish("", routing_key="jobs", body=job, properties=PERSISTENT_JSON)
        print(f"submitted job {number}")
