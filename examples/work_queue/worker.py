"""Work on one job at a time until Ctrl-C. Run several workers to share the jobs."""

import json
import os
from contextlib import suppress

import pika

URL = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost:5672/")

with pika.BlockingConnection(pika.URLParameters(URL)) as connection, suppress(KeyboardInterrupt):
    channel = connection.channel()
    channel.queue_declare("jobs", durable=True)
    # No second job until the first is acknowledged, so jobs go to whichever worker is free.
    channel.basic_qos(prefetch_count=1)

    def work(channel, delivery, _properties, body):
        job = json.loads(body)
        print(f"{'restarted' if delivery.redelivered else 'started'} job {job['number']}")
        connection.sleep(job["seconds"])  # Unlike time.sleep, this keeps heartbeats going.
        # If the worker dies before this line, the broker gives the job to another.
        channel.basic_ack(delivery.delivery_tag)
        print(f"finished job {job['number']}")

    channel.basic_consume("jobs", work)
    print("waiting for jobs")
    channel.start_consuming()
