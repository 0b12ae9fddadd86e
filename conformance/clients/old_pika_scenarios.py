"""Uses pika 0.13: `python old_pika_scenarios.py SCENARIO URL NAME` prints what it saw as JSON."""

import collections.abc
import json
import sys

import pika

# pika 0.13 uses this alias, which Python 3.10 removed.
collections.Callable = collections.abc.Callable


def work_queue(channel, name):
    channel.queue_declare(queue=name, durable=True)
    for body in "first", "second":
        channel.basic_publish("", name, body, pika.BasicProperties(delivery_mode=2))
    done = []

    def work(_channel, method, _properties, body):
        done.append(body.decode())
        channel.basic_ack(method.delivery_tag)
        if len(done) == 2:
            channel.stop_consuming()

    channel.basic_qos(prefetch_count=1)
    channel.basic_consume(work, queue=name)
    channel.start_consuming()
    return done


def topics(channel, name):
    channel.exchange_declare(exchange=name, exchange_type="topic")
    queue = channel.queue_declare(exclusive=True).method.queue
    channel.queue_bind(queue=queue, exchange=name, routing_key="kern.#")
    for key in "cron.info", "kern":
        channel.basic_publish(name, key, "")
    method, _, _ = next(channel.consume(queue, no_ack=True))
    return method.routing_key


def confirms(channel, name):
    channel.confirm_delivery()
    channel.queue_declare(queue=name)
    return [channel.basic_publish("", key, "", mandatory=True) for key in (name, f"{name}.nowhere")]


if __name__ == "__main__":
    if not pika.__version__.startswith("0.13."):
        sys.exit(f"OLD_PIKA_PATH does not hold pika 0.13: imported {pika.__file__}")
    scenario, url, name = sys.argv[1:]
    connection = pika.BlockingConnection(pika.URLParameters(url))
    scenarios = {each.__name__: each for each in (work_queue, topics, confirms)}
    print(json.dumps(scenarios[scenario](connection.channel(), name)))
    connection.close()
