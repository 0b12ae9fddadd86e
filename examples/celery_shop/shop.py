"""A Celery application that routes its tasks through direct, topic and fanout exchanges.

QUEUE_TYPE chooses classic queues (the default) or quorum queues. Give the worker and the client
the same value.
"""

import os

from celery import Celery
from kombu import Exchange, Queue

URL = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost:5672/")
QUEUE_TYPE = os.environ.get("QUEUE_TYPE", "classic")

# A queue cannot change its type, so each type gets names of its own.
payments = Exchange(f"{QUEUE_TYPE}.payments", type="direct")
parcels = Exchange(f"{QUEUE_TYPE}.parcels", type="topic")
prices = Exchange(f"{QUEUE_TYPE}.prices", type="fanout")


def queue(name, exchange, binding_key):
    arguments = {"x-queue-type": QUEUE_TYPE}
    return Queue(f"{QUEUE_TYPE}.{name}", exchange, binding_key, queue_arguments=arguments)


def route(exchange, routing_key):
    return {"exchange": exchange.name, "exchange_type": exchange.type, "routing_key": routing_key}


app = Celery("shop", broker=URL, backend="rpc://")
app.conf.update(
    broker_transport_options={"confirm_publish": True},
    task_default_queue=f"{QUEUE_TYPE}.billing",
    task_queues=[
        queue("billing", payments, "charge"),
        queue("shipping", parcels, "parcel.#"),
        queue("website", prices, "price"),
        queue("tills", prices, "price"),
    ],
    task_routes={
        "shop.charge": route(payments, "charge"),
        # On quorum queues Celery has the broker hold countdowns and retries, in a chain of
        # expiring queues. That needs a topic or fanout exchange.
        "shop.ship": route(parcels, "parcel.ship"),
        "shop.book_courier": route(parcels, "parcel.courier.book"),
        "shop.change_price": route(prices, "price"),
    },
)


@app.task
def charge(quantity, unit_price):
    return quantity * unit_price


@app.task
def ship(item):
    return f"{item} shipped"


@app.task(bind=True, max_retries=2)
def book_courier(self):
    """Stand in for a service that answers only the third call."""
    attempt = self.request.retries + 1
    if attempt < 3:
        raise self.retry(countdown=1)
    return f"booked on attempt {attempt}"


@app.task(ignore_result=True)
def change_price(item, price):
    """Run once for each queue bound to the fanout exchange."""
    print(f"{item} now costs {price}")
