"""Nothing goes without a question, and nothing shown can drive the terminal."""

import json
import os

import pika
import pytest

HOSTILE = "[red]\x1b[2J\x07\x9b\x7f\u202e\rX"


def test_without_a_terminal_destruction_is_refused_and_described(leveret, connect, name):
    leveret.fill("q", "a", "b", "ab")
    leveret("declare", "queue", "other")
    leveret("declare", "exchange", "x")
    leveret("bind", "x", "q", "-k", "k")
    leveret("policy", "set", "p", "^other", "max-length=9")
    leveret("user", "add", name, input="secret")
    connection = connect(name, "secret")
    before = leveret("export", LEVERET_VHOST=None).stdout
    deeds = {
        "delete queue q": "3 messages and 0 consumers",
        "delete exchange x": "1 binding",
        "delete messages q --body a": "2 messages matching body=a",
        "delete messages q --limit 2": "the first 2 messages",
        "purge q": "3 messages from queue 'q'",
        "get q --remove": "1 message out of queue 'q'",
        "move q other": "all messages (3 now)",
        "redrive q": "to where they died",
        "unbind x q -k k": "with key 'k'",
        "alter q x-max-length=1": "may discard some of its 3 messages",
        "policy set short ^q message-ttl=1": "to 'q', which may discard messages",
        "policy set p ^other max-length=8": "which sets max-length=9",
        "policy delete p": "max-length=9 on 1 queue",
        f"user delete {name}": "close 1 connection",
        f"user revoke {name}": f"in vhost '{name}'",
        f"user password {name} --clear": "remove the password",
        f"vhost delete {name}": "2 queues and 3 messages",
        "close --all": "1 connection: '127.0.0.1",
    }
    for command, named in deeds.items():
        refusal = leveret(*command.split(), input="y\n", status=1).stderr
        assert named in refusal
        assert "--yes" in refusal
    assert leveret("export", LEVERET_VHOST=None).stdout == before
    assert leveret.bodies("q") == ["a", "b", "ab"]
    assert connection.channel().is_open


@pytest.mark.parametrize(("answer", "status", "left"), [("y", 0, []), ("", 1, ["a"])])
def test_at_a_terminal_only_yes_goes_ahead(leveret, answer, status, left):
    leveret.fill("q", "a")
    outcome, screen = leveret.at_terminal("purge", "q", answers=[("Go ahead?", answer)])
    assert "This will delete 1 message from queue 'q'" in screen
    assert (outcome, leveret.bodies("q")) == (status, left)


@pytest.fixture
def hostile_queue(connect):
    channel = connect(connection_name=HOSTILE).channel()
    channel.confirm_delivery()
    queue = HOSTILE.replace("\r", "")
    channel.queue_declare(queue, durable=True, arguments={HOSTILE: HOSTILE})
    channel.queue_bind(queue, "amq.direct", HOSTILE)
    properties = pika.BasicProperties(headers={HOSTILE: [HOSTILE]}, app_id=HOSTILE)
    channel.basic_publish("amq.direct", HOSTILE, HOSTILE.encode(), properties)
    return queue


@pytest.mark.parametrize("style", [[], ["--json"]])
def test_what_clients_wrote_is_shown_as_text(leveret, hostile_queue, style):
    commands = [
        (0, "list", "queues"),
        (0, "list", "bindings", "--plain"),
        (0, "list", "connections"),
        (0, "show", "queue", hostile_queue),
        (0, "show", "exchange", "amq.direct"),
        (0, "browse", hostile_queue),
        (0, "get", hostile_queue),
        (0, "explain", "amq.direct", "-k", HOSTILE),
        (0, "export"),
        (1, "purge", hostile_queue),
        (1, "declare", "queue", hostile_queue, "--transient"),
        (4, "purge", hostile_queue + "?"),
    ]
    for status, *words in commands:
        shown = leveret(*words, *style, status=status).output_bytes.decode()
        assert "[red]" in shown, words
        assert shown.replace("\n", "").replace("\t", "").isprintable(), words
    assert leveret.bodies(hostile_queue) == [HOSTILE]


def test_raw_bodies_are_escaped_at_a_terminal(leveret, hostile_queue):
    status, screen = leveret.at_terminal("get", hostile_queue, "--raw")
    assert (status, screen.strip()) == (0, r"[red]\x1b[2J\x07\x9b\x7f\u202e\rX")


def test_a_body_cannot_pose_as_another_message(leveret):
    leveret("declare", "queue", "q")
    leveret("publish", "a\n0-9-deadbeef  ready", "-q", "q")
    assert leveret("browse", "q").stdout.splitlines()[1:] == ["  | a", "  | 0-9-deadbeef  ready"]


def test_a_closed_pipe_ends_the_command_quietly(leveret):
    reading, writing = os.pipe()
    os.close(reading)
    with leveret.start("list", "exchanges", stdout=writing) as process:
        os.close(writing)
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_a_name_that_the_locale_lacks_is_escaped(leveret):
    leveret("declare", "queue", "日本")
    leveret.variables["PYTHONIOENCODING"] = "ascii"
    assert b"\\u65e5\\u672c" in leveret.start("list").communicate()[0]
    assert json.loads(leveret.start("list", "--json").communicate()[0])[0]["name"] == "日本"
