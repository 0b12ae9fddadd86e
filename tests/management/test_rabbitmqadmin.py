"""RabbitMQ's own script, as Debian packages it. The first run unpacks it under build/."""

import json
import subprocess
import sys
from pathlib import Path

import pika
import pytest

from conformance.support.api import Api

pytestmark = pytest.mark.rabbitmq

UNPACKED = Path(__file__).parents[2] / "build/rabbitmqadmin"


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    if not UNPACKED.exists():
        folder = tmp_path_factory.mktemp("package")
        subprocess.run(["apt-get", "download", "rabbitmq-server"], cwd=folder, check=True)
        subprocess.run(["dpkg-deb", "--extract", *folder.glob("*.deb"), folder], check=True)
        UNPACKED.parent.mkdir(exist_ok=True)
        UNPACKED.write_bytes((folder / "usr/bin/rabbitmqadmin").read_bytes())
    return UNPACKED


def test_rabbitmqadmin_sets_up_a_topology_that_pika_uses(script, start_broker, tmp_path):
    def admin(line, at):
        where = ["--host", "127.0.0.1", "--port", str(at.http_port), "--format", "raw_json"]
        command = [sys.executable, script, *where, *line.split()]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout

    broker = start_broker()
    admin("declare exchange name=logs type=topic", broker)
    for queue, key in (("errors", "*.error"), ("everything", "#")):
        admin(f"declare queue name={queue} durable=true", broker)
        admin(f"declare binding source=logs destination={queue} routing_key={key}", broker)
    assert "published" in admin("publish exchange=logs routing_key=db.error payload=down", broker)

    with pika.BlockingConnection(pika.URLParameters(broker.url)) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        channel.basic_publish("logs", "db.info", b"up")
        assert next(channel.consume("errors"))[2] == b"down"

        assert json.loads(admin("list queues name messages_ready", broker)) == [
            {"name": "errors", "messages_ready": 0},
            {"name": "everything", "messages_ready": 2},
        ]
        (client,) = json.loads(admin("list connections name", broker))
        (shown,) = json.loads(admin("list channels name consumer_count", broker))
        assert shown == {"name": f"{client['name']} (1)", "consumer_count": 1}
        (consumer,) = json.loads(admin("list consumers", broker))
        assert consumer["queue"]["name"] == "errors"
        bindings = json.loads(admin("list bindings source routing_key", broker))
        assert [b["routing_key"] for b in bindings if b["source"] == "logs"] == ["*.error", "#"]

    got = json.loads(admin("get queue=everything count=5 ackmode=ack_requeue_false", broker))
    assert [each["payload"] for each in got] == ["down", "up"]

    admin(f"export {tmp_path / 'export.json'}", broker)
    other = start_broker()
    admin(f"import {tmp_path / 'export.json'}", other)
    assert Api(other.http_url).get("definitions") == Api(broker.http_url).get("definitions")
