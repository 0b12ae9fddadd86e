"""What the tests of real processes do through pika and the command line."""

import contextlib
import itertools
import subprocess
import threading

import pika
import psutil

from tests.support.process import LEVERET

PERSISTENT = pika.BasicProperties(delivery_mode=2)
MIB = 1 << 20


def connect(broker):
    return pika.BlockingConnection(pika.URLParameters(broker.url))


@contextlib.contextmanager
def channel_to(broker):
    with connect(broker) as connection:
        yield connection.channel()


def job(number, size=0):
    return (b"<job %d>" % number).ljust(size, b".")


def number_of(body):
    return int(body[5 : body.index(b">")])


def fill(broker, count, size=0, queue="jobs", properties=PERSISTENT):
    with channel_to(broker) as channel:
        channel.queue_declare(queue, durable=True)
        for number in range(count):
            channel.basic_publish("", queue, job(number, size), properties)


def count_of(channel, queue):
    return channel.queue_declare(queue, passive=True).method.message_count


def take(channel, queue, count, **arguments):
    """Consumes and acks that many. Returns each as method, properties and body."""
    channel.basic_qos(prefetch_count=min(count, 200))
    taken = []
    for delivery in channel.consume(queue, inactivity_timeout=60, arguments=arguments):
        assert delivery[0] is not None, f"{queue} gave only {len(taken)} of {count}"
        taken.append(delivery)
        channel.basic_ack(delivery[0].delivery_tag)
        if len(taken) == count:
            break
    channel.cancel()
    return taken


def drain(broker, queue="jobs"):
    """The numbers of all its jobs."""
    with channel_to(broker) as channel:
        count = count_of(channel, queue)
        return [number_of(body) for *_, body in take(channel, queue, count)] if count else []


class Publisher(threading.Thread):
    """Publishes numbered jobs with confirms, until it is told to stop or loses its connection."""

    def __init__(self, broker, queue="jobs", size=0):
        super().__init__(daemon=True)
        self.confirmed = 0
        self.stopping = False
        self.blocked = []  # the reason for each connection.blocked, and None for each unblocked
        self._queue, self._size = queue, size
        self._connection = connection = connect(broker)
        # BlockingConnection would hold these back for as long as it waits for a confirm.
        connection._impl.add_on_connection_blocked_callback(self._on_block)
        connection._impl.add_on_connection_unblocked_callback(self._on_block)
        self._channel = connection.channel()
        self._channel.queue_declare(queue, durable=True)
        self._channel.confirm_delivery()
        self.start()

    def _on_block(self, connection, frame):
        self.blocked.append(getattr(frame.method, "reason", None))

    def run(self):
        with contextlib.suppress(pika.exceptions.AMQPError), self._connection:
            for number in itertools.takewhile(lambda _: not self.stopping, itertools.count()):
                self._channel.basic_publish("", self._queue, job(number, self._size), PERSISTENT)
                self.confirmed += 1

    def stop(self):
        self.stopping = True
        self.join(60)
        assert not self.is_alive()


def leveret(*arguments):
    command = [LEVERET, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def memory_of(broker):
    return psutil.Process(broker.process.pid).memory_info().rss


def segments_of(broker, kind="journal"):
    return sorted(broker.data_dir.glob(f"journals/*/{kind}-*"))
