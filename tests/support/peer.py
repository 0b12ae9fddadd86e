"""A client of a Rig. It is also its connection's transport, so it sees every byte at once."""

from collections import deque
from typing import NamedTuple

import pika
from pika.spec import Basic, Channel, Connection, Exchange, Queue

from conformance.support import frames
from conformance.support.fields import only_headers, table
from leveret.connections import connection
from leveret.connections.endpoints import Endpoints

CAPABILITIES = {"connection.blocked": True, "consumer_cancel_notify": True}


class Received(NamedTuple):
    channel: int
    method: object
    properties: pika.BasicProperties = None
    body: str = None

    @property
    def tag(self):
        return self.method.delivery_tag

    @property
    def headers(self):
        return self.properties.headers or {}


def bodies(messages):
    return [message.body for message in messages]


def publication(key, body="", exchange="", channel=1, mandatory=False, typed=None, **properties):
    """The frames of a persistent message. `typed` gives headers, with Fields, and no more."""
    properties.setdefault("delivery_mode", 2)
    raw = frames.properties(**properties) if typed is None else only_headers(table(typed))
    return (
        frames.publish_frame(key, exchange, channel, mandatory=mandatory)
        + frames.header_frame(len(body), raw, channel)
        + frames.body_frames(body.encode(), channel)
    )


class Peer:
    """Unless a call names another channel, it uses channel 1. Its queues are durable."""

    def __init__(self, rig):
        self.rig = rig
        self.inbox = deque()
        self.heartbeats = 0
        self.ignored_frames = ()
        self.unread = 0  # counts only once it has stopped reading
        self.is_read = True  # by the broker
        self.is_closed = False
        endpoints = Endpoints("127.0.0.1", 50000, "127.0.0.1", 5672)
        self.connection = connection.Connection(rig.environment, self, endpoints, lambda _: None)

    def open(self, heartbeat=0, product="test"):
        properties = {"capabilities": CAPABILITIES, "product": product}
        self.put(frames.PROTOCOL_HEADER)
        self.send(Connection.StartOk(properties, "PLAIN", "\0guest\0guest", "en_US"), 0)
        self.send(Connection.TuneOk(2047, frames.FRAME_MAX, heartbeat), 0)
        self.inbox.clear()
        self.call(Connection.Open("/"), 0)
        self.call(Channel.Open())
        return self

    # As a transport.

    def write(self, data):
        self.unread += len(data)
        at = 0
        while at < len(data):
            kind, channel, size = frames.PREFIX.unpack_from(data, at)
            at += size + frames.OVERHEAD
            assert data[at - 1 : at] == frames.END
            if kind not in self.ignored_frames:
                self._on_frame(frames.Frame(kind, channel, data[at - 1 - size : at - 1]))

    def writelines(self, pieces):
        self.write(b"".join(pieces))

    def get_write_buffer_size(self):
        return self.unread

    def pause_reading(self):
        self.is_read = False

    def resume_reading(self):
        self.is_read = True

    def close(self):
        self.is_closed = True

    abort = close

    def _on_frame(self, frame):
        if frame.type == frames.HEARTBEAT:
            self.heartbeats += 1
        elif frame.type == frames.METHOD:
            self.inbox.append(Received(frame.channel, frame.method()))
        elif frame.type == frames.HEADER:
            properties = pika.BasicProperties().decode(frame.payload, frames.HEADER_PREFIX.size)
            self.inbox[-1] = self.inbox[-1]._replace(properties=properties, body="")
        else:
            last = self.inbox[-1]
            self.inbox[-1] = last._replace(body=last.body + frame.payload.decode())

    # As a socket.

    def put(self, *chunks):
        """Sends bytes in one piece, and lets the broker do all that it can."""
        self.connection.receive(b"".join(chunks))
        self.rig.settle()

    def stop_reading(self):
        self.unread = 0
        self.connection.output.set_congested(True)

    def read_again(self):
        self.rig.act(lambda: self.connection.output.set_congested(False))

    def drop(self):
        """Closes its socket without a word."""
        self.rig.act(self.connection.on_socket_closed)

    # As a client.

    def send(self, method, channel=1, arguments=None):
        encoded = None if arguments is None else table(arguments)
        self.put(frames.method_frame(method, channel, encoded))

    def call(self, method, channel=1, arguments=None):
        self.send(method, channel, arguments)
        replies = self.take(getattr(_class_of(method), f"{type(method).__name__}Ok"))
        assert len(replies) == 1, list(self.inbox)
        return replies[0].method

    def take(self, *kinds):
        """Removes and returns what has arrived: all of it, or the methods of these kinds."""
        taken, left = [], deque()
        for received in self.inbox:
            (taken if not kinds or isinstance(received.method, kinds) else left).append(received)
        self.inbox = left
        return taken

    def heard(self):
        """The names of the methods that have arrived, which are then forgotten."""
        return [received.method.NAME for received in self.take()]

    def deliveries(self):
        return self.take(Basic.Deliver)

    def refusal(self):
        """The text with which its channel or connection was closed."""
        (close,) = self.take(Channel.Close, Connection.Close)
        return close.method.reply_text

    def queue(self, name, arguments=None, holding=(), durable=True, **flags):
        self.call(Queue.Declare(queue=name, durable=durable, **flags), arguments=arguments or {})
        self.fill(name, holding)
        return name

    def exchange(self, name, kind="direct", arguments=None, durable=True, **flags):
        declare = Exchange.Declare(exchange=name, type=kind, durable=durable, **flags)
        self.call(declare, arguments=arguments or {})
        return name

    def bind(self, queue, exchange, key="", arguments=None):
        self.call(Queue.Bind(0, queue, exchange, key), arguments=arguments or {})

    def publish(self, key, body="", **options):
        self.put(publication(key, body, **options))

    def fill(self, key, contents, **options):
        self.put(*(publication(key, body, **options) for body in contents))

    def consume(self, queue, prefetch=None, arguments=None, channel=1, **options):
        if prefetch is not None:
            self.call(Basic.Qos(prefetch_count=prefetch), channel)
        consume = Basic.Consume(queue=queue, **options)
        return self.call(consume, channel, arguments or {}).consumer_tag

    def get(self, queue, no_ack=False):
        self.send(Basic.Get(queue=queue, no_ack=no_ack))
        (reply,) = self.take(Basic.GetOk, Basic.GetEmpty)
        return None if reply.body is None else reply

    def take_all(self, queue):
        return list(iter(lambda: self.get(queue, no_ack=True), None))

    def drain(self, queue):
        return bodies(self.take_all(queue))

    def count(self, queue):
        return self.call(Queue.Declare(queue=queue, passive=True)).message_count

    def ack(self, message, multiple=False):
        self.send(Basic.Ack(message.tag, multiple), message.channel)

    def nack(self, message, requeue=True):
        self.send(Basic.Nack(message.tag, False, requeue), message.channel)

    def reject(self, message, requeue=True):
        self.send(Basic.Reject(message.tag, requeue), message.channel)


def _class_of(method):
    return getattr(pika.spec, method.NAME.partition(".")[0])
