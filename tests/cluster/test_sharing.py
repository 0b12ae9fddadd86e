"""What a client or an operator sees of a healthy cluster."""

from concurrent.futures import ThreadPoolExecutor

import pika
import pytest

from tests.support.cluster import call, get
from tests.support.process import wait_until

pytestmark = pytest.mark.postgres

EVERYTHING = {"configure": ".*", "write": ".*", "read": ".*"}
PERSISTENT = pika.BasicProperties(delivery_mode=2)


def connect(node, login="guest:guest", vhost="%2F"):
    url = f"amqp://{login}@127.0.0.1:{node.port}/{vhost}"
    return pika.BlockingConnection(pika.URLParameters(url))


def test_a_forwarded_client_keeps_its_identity_and_address(cluster):
    owner, other = cluster.owner(), cluster.other()

    with connect(other) as connection:
        channel = connection.channel()
        channel.queue_declare("jobs")
        channel.basic_publish("", "jobs", b"x" * 1_000_000)
        assert channel.basic_get("jobs", auto_ack=True)[2] == b"x" * 1_000_000

        [seen] = get(other, "/api/connections")
        assert (seen["node"], seen["port"], seen["user"]) == (owner.name, other.port, "guest")
        assert seen["client_properties"]["product"] == "Pika Python Client Library"
        path = "/api/connections/" + seen["name"].replace(" ", "%20").replace(">", "%3E")
        assert get(other, path)["channels"] == 1
        assert call(other, "GET", "/api/connections/nobody")[0] == 404


def test_a_change_is_in_force_on_every_node_when_it_is_answered(cluster):
    owner, other = cluster.owner(), cluster.other()

    call(other, "PUT", "/api/users/ada", {"password": "secret", "tags": ""})
    call(other, "PUT", "/api/permissions/%2F/ada", EVERYTHING)
    call(other, "PUT", "/api/policies/%2F/one", {"pattern": "", "definition": {"max-length": 1}})

    channel = connect(owner, "ada:secret").channel()
    channel.queue_declare("capped")
    for body in (b"old", b"new"):
        channel.basic_publish("", "capped", body)
    assert channel.basic_get("capped")[2] == b"new"
    call(other, "DELETE", "/api/users/ada")
    with pytest.raises(pika.exceptions.ConnectionClosedByBroker, match="is deleted"):
        channel.queue_declare("capped")


def test_vhosts_come_and_go_on_all_nodes_at_once_without_an_error(cluster):
    def live(number):
        node, path = cluster.nodes[number % 2], f"/api/vhosts/v{number}"
        return [call(node, method, path)[0] for method in ("PUT", "PUT", "DELETE")]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(live, range(16))) == [[201, 204, 204]] * 16

    for node in cluster.nodes:
        assert [each["name"] for each in get(node, "/api/vhosts")] == ["/"]
        assert "no longer owns" not in node.log()


def test_new_vhosts_go_to_the_node_that_owns_fewest_and_lists_cover_them_all(cluster):
    first, second = cluster.nodes
    for vhost in "abc":
        assert call(first, "PUT", f"/api/vhosts/{vhost}")[0] == 201
        assert call(second, "PUT", f"/api/queues/{vhost}/jobs")[0] == 201
        message = {"routing_key": "jobs", "payload": vhost}
        assert call(first, "POST", f"/api/exchanges/{vhost}/amq.default/publish", message)[0] == 200

    for node in cluster.nodes:
        assert [len(each["vhosts"]) for each in get(node, "/api/nodes")] == [2, 2]
        assert [each["name"] for each in get(node, "/api/vhosts")] == ["/", "a", "b", "c"]
        assert [(q["vhost"], q["messages"]) for q in get(node, "/api/queues")] == [
            ("a", 1),
            ("b", 1),
            ("c", 1),
        ]
        assert get(node, "/api/overview")["queue_totals"]["messages"] == 3
        assert len(get(node, "/api/definitions")["queues"]) == 3


def test_a_relayed_request_has_only_its_users_rights(cluster):
    other = cluster.other()
    call(other, "PUT", "/api/users/eve", {"password": "x", "tags": "management"})
    call(other, "PUT", "/api/permissions/%2F/eve", EVERYTHING | {"configure": "^eve"})

    assert call(other, "PUT", "/api/queues/%2F/eve.jobs", login="eve:x")[0] == 201
    status, refusal = call(other, "PUT", "/api/queues/%2F/jobs", login="eve:x")
    assert status in (400, 401)
    assert "refused for user 'eve'" in refusal["reason"]
    call(other, "PUT", "/api/users/eve", {"tags": "monitoring"})
    with pika.BlockingConnection(pika.URLParameters(other.url)):
        assert call(other, "DELETE", "/api/connections/username/guest", login="eve:x")[0] == 401


def test_an_import_spans_nodes_whole_or_not_at_all(cluster):
    other = cluster.other()
    call(other, "PUT", "/api/queues/%2F/existing", {"durable": False})
    queues = [{"vhost": vhost, "name": "new"} for vhost in ("/", "shop")]
    binding = {"vhost": "/", "source": "amq.topic", "destination": "existing"}
    definitions = {"vhosts": [{"name": "shop"}], "queues": queues, "bindings": [binding]}
    conflict = {"vhost": "/", "name": "existing", "durable": True}

    refused = call(other, "POST", "/api/definitions", definitions | {"queues": [*queues, conflict]})
    assert refused[0] == 400
    assert [each["name"] for each in get(other, "/api/vhosts")] == ["/"]

    assert call(other, "POST", "/api/definitions", definitions)[0] == 204
    assert len(get(other, "/api/queues")) == 3
    assert len(get(other, "/api/exchanges/%2F/amq.topic/bindings/source")) == 1


def test_a_vhost_moves_with_its_messages_and_its_clients_are_told(cluster):
    owner, other = cluster.owner(), cluster.other()
    channel = connect(owner).channel()
    channel.confirm_delivery()
    channel.queue_declare("jobs", durable=True)
    channel.basic_publish("", "jobs", b"kept", PERSISTENT)

    assert call(owner, "POST", "/api/vhosts/%2F/move", {"node": other.name})[0] == 204

    with pytest.raises(pika.exceptions.ConnectionClosedByBroker, match="moving to another node"):
        channel.basic_get("jobs")
    assert cluster.owner() is other
    method, _, body = connect(owner).channel().basic_get("jobs")
    assert (body, method.redelivered) == (b"kept", False)
    wait_until(lambda: not list(owner.data_dir.glob("cache/*")), "the old cache to go")


def test_a_stopping_node_sends_its_forwarded_clients_away_with_a_reason(cluster):
    other = cluster.other()
    channel = connect(other).channel()

    assert other.stop() == 0

    with pytest.raises(pika.exceptions.ConnectionClosedByBroker, match="320"):
        channel.queue_declare("jobs")


def test_the_database_gives_back_the_space_of_what_was_consumed_or_deleted(cluster):
    def megabytes():
        return int(cluster.sql("SELECT pg_database_size(current_database())")) >> 20

    empty, node = megabytes(), cluster.owner()
    with connect(node) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        channel.queue_declare("big", durable=True)
        for _ in range(128):
            channel.basic_publish("", "big", bytes(1 << 20), PERSISTENT)
        assert megabytes() >= empty + 128
        channel.queue_purge("big")
    wait_until(lambda: megabytes() < empty + 56, "segments to be dropped")

    call(node, "DELETE", "/api/vhosts/%2F")
    assert cluster.sql("SELECT count(*) FROM pg_tables WHERE tablename LIKE 'segment\\_%'") == "0"
