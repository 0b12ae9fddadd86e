"""Data that format 1 wrote stays readable. formats/make_sample.py says what the sample holds."""

import contextlib
import tarfile
from functools import partial
from pathlib import Path

import pika
import pytest

from leveret.client.api import Api
from leveret.client.endpoints import LocalEndpoint
from leveret.storage.backup import restore
from leveret.storage.catalog import VHOST
from leveret.storage.data_folder import DataFolder
from leveret.wire.properties import Properties
from tests.storage.formats.make_sample import DAY
from tests.storage.machine import Machine, properties, table
from tests.support.clients import drain, job


@pytest.fixture
def sample(tmp_path):
    with tarfile.open(Path(__file__).with_name("formats") / "1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.fixture(params=["as it is", "without its caches", "from its backup"])
def machine(sample, request):
    """Its clock stands where it did when the sample was made."""
    path = sample / "data"
    if request.param == "without its caches":
        for cache in [*path.rglob("index-*"), *path.rglob("checkpoint")]:
            cache.unlink()
    if request.param == "from its backup":
        with (sample / "backup.tar").open("rb") as file:
            restore(file, path := sample / "restored")
    with contextlib.closing(DataFolder(path)) as folder:
        layout = partial(folder.layout, folder.catalog.entries(VHOST)["/",]["journal"])
        machine = Machine(layout, int((sample / "made-at").read_text()), cache=()).settle()
        yield machine
        machine.stop()


def test_its_messages_are_all_there(machine):
    def jobs(*numbers):
        return [job(number) for number in numbers]

    assert {name: machine.bodies(name) for name in machine.vhost.queues} == {
        "jobs": jobs(*range(10, 2100)),
        "ranked": jobs(1, 3, 0, 2),
        "timed": jobs(1, 2, 3),
        "dead": jobs(0),
        "quorum": jobs(0, 1, 2, 3),
        "retrying": jobs(0, 1, 2, 3),
        "stream": jobs(1, 2, 3),
        "due": [],
        "unlucky": [],
        "recovered.1": [b"saved by a repair"],
    }
    first = {name: machine.entries(queue)[:1] for name, queue in machine.vhost.queues.items()}
    assert first["quorum"][0].delivery_count == 1
    assert first["retrying"][0].status == "waiting to be retried"
    assert first["stream"][0].position.sequence == 1
    assert b"rejected" in Properties(first["dead"][0].message.properties).header(b"x-death")

    machine.settle(DAY)

    assert machine.bodies("due") == jobs(0)
    assert machine.bodies("dead") == jobs(0, 1, 2, 3)
    assert machine.vhost.queues["retrying"].message_count() == 4


def test_its_bindings_still_route(machine):
    machine.publish("events", "order.7", b"new", properties().with_headers(table(kind="new")))
    machine.publish("events", "order.7", b"old", properties().with_headers(table(kind="old")))

    assert machine.vhost.queues["quorum"].spec.type == "quorum"
    assert machine.bodies("quorum")[4:] == [b"new"]


def test_a_broker_starts_on_it_with_its_users_and_policies(sample, start_broker):
    broker = start_broker(data_dir=sample / "data")
    api = Api(LocalEndpoint(broker.data_dir))

    login = pika.URLParameters(f"amqp://app:sample@127.0.0.1:{broker.port}/shop")
    with pika.BlockingConnection(login) as connection:
        connection.channel().queue_declare("app.orders", durable=True)
        with pytest.raises(pika.exceptions.ChannelClosedByBroker, match="ACCESS_REFUSED"):
            connection.channel().queue_declare("other")

    queue = api.get("queues", "shop", "app.orders")
    assert (queue["type"], queue["effective_policy_definition"]) == ("quorum", {"max-length": 9})
    assert api.get("vhost-limits", "shop")[0]["value"] == {"max-queues": 7}
    assert api.get("topic-permissions")[0]["exchange"] == "amq.topic"
    assert drain(broker, "ranked") == [1, 3, 0, 2]
