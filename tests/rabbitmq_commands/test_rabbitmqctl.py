"""The expected lines are those of RabbitMQ 4.2's rabbitmqctl."""

import json
from functools import partial

import pika
import pytest


@pytest.fixture
def ctl(running):
    return partial(running.output, "rabbitmqctl")


def test_a_user_from_added_to_deleted(running, ctl):
    assert ctl("add_user", "bob", "--", "-first") == 'Adding user "bob" ...\n'
    assert ctl("-q", "authenticate_user", "bob", stdin="-first\n") == "Success\n"
    again = running.run("rabbitmqctl", "add_user", "bob", "other")
    assert (again.returncode, again.stderr) == (70, 'rabbitmqctl: User "bob" already exists\n')
    ctl("set_user_tags", "bob", "management", "monitoring")
    ctl("change_password", "bob", "second")
    assert running.run("rabbitmqctl", "authenticate_user", "bob", "wrong").returncode == 65
    assert ctl("list_users").splitlines() == [
        "Listing users ...",
        "user\ttags",
        "admin\t[administrator]",
        "bob\t[management, monitoring]",
    ]
    ctl("add_vhost", "bobs")
    ctl("set_permissions", "-p", "bobs", "bob", "^b", "", ".*")
    assert ctl("-s", "list_user_permissions", "bob") == "bobs\t^b\t\t.*\n"

    url = f"amqp://bob:second@127.0.0.1:{running.port()}/bobs"
    with pika.BlockingConnection(pika.URLParameters(url)) as connection:
        channel = connection.channel()
        channel.queue_declare("b")
        channel.basic_consume("b", print, consumer_tag="tag")
        assert ctl("-s", "list_connections", "user", "vhost", "state") == "bob\tbobs\trunning\n"
        assert ctl("-s", "list_channels", "number", "consumer_count") == "1\t1\n"
        assert ctl("-sp", "bobs", "list_consumers", "queue_name", "consumer_tag") == "b\ttag\n"
    ctl("delete_user", "bob")
    assert ctl("-s", "list_permissions", "-p", "bobs") == ""


def test_queues_bindings_and_policies(running, ctl):
    ctl("add_vhost", "shop")
    admin = partial(running.output, "rabbitmqadmin", "-V", "shop")
    ctl = partial(ctl, "-p", "shop")
    admin("declare", "queue", "name=q1", 'arguments={"x-max-length": 5}')
    admin("declare", "binding", "source=amq.topic", "destination=q1", "routing_key=a.b")
    admin("publish", "routing_key=q1", "payload=hello")
    ctl("set_policy", "p", "^q", '{"max-length":3}', "--apply-to", "queues", "--priority", "2")

    assert ctl("list_queues").splitlines()[1:] == [
        "Listing queues for vhost shop ...",
        "name\tmessages",
        "q1\t1",
    ]
    assert ctl("-s", "list_queues", "durable", "arguments", "policy") == (
        'true\t[{"x-max-length",5},{"x-queue-type","classic"}]\tp\n'
    )
    assert ctl("-s", "list_bindings").splitlines() == [
        "\texchange\tq1\tqueue\tq1\t[]",
        "amq.topic\texchange\tq1\tqueue\ta.b\t[]",
    ]
    assert ctl("-s", "list_policies") == 'shop\tp\t^q\tqueues\t{"max-length":3}\t2\n'
    assert ctl("-q", "list_exchanges", "--formatter", "csv").startswith(
        '"name","type"\n"","direct"'
    )
    assert running.run("rabbitmqctl", "delete_queue", "-pshop", "q1", "--if-empty").returncode == 70
    assert ctl("purge_queue", "q1") == "Purging queue 'q1' in vhost 'shop' ...\n"
    assert json.loads(ctl("list_queues", "--formatter=json")) == [{"name": "q1", "messages": 0}]


def test_definitions_go_out_and_come_back(ctl, tmp_path):
    file = tmp_path / "definitions.json"
    ctl("add_vhost", "kept")
    ctl("export_definitions", file)
    assert file.stat().st_mode & 0o077 == 0
    ctl("delete_vhost", "kept")
    ctl("import_definitions", file)
    assert "kept" in ctl("-s", "list_vhosts").split()


def test_a_name_cannot_forge_a_row(ctl):
    ctl("add_vhost", "odd")
    queue = {"vhost": "odd", "name": "a\t9\x1b[2J", "durable": True}
    ctl("import_definitions", stdin=json.dumps({"queues": [queue]}))
    assert ctl("-s", "list_queues", "-p", "odd") == "a\\t9\\x1b[2J\t0\n"


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("join_cluster rabbit@other", 64, "no command join_cluster"),
        ("set_permissions bob", 64, "expected set_permissions USER CONFIGURE WRITE READ"),
        ("list_queues pid", 64, "no column pid"),
        ("add_user nopassword", 64, "give the password"),
        ("change_password nobody x", 70, "nobody"),
        ("list_queues -p nowhere", 70, "nowhere"),
        ("set_policy p . {", 1, "not valid JSON"),
        ("import_definitions /no/such/file", 1, "/no/such/file"),
    ],
)
def test_a_mistake_is_named(running, words, status, cause):
    done = running.run("rabbitmqctl", *words.split())
    assert done.returncode == status
    assert cause in done.stderr


def test_only_built_in_plugins_can_be_enabled(machine):
    plugins = partial(machine.run, "rabbitmq-plugins")
    assert plugins("enable", "--offline", "rabbitmq_management").returncode == 0
    assert plugins("list", "-m", "-e", "delayed").stdout == "rabbitmq_delayed_message_exchange\n"
    refused = plugins("enable", "rabbitmq_management", "rabbitmq_mqtt")
    assert (refused.returncode, "has no rabbitmq_mqtt" in refused.stderr) == (1, True)
    assert plugins("disable", "rabbitmq_management").returncode == 1
