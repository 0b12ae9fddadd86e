"""Any node's console shows and changes the whole cluster."""

import shutil

import pika
import pytest

from tests.support.cluster import call, get
from tests.support.console import Visitor, links_of

pytestmark = pytest.mark.postgres


def test_the_console_works_on_a_node_that_does_not_own_the_vhost(cluster):
    owner, other = cluster.owner(), cluster.other()
    guest = Visitor(other.http_url).log_in()
    jobs = {"vhost": "/", "name": "jobs"}

    guest.do("declare-queue", jobs | {"durable": "1"})
    guest.do("publish", {"payload": "first job"}, vhost="/", name="amq.default", queue="jobs")

    assert get(owner, "/api/queues/%2F/jobs")["messages"] == 1
    assert "jobs" in guest.words("queues", sort="-messages_ready")
    assert "first job" in guest.words("messages", **jobs)
    assert guest.token in guest.page("queue", **jobs)
    assert guest.attempt("purge-queue", headers={"X-CSRF-Token": "wrong"}, **jobs).status == 403
    for address in ("exchanges", "map", "vhosts", "policies"):
        guest.page(address)
    with pika.BlockingConnection(pika.URLParameters(owner.url)):
        links = links_of(guest.page("connections", q="guest"))
        assert "Pika" in guest.words(next(each for each in links if each.startswith("connection?")))


def test_every_node_shows_why_a_vhost_is_down_and_can_delete_it(cluster):
    owner, other = cluster.owner(), cluster.other()
    visitors = [Visitor(node.http_url).log_in() for node in (owner, other)]
    shutil.rmtree(other.data_dir / "cache", ignore_errors=True)
    (other.data_dir / "cache").write_text("not a folder")
    call(owner, "POST", "/api/vhosts/%2F/move", {"node": other.name})

    assert "cache" in get(owner, "/api/vhosts/%2F")["problem"]
    for visitor in visitors:
        assert "It is down" in visitor.words("vhost", name="/")
    visitors[0].do("delete-vhost", name="/")
    assert get(other, "/api/vhosts") == []


def test_the_console_shows_nodes_and_moves_a_vhost(cluster):
    other = cluster.other()
    guest, name = Visitor(other.http_url).log_in(), get(other, "/api/overview")["node"]
    for node in get(other, "/api/nodes"):
        assert node["name"] in guest.words("")
    assert f"Node {name} " not in guest.words("vhost", name="/")

    guest.do("move-vhost", {"node": name}, name="/")

    assert f"Node {name} " in guest.words("vhost", name="/")
