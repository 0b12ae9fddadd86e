import json

import pytest

from leveret.cli.kinds import KINDS
from leveret.cli.output import write_table
from tests.cli.terminal import Cli


@pytest.fixture
def queues(leveret):
    leveret.fill("mail.in", *"abcdefghij")
    leveret.fill("mail.out", "a", "b")
    leveret("declare", "queue", "Email")


@pytest.mark.usefixtures("queues")
def test_a_pattern_is_a_part_of_the_name_or_a_glob(leveret):
    assert leveret.names("queues", "MAIL") == ["Email", "mail.in", "mail.out"]
    assert leveret.names("queue", "mail.*") == ["mail.in", "mail.out"]
    assert leveret.json("list", "queues", "[") == []


@pytest.mark.usefixtures("queues")
def test_columns_are_chosen_and_sorted_by_title_or_field(leveret):
    options = ["list", "-c", "name,READY,arguments.x-queue-type", "--sort", "messages", "-r", "-n2"]
    assert leveret(*options).stdout.splitlines() == [
        "NAME      READY  ARGUMENTS.X-QUEUE-TYPE",
        "mail.in      10  classic",
        "mail.out      2  classic",
    ]
    assert leveret(*options, "--plain").stdout == "mail.in\t10\tclassic\nmail.out\t2\tclassic\n"
    assert leveret.json("list", "-c", "ready", "-s", "ready") == [{"ready": n} for n in (0, 2, 10)]
    assert "consumers" in leveret("list", "--sort", "size", status=2).stderr


def test_every_usual_column_has_a_value(leveret, connect, name):
    leveret.fill("q", "one")
    leveret("declare", "exchange", "x", "-t", "x-delayed-message", "-a", "x-delayed-type=direct")
    for kind in ([], ["--operator"]):
        leveret("policy", "set", "p", ".", "max-length=9", "-y", *kind)
    leveret("user", "add", name, input="secret")
    leveret("user", "grant", name, "--topic", "amq.topic")
    leveret("user", "limit", name, "max-channels=9")
    leveret("vhost", "limit", name, "max-queues=9")
    channel = connect(connection_name="worker").channel()
    channel.basic_consume("q", lambda *_: None)
    channel.basic_publish("amq.direct", "", b"")
    channel.queue_declare("q", passive=True)

    for kind, described in KINDS.items():
        columns = set(described.columns.split()) - {"problem"}
        if kind == "exchanges":
            columns.remove("policy")  # max-length is for queues
        rows = leveret.json("list", kind, "--columns", ",".join(columns))
        filled = {column for row in rows for column, value in row.items() if value is not None}
        assert filled == columns, kind
        assert len(leveret("list", kind).stdout.splitlines()) == len(rows) + 1


def test_ten_thousand_queues_get_a_line_each(broker):
    leveret = Cli(LEVERET_DATA_DIR=broker.data_dir)
    queues = [{"name": f"q{n:05}", "vhost": "/", "durable": False} for n in range(10_000)]
    leveret("import", "-", input=json.dumps({"queues": queues}))
    lines = leveret("list").stdout.splitlines()
    assert [line.split()[0] for line in lines[1:]] == [queue["name"] for queue in queues]


def test_wide_characters_line_up(capsys):
    write_table(["name", "n"], [["日本", 1], ["abcd", 1000]])
    assert capsys.readouterr().out == "NAME      N\n日本      1\nabcd  1,000\n"


def test_status_describes_a_healthy_broker(either, server):
    assert f"127.0.0.1:{server.port}" in either("status").stdout
    assert either.json("status")["problems"] == []


def test_status_fails_during_an_alarm(start_broker):
    broker = start_broker("--disk-reserve", "1TiB")
    assert "disk" in Cli(LEVERET_DATA_DIR=broker.data_dir).json("status", status=1)["problems"][0]
