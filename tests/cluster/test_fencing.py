"""When in doubt, nothing is confirmed."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pika
import pytest

from tests.support.cluster import call
from tests.support.ledger import ConfirmedLoad
from tests.support.postgres import Postgres
from tests.support.process import wait_until

pytestmark = pytest.mark.postgres

PERSISTENT = pika.BasicProperties(delivery_mode=2)


def confirming_channel(node):
    channel = pika.BlockingConnection(pika.URLParameters(node.url)).channel()
    channel.confirm_delivery()
    channel.queue_declare("jobs", durable=True)
    return channel


@pytest.mark.parametrize("properties", [PERSISTENT, None], ids=["persistent", "transient"])
def test_an_owner_that_was_frozen_confirms_nothing_when_it_wakes(cluster, properties):
    owner, other = cluster.owner(), cluster.other()
    channel = confirming_channel(owner)
    owner.process.send_signal(signal.SIGSTOP)

    with ThreadPoolExecutor() as pool:
        publishing = pool.submit(channel.basic_publish, "", "jobs", b"late", properties)
        successor = confirming_channel(other)
        owner.process.send_signal(signal.SIGCONT)
        with pytest.raises(pika.exceptions.AMQPConnectionError):
            publishing.result()

    assert successor.basic_get("jobs") == (None, None, None)


def test_a_commit_whose_wait_for_the_standby_is_cancelled_is_not_confirmed(
    own_servers, make_cluster
):
    own_servers.append(primary := Postgres())
    own_servers.append(standby := primary.add_standby())
    channel = confirming_channel(make_cluster(primary.url("postgres")).add())
    cancel = """SELECT pg_cancel_backend(pid) FROM pg_stat_activity
        WHERE wait_event = 'SyncRep'"""  # the lease's too, which then goes the same way
    standby.signal_all(signal.SIGSTOP)

    with ThreadPoolExecutor() as pool:
        publishing = pool.submit(channel.basic_publish, "", "jobs", b"unsafe", PERSISTENT)
        wait_until(lambda: primary.sql(cancel) is None or publishing.done(), "an answer")
        with pytest.raises(pika.exceptions.AMQPConnectionError):
            publishing.result()


def test_a_node_resumes_by_itself_when_the_database_is_back(own_servers, make_cluster):
    own_servers.append(server := Postgres())
    cluster = make_cluster(server.url("postgres"))
    node = cluster.add()

    with ConfirmedLoad(cluster.urls) as load:
        load.wait_for_progress()
        server.kill()
        wait_until(lambda: call(node, "GET", "/readyz")[0] == 503, "the lease to lapse")
        confirmed = load.ledger.confirmed
        assert call(node, "GET", "/healthz")[0] == 200
        assert call(node, "PUT", "/api/vhosts/new")[0] == 503
        assert load.ledger.confirmed == confirmed
        server.start()
        load.wait_for_progress()
        load.finish()


def test_a_damaged_cache_is_fetched_again(empty_cluster):
    node = empty_cluster.add()
    confirming_channel(node).basic_publish("", "jobs", b"precious", PERSISTENT)
    node.stop()
    [segment] = node.data_dir.glob("cache/*/journal-*")
    segment.write_bytes(segment.read_bytes().replace(b"precious", b"spurious"))

    assert confirming_channel(node.start()).basic_get("jobs")[2] == b"precious"
