"""Compares a fresh process before it imports the embedded broker, while it runs, and after."""

import asyncio
import contextlib
import gc
import http.client
import logging
import os
import signal
import socket
import sys
import threading

import pika
import psutil


def global_state():
    root = logging.getLogger()
    return {
        "signals": {number: signal.getsignal(number) for number in signal.valid_signals()},
        "wakeup": signal.set_wakeup_fd(-1),
        "logging": (root.level, root.handlers[:], logging.getLogger("leveret").level),
        "collector": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "loop policy": asyncio.events._event_loop_policy,
        "switch interval": sys.getswitchinterval(),
        "environment": dict(os.environ),
        "folder": os.getcwd(),
    }


def held():
    process = psutil.Process()
    return threading.enumerate(), process.num_fds()


gc.disable()  # what only the collector would close counts as left behind
state, resources = global_state(), held()

from leveret.testing import EmbeddedBroker  # noqa: E402

with EmbeddedBroker(definitions={"queues": [{"name": "jobs", "durable": True}]}) as broker:
    broker.restart()
    # These clients are all still connected when it stops.
    silent = socket.create_connection(("127.0.0.1", broker.port))
    web = http.client.HTTPConnection(broker.http_url.removeprefix("http://"))
    web.request("GET", "/metrics")
    assert web.getresponse().read()
    client = pika.BlockingConnection(pika.URLParameters(broker.url))
    client.channel().basic_publish("", "jobs", b"hello", pika.BasicProperties(delivery_mode=2))
    broker.advance(60)
    assert global_state() == state, (global_state(), state)

silent.close()
web.close()
with contextlib.suppress(pika.exceptions.ConnectionClosedByBroker):
    client.sleep(30)


def keep_dialling(port, callers):
    with contextlib.suppress(ConnectionError):
        while len(callers) < 50:
            callers.append(socket.create_connection(("127.0.0.1", port)))


for _ in range(10):
    callers = []
    with EmbeddedBroker() as broker:
        dialler = threading.Thread(target=keep_dialling, args=(broker.port, callers))
        dialler.start()
    dialler.join()
    for caller in callers:
        caller.close()

assert global_state() == state, (global_state(), state)
assert held() == resources, (held(), resources)
gc.collect()
