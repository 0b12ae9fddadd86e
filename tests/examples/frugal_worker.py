"""A Celery application set up to reserve no more tasks than it can run."""

import os
import time
from pathlib import Path

from celery import Celery
from kombu import Queue

QUEUES = ["first", "second", "third"]


def create_app(url, queue_type):
    app = Celery("frugal", broker=url, set_as_current=False)
    app.conf.update(
        broker_transport_options={"confirm_publish": True},
        task_acks_late=True,
        task_default_queue=QUEUES[0],
        # These use a direct exchange, so it is the worker that holds tasks until their ETA.
        task_queues=[
            Queue(name, routing_key=name, queue_arguments={"x-queue-type": queue_type})
            for name in QUEUES
        ],
        worker_prefetch_multiplier=1,
    )
    return app


app = create_app(os.environ.get("AMQP_URL"), os.environ.get("QUEUE_TYPE"))


@app.task(name="wait_for_file")
def wait_for_file(path):
    print("task is running")
    while not Path(path).exists():
        time.sleep(0.02)
