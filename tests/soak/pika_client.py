"""python -m tests.soak.pika_client URL ROLE FLOW: works until it is killed, and reconnects."""

import itertools
import sys
import time
import uuid
import warnings

import pika
from pika.exceptions import AMQPConnectionError, ConnectionClosedByBroker

from tests.soak.flows import (
    BATCH,
    FLOWS,
    PAUSE_SECONDS,
    PREFETCH,
    body_of,
    label,
    report,
    take,
)


def declared(connection, flow):
    channel = connection.channel()
    for name, arguments in reversed(flow.queues.items()):
        channel.queue_declare(name, durable=True, arguments=arguments)
    return channel


def publish(connection, flow):
    channel, session = declared(connection, flow), uuid.uuid4().hex[:8]

    def send(run, number, priority):
        properties = pika.BasicProperties(delivery_mode=2, priority=priority)
        channel.basic_publish("", flow.entrance, body_of(run, number), properties)

    if flow.transactional:
        channel.tx_select()
    else:
        channel.confirm_delivery()
    for first in itertools.count(0, BATCH):
        labels = [label(flow, session, index) for index in range(first, first + BATCH)]
        for each in labels:
            send(*each)
            if not flow.transactional:
                report("confirmed", *each[:2])
        if flow.transactional:
            channel.tx_commit()
            for each in labels:
                report("confirmed", *each[:2])
            send(*labels[0])  # if it outlived the rollback, it would come twice
            channel.tx_rollback()
        connection.sleep(PAUSE_SECONDS)


def consume(connection, flow):
    channel = declared(connection, flow)
    channel.basic_qos(prefetch_count=PREFETCH)
    if flow.transactional:
        channel.tx_select()
    for count, (method, _, body) in enumerate(channel.consume(flow.exit)):
        settle = channel.basic_ack if take(flow, body, method.redelivered) else channel.basic_nack
        settle(method.delivery_tag)
        if flow.transactional and count % BATCH == 0:
            channel.tx_commit()


def churn(connection, flow):
    """Makes things that must vanish again: some by deletion, and some with the connection."""
    channel, name = connection.channel(), f"churn-{uuid.uuid4().hex}"
    channel.exchange_declare("churn", "topic", durable=True)
    channel.queue_declare(name, durable=True, arguments={"x-expires": 60_000})
    own = channel.queue_declare("", exclusive=True).method.queue
    for queue in (name, own):
        channel.queue_bind(queue, "churn", f"{name}.#")
    for _ in range(BATCH):
        channel.basic_publish("churn", name, bytes(2000), pika.BasicProperties(delivery_mode=2))
    channel.basic_get(name)
    channel.basic_consume(own, lambda *_: None)
    channel.queue_delete(name)
    connection.close()
    report("churned")


def main(url, role, flow=None):
    warnings.filterwarnings("ignore", "BlockingConnection is deprecated")
    work = {"publish": publish, "consume": consume, "churn": churn}[role]
    while True:
        try:
            work(pika.BlockingConnection(pika.URLParameters(url)), FLOWS.get(flow))
        except ConnectionClosedByBroker as error:
            report("fault", role, flow, repr(error))
        except AMQPConnectionError, OSError:
            pass  # the broker was killed
        time.sleep(2 * PAUSE_SECONDS)


if __name__ == "__main__":
    main(*sys.argv[1:])
