import pika
import pytest
from pika.exceptions import ChannelClosedByBroker, ConnectionClosedByBroker

from tests.cli.terminal import Cli


def test_user_add_asks_for_a_password_and_gives_a_user_who_can_connect(server, connect, name):
    typed = [("Password for", "s3cret é"), ("Again", "s3cret é")]
    leveret = Cli(LEVERET_DATA_DIR=server.data_dir)
    status, screen = leveret.at_terminal("user", "add", name, answers=typed)
    assert status == 0
    assert "s3cret" not in screen
    assert connect(name, "s3cret é", "/").channel().queue_declare("", exclusive=True)


def test_the_default_vhost_may_have_another_name(start_broker):
    leveret = Cli(LEVERET_DATA_DIR=start_broker("--default-vhost", "shop").data_dir)
    assert leveret.json("user", "add", "ada", input="secret")["vhost"] == "shop"
    leveret("vhost", "add", "second")
    assert "--vhost" in leveret("declare", "queue", "q", status=1).stderr


def test_adding_never_changes_a_user_or_makes_half_of_one(leveret, connect, name):
    assert "Pipe it in" in leveret("user", "add", name, status=1).stderr
    leveret("user", "add", name, "--vhost", "absent", input="x", status=4)
    leveret("user", "add", name, input="\ufefffirst\r\n".encode())
    assert "already" in leveret("user", "add", name, input="second", status=1).stderr
    assert connect(name, "first").is_open


def test_password_and_tags_change_apart(either, connect, name):
    either("user", "add", name, "--admin", input="old")
    either("user", "password", name, "--password", "new")
    assert either.json("user", "tags", name) == {"tags": ["administrator"]}
    assert "grants nothing" in either("user", "tags", name, "monitoring,admin").stderr
    assert either.json("show", "user", name)["tags"] == ["monitoring", "admin"]
    assert connect(name, "new").is_open
    either("user", "tags", name, "--clear")
    either("user", "password", name, "--clear", "-y")
    assert either("show", "user", name).stdout.count("none") == 2


def test_a_grant_allows_only_what_it_names(leveret, connect, name):
    leveret("user", "add", name, "--no-permissions", input="secret")
    granted = leveret.json("user", "grant", name, "--configure", "^mine")
    assert granted == {"configure": "^mine", "write": "", "read": ""}
    channel = connect(name, "secret").channel()
    channel.queue_declare("mine", durable=True)
    with pytest.raises(ChannelClosedByBroker):
        channel.queue_declare("theirs", durable=True)


def test_permissions_and_topic_permissions_are_revoked_apart(leveret, name):
    leveret("user", "add", name, input="secret")
    leveret("user", "grant", name, "--topic", "amq.topic", "--write", "^eu")
    assert "amq.topic  ^eu" in leveret("show", "user", name).stdout
    leveret("user", "revoke", name, "--topic", "amq.topic", "-y")
    user = leveret.json("show", "user", name)
    assert (len(user["permissions"]), user["topic_permissions"]) == (1, [])
    leveret("user", "revoke", name, "-y")
    leveret("user", "revoke", name, "-y", status=4)
    leveret("user", "delete", name, "-y")
    assert name not in [user["name"] for user in leveret.json("user", "list")]


@pytest.mark.parametrize("kind", ["user", "vhost"])
def test_limits_are_set_and_lifted(leveret, name, kind):
    leveret("user", "add", name, input="secret")
    leveret(kind, "limit", name, "max-connections=5", "max-queues=2")
    assert leveret.json(kind, "limit", name, "max-queues=none")["limits"] == {"max-connections": 5}
    leveret(kind, "limit", name, "max-queues=many", status=2)
    assert "max-queues" in leveret(kind, "limit", name, "queues=1", status=1).stderr


def test_a_vhost_is_changed_and_deleted(leveret, vhost):
    leveret("vhost", "add", vhost, status=1)
    leveret("vhost", "set", vhost, "--description", "Shop")
    leveret("vhost", "set", vhost, "--default-queue-type", "quorum")
    leveret("declare", "queue", "q")
    assert leveret.json("show", "queue", "q")["type"] == "quorum"
    assert leveret.json("list", "vhosts", vhost)[0]["description"] == "Shop"
    leveret("vhost", "delete", vhost, "-y")
    assert vhost not in leveret("vhost", "list").stdout


def test_close_tells_the_chosen_client_why(either, connect):
    worker, bystander = connect(connection_name="worker"), connect()
    either("close", "worker", "--reason", "upgrade é", "-y")
    with pytest.raises(ConnectionClosedByBroker, match="upgrade é"):
        worker.channel()
    either("close", "worker", "-y", status=4)
    assert either.json("close", "--of-user", "nobody") == {"closed": []}
    assert bystander.channel().is_open
    assert len(either.json("close", "--all", "-y")["closed"]) == 1
    with pytest.raises(pika.exceptions.AMQPConnectionError):
        bystander.channel()
