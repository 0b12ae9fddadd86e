"""The two sides of a migration, seen through pika and plain HTTP."""

import base64
import hashlib
import json
import subprocess
import uuid
from typing import NamedTuple
from urllib.parse import urlsplit

import pika

from conformance.support.api import Api, part
from tests.support.connections import Connections
from tests.support.process import LEVERET, wait_until


class Site:
    """One vhost of one broker."""

    def __init__(self, broker):
        self.vhost = f"moving-{uuid.uuid4().hex[:8]}"
        self.port = urlsplit(broker.url).port
        self.root_url = f"amqp://{urlsplit(broker.url).netloc}"
        self.http_url = broker.http_url
        self._connections = Connections()

    @property
    def url(self):
        return f"{self.root_url}/{part(self.vhost)}"

    def api(self, method, path, body=None):
        """`{v}` in the path is the vhost. The answer is None for what does not exist."""
        reply = Api(self.http_url).call(method, path.format(v=part(self.vhost)), body)
        if reply.status == 404:
            return None
        assert reply.status < 300, reply.body
        return reply.json if reply.body else {}

    def create(self):
        self.api("PUT", "vhosts/{v}", {})
        self.permit("guest")

    def permit(self, user):
        everything = dict.fromkeys(("configure", "write", "read"), ".*")
        self.api("PUT", f"permissions/{{v}}/{user}", everything)

    def add_user(self, password):
        """It is named like the vhost, and removed with it. Its hash is of RabbitMQ's kind."""
        hashed = base64.b64encode(b"salt" + hashlib.sha256(b"salt" + password.encode()).digest())
        self.api("PUT", "users/{v}", {"password_hash": hashed.decode(), "tags": ""})
        self.permit(self.vhost)

    def url_of_user(self, password):
        return self.url.replace("guest:guest", f"{self.vhost}:{password}")

    def remove(self):
        self._connections.close()
        self.api("DELETE", "vhosts/{v}")
        self.api("DELETE", "users/{v}")

    def channel(self, url=None):
        return self._connections.confirming_channel(url or self.url)

    def fill(self, queue, bodies=(), arguments=None, **options):
        channel = self.channel().connection.channel()
        channel.queue_declare(queue, durable=True, arguments=arguments, **options)
        channel.tx_select()
        for body in bodies:
            channel.basic_publish("", queue, body)
        channel.tx_commit()

    def count(self, queue):
        with pika.BlockingConnection(pika.URLParameters(self.url)) as connection:
            return connection.channel().queue_declare(queue, passive=True).method.message_count

    def wait_for(self, queue, count):
        def exists():
            listed = self.api("GET", "queues")
            return (self.vhost, queue) in [(each["vhost"], each["name"]) for each in listed]

        wait_until(lambda: exists() and self.count(queue) == count, f"{count} in {queue}")

    def take(self, queue, count=None, arguments=None):
        """Returns (method, properties, body) for each."""
        count = self.count(queue) if count is None else count
        channel, taken = self.channel(), []
        channel.basic_qos(prefetch_count=1000)
        deliveries = channel.consume(queue, arguments=arguments, inactivity_timeout=30)
        for _ in range(count):
            taken.append(next(deliveries))
            channel.basic_ack(taken[-1][0].delivery_tag)
        channel.connection.close()
        return taken

    def bodies(self, queue, *how):
        return [body for _, _, body in self.take(queue, *how)]


class Pair(NamedTuple):
    source: Site
    target: Site

    def command(self, *options):
        """Of an option given twice, the later counts."""
        where = ["--from", self.source.url, "--from-http", self.source.http_url]
        where += ["--to", self.target.root_url, "--to-http", self.target.http_url]
        return [LEVERET, "migrate", *where, *options]

    def run(self, *options):
        done = subprocess.run(self.command(*options), capture_output=True, text=True)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def migrate(self, *options, status=0):
        done = self.run("--json", *options)
        assert done.returncode == status, done.stdout + done.stderr
        return json.loads(done.stdout)


def numbered(count, start=0):
    return [b"%d" % number for number in range(start, start + count)]


def counts(report):
    return {row["name"]: (row["found"], row["moved"], row["left"]) for row in report["queues"]}
