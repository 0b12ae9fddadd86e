"""The expected lines are those of the classic rabbitmqadmin."""

import json
import shlex

import pytest


@pytest.fixture
def admin(running, request):
    """Works in a vhost of its own."""

    def admin(line, stdin=""):
        words = shlex.split(line)
        return running.output("rabbitmqadmin", f"--vhost={request.node.name}", *words, stdin=stdin)

    assert admin(f"declare vhost name={request.node.name}") == "vhost declared\n"
    return admin


def test_declare_publish_get_and_delete(admin):
    binding = "binding source=incoming destination_type=queue destination=jobs"
    assert admin("declare exchange name=incoming type=topic") == "exchange declared\n"
    assert admin("declare queue name=jobs queue_type=quorum") == "queue declared\n"
    assert admin(f"declare {binding} routing_key=job.*") == "binding declared\n"
    assert admin("publish exchange=incoming routing_key=job.1 payload=a=b") == "Message published\n"
    assert admin("list queues name type durable messages").splitlines() == [
        "+------+--------+---------+----------+",
        "| name |  type  | durable | messages |",
        "+------+--------+---------+----------+",
        "| jobs | quorum | True    | 1        |",
        "+------+--------+---------+----------+",
    ]
    assert json.loads(admin("get queue=jobs -f raw_json"))[0]["payload"] == "a=b"
    assert admin("list queues -f tsv") == "name\tmessages\njobs\t1\n"
    assert admin("purge queue name=jobs") == "queue purged\n"
    assert admin("get queue=jobs") == "No items\n"
    assert admin(f"delete {binding} properties_key=job.%2A") == "binding deleted\n"
    assert "NOT routed" in admin("publish exchange=incoming routing_key=job.1 payload=x")
    assert admin("-q delete queue name=jobs") == ""
    assert admin("list queues") == "No items\n"


def test_a_payload_from_standard_input_to_a_file(running, admin, tmp_path, request):
    admin("declare queue name=q")
    admin("""publish routing_key=q properties='{"type": "t"}'""", stdin="é\0\n")
    take = "get queue=q ackmode=ack_requeue_false payload_file="
    nowhere = running.run("rabbitmqadmin", "-V", request.node.name, *f"{take}/no/file".split())
    assert nowhere.returncode == 1
    assert 'properties.type="t"' in admin("get queue=q -f kvp --depth 2")
    (tmp_path / "body").write_text("an earlier and longer body")
    admin(f"{take}{tmp_path}/body")
    assert (tmp_path / "body").read_bytes() == "é\0\n".encode()
    assert admin("-q list queues -f tsv") == "q\t0\n"


def test_export_and_import(admin, tmp_path):
    admin("declare queue name=q durable=true auto_delete=false")
    admin("""declare policy name=p pattern=q definition='{"max-length": 1}' apply-to=queues""")
    admin(f"export {tmp_path}/file")
    admin("delete queue name=q")
    admin("delete policy name=p")
    admin(f"import {tmp_path}/file")
    assert admin("-q list queues name policy -f tsv") == "q\tp\n"


def test_a_given_login_is_checked(running, admin):
    admin("declare user name=ann password=pw tags=management")
    admin("declare permission vhost=/ user=ann configure=.* write=.* read=.*")
    login = ["rabbitmqadmin", "-H", "127.0.0.1", "-P", running.port("http"), "-u", "ann", "-p"]
    assert "amq.topic" in running.output(*login, "pw", "list", "exchanges", "-f", "bash").split()
    refused = running.run(*login, "wrong", "list", "exchanges")
    assert (refused.returncode, "refused user 'ann'" in refused.stderr) == (1, True)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("declare exchange name=x", 'mandatory argument "type" is required'),
        ("declare queue name=q colour=red", 'Argument "colour" is not one of name=...'),
        ("declare queue name=q arguments={", "arguments is not valid JSON"),
        ("declare binding source=amq.topic destination=missing", "missing"),
        ("queues list", "no command 'queues list' in the classic syntax"),
    ],
)
def test_a_mistake_is_named(running, words, cause):
    done = running.run("rabbitmqadmin", *words.split())
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr
