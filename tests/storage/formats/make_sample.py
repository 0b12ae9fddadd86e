"""Makes a sample of the current format: `python -m tests.storage.formats.make_sample`.

Run it once, when a format is introduced. A sample is never made again: its use is that it is old.
"""

import tarfile
import tempfile
import time
from pathlib import Path

import pika

from leveret.client.api import Api
from leveret.client.endpoints import LocalEndpoint
from leveret.storage.batches import FORMAT_VERSION
from tests.support.clients import PERSISTENT, channel_to, fill, job, leveret, segments_of, take
from tests.support.process import BrokerProcess

DAY = 86_400_000
QUEUES = {
    "ranked": {"x-max-priority": 5},
    "timed": {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"},
    "dead": {},
    "quorum": {"x-queue-type": "quorum"},
    "retrying": {"x-delayed-retry-min": DAY},
    "stream": {"x-queue-type": "stream", "x-max-length-bytes": 21},
    "due": {},
}


def add_accounts(api):
    api.put("vhosts", "shop", body={"description": "The shop", "default_queue_type": "quorum"})
    api.put("users", "app", body={"password": "sample", "tags": "monitoring"})
    rights = {"configure": "^app", "write": ".*", "read": ".*"}
    api.put("permissions", "shop", "app", body=rights)
    api.put("topic-permissions", "shop", "app", body={"exchange": "amq.topic", **rights})
    api.put("vhost-limits", "shop", "max-queues", body={"value": 7})
    policy = {"pattern": "^app", "apply-to": "queues", "definition": {"max-length": 9}}
    api.put("policies", "shop", "cap", body=policy)


def add_queues(channel):
    for queue, arguments in QUEUES.items():
        channel.queue_declare(queue, durable=True, arguments=arguments)
    channel.exchange_declare("events", "topic", durable=True)
    channel.exchange_declare("sorter", "headers", durable=True, internal=True)
    delayed = {"x-delayed-type": "fanout"}
    channel.exchange_declare("later", "x-delayed-message", durable=True, arguments=delayed)
    channel.exchange_bind("sorter", "events", "order.#")
    channel.queue_bind("quorum", "sorter", arguments={"x-match": "all", "kind": "new"})
    channel.queue_bind("due", "later")
    for number in range(4):
        ranked = pika.BasicProperties(delivery_mode=2, priority=number % 2)
        timed = pika.BasicProperties(delivery_mode=2, expiration=str(DAY))
        channel.basic_publish("", "ranked", job(number), ranked)
        channel.basic_publish("", "timed", job(number), timed)
        copies = pika.BasicProperties(delivery_mode=2, headers={"BCC": ["retrying", "stream"]})
        channel.basic_publish("", "quorum", job(number), copies)
    later = pika.BasicProperties(delivery_mode=2, headers={"x-delay": DAY})
    channel.basic_publish("later", "", job(0), later)
    for queue in ("quorum", "retrying", "timed"):
        channel.basic_reject(channel.basic_get(queue)[0].delivery_tag, requeue=queue != "timed")


def damage_and_repair(broker):
    """Leaves a void batch, and a queue of what was saved from it."""
    with channel_to(broker) as channel:
        channel.queue_declare("unlucky", durable=True)
        channel.basic_publish("", "unlucky", b"saved by a repair", PERSISTENT)
    broker.stop()
    (segment,) = [each for each in segments_of(broker) if b"by a repair" in each.read_bytes()]
    segment.write_bytes(segment.read_bytes().replace(b"by a repair\2", b"by a repair\0"))
    leveret("repair", "--data-dir", broker.data_dir).check_returncode()
    broker.start()


def make(folder, into):
    broker = BrokerProcess(folder).start()
    add_accounts(Api(LocalEndpoint(broker.data_dir)))
    damage_and_repair(broker)
    with channel_to(broker) as channel:
        add_queues(channel)
    fill(broker, 2100)
    fill(broker, 1, queue="deleted")
    broker.stop()
    with channel_to(broker.start()) as channel:  # what follows is in no checkpoint
        take(channel, "jobs", 10)
        channel.queue_delete("deleted")
    broker.kill()
    leveret("backup", folder / "backup.tar", "--data-dir", broker.data_dir).check_returncode()
    (folder / "made-at").write_text(str(int(time.time() * 1000)))
    with tarfile.open(into, "x:xz") as archive:
        for name in ("data/catalog.sqlite", "data/journals", "backup.tar", "made-at"):
            archive.add(folder / name, name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(scratch), Path(__file__).with_name(f"{FORMAT_VERSION}.tar.xz"))
