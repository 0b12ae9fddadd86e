"""Starting nodes, moving data in and out, and what nodes accept from each other."""

import json
import socket
import ssl
import subprocess
import sys

import pika
import pytest
import trustme

from tests.support.cluster import call, get
from tests.support.postgres import Postgres
from tests.support.process import LEVERET, BrokerProcess, wait_until

pytestmark = pytest.mark.postgres


def leveret(*arguments):
    return subprocess.run([LEVERET, *map(str, arguments)], capture_output=True, text=True)


def refusal(folder, url, *options):
    node = BrokerProcess(folder, ["--cluster", url, *options])
    node.launch()
    assert node.process.wait(30) != 0
    assert "Traceback" not in node.log()
    return node.log()


def test_settings_that_can_lose_commits_are_refused(own_servers, make_cluster, tmp_path):
    own_servers.append(server := Postgres())
    url = server.url("postgres")
    for name in ("fsync", "synchronous_commit"):
        server.set(name, "off")
        assert name in refusal(tmp_path, url)
        server.set(name, "on")
    assert "has no standby" in make_cluster(url).add().log()

    own_servers.append(server.add_standby(synchronous=False))
    assert "only asynchronous standbys" in refusal(tmp_path, url)
    assert "its provider" in make_cluster(url).add("--cluster-provider-replicates").log()


def test_a_database_that_cannot_be_used_is_named_without_its_password(postgres, tmp_path):
    log = refusal(tmp_path, postgres.url("missing").replace("@", ":hunter2@"))

    assert 'database "missing" does not exist' in log
    assert "hunter2" not in log


def test_nodes_that_start_together_set_the_database_up_once(empty_cluster, tmp_path_factory):
    for name in "abc":
        options = ["--cluster", empty_cluster.url, "--default-vhost", name]
        node = BrokerProcess(tmp_path_factory.mktemp("node"), options)
        empty_cluster.nodes.append(node)
        node.launch()
    wait_until(lambda: all("listening" in node.log() for node in empty_cluster.nodes), "start-up")

    assert empty_cluster.sql("SELECT count(*) FROM leveret.journals WHERE listed") == "1"


def test_nodes_that_advertise_the_same_address_say_so(empty_cluster, tmp_path_factory):
    first = empty_cluster.add()
    options = ["--cluster", empty_cluster.url, "--advertise", first.name.partition("@")[2]]
    empty_cluster.nodes.append(BrokerProcess(tmp_path_factory.mktemp("node"), options).start())

    wait_until(lambda: "Another node is also" in first.log(), "the clash to be reported")


def test_data_moves_into_a_cluster_and_back_out(empty_cluster, start_broker, tmp_path):
    def channel_to(broker):
        channel = pika.BlockingConnection(pika.URLParameters(broker.url)).channel()
        channel.confirm_delivery()
        return channel

    single, persistent = start_broker(), pika.BasicProperties(delivery_mode=2)
    bodies = [bytes([number]) * (1 << 20) for number in range(20)]  # more than a segment
    channel = channel_to(single)
    channel.queue_declare("jobs", durable=True)
    for body in bodies:
        channel.basic_publish("", "jobs", body, persistent)
    call(single, "PUT", "/api/users/ada", {"password": "secret", "tags": "management"})
    single.stop()
    copy_in = ["cluster", "import", "--cluster", empty_cluster.url, "--data-dir", single.data_dir]
    copy_out = ["cluster", "export", "--cluster", empty_cluster.url, "--data-dir", tmp_path / "out"]

    assert "cluster import" in refusal(single.data_dir.parent, empty_cluster.url)
    assert leveret(*copy_in).returncode == 0
    assert "already holds a cluster" in leveret(*copy_in).stderr
    node = empty_cluster.add()
    channel = channel_to(node)
    assert channel.basic_get("jobs", auto_ack=True)[2] == bodies[0]
    channel.basic_publish("", "jobs", b"from the cluster", persistent)
    assert "Stop them all first" in leveret(*copy_out).stderr
    node.stop()
    assert leveret(*copy_out).returncode == 0

    again = start_broker(data_dir=tmp_path / "out")
    channel = channel_to(again)
    assert [channel.basic_get("jobs")[2] for _ in bodies] == [*bodies[1:], b"from the cluster"]
    assert call(again, "GET", "/api/whoami", login="ada:secret")[0] == 200


def test_the_command_line_shows_and_moves_vhosts(cluster):
    owner, other = cluster.owner(), cluster.other()
    where = ["--data-dir", other.data_dir]

    assert "no node" in leveret("cluster", "move", "/", "nowhere", "--yes", *where).stderr
    assert leveret("cluster", "move", "/", other.name, "--yes", *where).returncode == 0

    status = json.loads(leveret("cluster", "status", "--json", *where).stdout)
    assert [vhost["node"] for vhost in status["vhosts"]] == [other.name]
    assert owner.name in leveret("cluster", "status", *where).stdout


def test_the_status_is_that_of_the_node_that_is_asked(cluster):
    for node in cluster.nodes:
        status = json.loads(leveret("status", "--json", "--data-dir", node.data_dir).stdout)
        assert status["node"]["name"] == node.name


def peer_port(node):
    return int(node.name.rpartition(":")[2])


def test_the_peer_port_turns_away_whoever_lacks_the_secret(cluster):
    node = cluster.owner()

    with socket.create_connection(("127.0.0.1", peer_port(node))) as stranger:
        assert len(stranger.recv(32)) == 32
        stranger.sendall(bytes(32) + (1).to_bytes(4) + b"\x80" + bytes(32))
        assert stranger.recv(1) == b""

    assert "not a member" in node.log()


def test_nodes_use_tls_when_it_is_configured(empty_cluster, tmp_path):
    authority = trustme.CA()
    for number in range(2):
        file = tmp_path / f"{number}.pem"
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(file)
        empty_cluster.add("--tls-certificate", file, "--tls-port", 0, "--https-port", 0)
    owner, other = empty_cluster.owner(), empty_cluster.other()
    trusting = ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())
    secure = pika.ConnectionParameters(
        "127.0.0.1", other.port_of("amqps"), ssl_options=pika.SSLOptions(trusting, "127.0.0.1")
    )

    with pika.BlockingConnection(secure) as connection:
        connection.channel().queue_declare("jobs")
        assert [each["ssl"] for each in get(other, "/api/connections")] == [True]
    plain = socket.create_connection(("127.0.0.1", peer_port(owner)))
    with trusting.wrap_socket(plain, server_hostname="127.0.0.1") as link:
        assert link.version().startswith("TLS")


@pytest.mark.timeout(600)
def test_the_conformance_suite_passes_through_a_node_that_is_not_the_owner(cluster):
    other = cluster.other()
    where = ["--url", other.url, "--http-url", other.http_url]

    suite = [sys.executable, "-m", "pytest", "conformance", "-q", "-n", "2", *where]
    done = subprocess.run(suite, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout[-5000:]
