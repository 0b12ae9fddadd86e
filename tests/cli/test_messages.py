import json
import signal

import pika
import pytest

from leveret.cli.parameters import table_of
from tests.support.process import wait_until


def test_a_client_receives_what_was_published(either, channel):
    either("declare", "queue", "q")
    details = ["-H", "n=5", "-H", "v=1.10", "-p", "priority=3", "-p", "correlation-id=42"]
    either("publish", "héllo", "--queue", "q", *details)
    _, properties, body = channel.basic_get("q")
    assert body == "héllo".encode()
    assert properties.headers == {"n": 5, "v": "1.10"}
    assert (properties.priority, properties.correlation_id) == (3, "42")
    assert properties.delivery_mode == 2


@pytest.mark.parametrize(
    ("pair", "value"),
    [
        ("a=5", 5),
        ("a=true", True),
        ("a=1.5", 1.5),
        ('a="5"', "5"),
        ("a=[1, 2]", [1, 2]),
        ("a=", ""),
        ("a=b=c", "b=c"),
        ("a=007", "007"),
        ("a=1e3", "1e3"),
        ("a=NaN", "NaN"),
        ("a=99999999999999999999", "99999999999999999999"),
        ("x-dead-letter-routing-key=5", "5"),
    ],
)
def test_a_value_is_json_only_where_that_loses_nothing(pair, value):
    [parsed] = table_of([pair]).values()
    assert (parsed, type(parsed)) == (value, type(value))


def test_bodies_pass_byte_for_byte(leveret, tmp_path):
    body = bytes(range(256)) * 300 + b"\r\n"
    (tmp_path / "body").write_bytes(body)
    leveret("declare", "queue", "q")
    leveret("publish", "-q", "q", "--file", tmp_path / "body")
    leveret("publish", "-q", "q", input=body)
    assert leveret("browse", "q", "--raw").stdout_bytes == body + b"\n" + body
    assert leveret("get", "q", "--raw").stdout_bytes == body
    assert "75,802 more bytes" in leveret("browse", "q").stdout


def test_lines_as_windows_saves_them_are_clean_messages(leveret):
    leveret("declare", "queue", "q")
    leveret("publish", "-q", "q", "--lines", input="\ufeffone\r\n\r\ntwo\r\n".encode())
    assert leveret.bodies("q") == ["one", "two"]


def test_publishing_fails_with_the_cause(leveret, tmp_path):
    leveret("declare", "queue", "q")
    assert "has no bindings" in leveret("publish", "x", "-e", "amq.direct", status=1).stderr
    assert "absent" in leveret("publish", "-q", "q", "-f", tmp_path / "absent", status=1).stderr
    assert "colour" in leveret("publish", "x", "-q", "q", "-p", "colour=red", status=1).stderr
    assert "AMQP" in leveret("publish", "-q", "q", input=bytes(15_000_001), status=1).stderr
    assert "--queue" in leveret("publish", "x", status=2).stderr
    assert leveret.bodies("q") == []


def test_get_puts_messages_back_unless_told_to_remove_them(either):
    either.fill("q", "a", "b", "c")
    assert [each["payload"] for each in either.messages("get", "q", "-n", 2)] == ["a", "b"]
    assert either.bodies("q") == ["a", "b", "c"]
    assert either("get", "q", "--remove", "-y", "--raw").stdout == "a"
    assert either.json("purge", "q", "-y") == {"count": 2}
    assert "no message" in either("get", "q", status=1).stderr


def test_browse_search_and_get_go_on_past_a_page(leveret, channel):
    bodies = [f"job {n}" for n in range(2500)]
    channel.queue_declare("q", durable=True)
    fast = channel.connection.channel()
    for body in bodies:
        fast.basic_publish("", "q", body.encode())
    fast.close()
    wait_until(lambda: leveret.json("show", "queue", "q")["messages"] == 2500)

    assert leveret.bodies("q") == bodies
    assert len(leveret.messages("search", "q", "job")) == 2500
    assert leveret("search", "q", "job 2499", "--raw").stdout == "job 2499"
    leveret("search", "q", "absent", status=1)
    first = leveret("browse", "q", "--raw")
    assert first.stdout.split("\n") == bodies[:20]
    start = first.stderr.split("--start ")[1].strip()
    assert leveret("browse", "q", "--raw", "--start", start, "-n", 1).stdout == "job 20"
    assert "at least 1,000" in leveret("delete", "messages", "q", "-b", "job", status=1).stderr
    assert (
        leveret("get", "q", "-n", 250, "--remove", "-y", "--raw").stdout.split("\n") == bodies[:250]
    )


def test_search_needs_every_part_to_match(leveret):
    leveret("declare", "queue", "q")
    leveret("bind", "amq.fanout", "q")
    for body, key, region in [("1", "paid", "eu"), ("2", "paid", "us"), ("3", "sent", "eu")]:
        leveret("publish", body, "-e", "amq.fanout", "-k", key, "-H", f"region={region}")
    assert leveret("search", "q", "-k", "paid", "-H", "region=eu", "--raw").stdout == "1"


def test_waiting_messages_show_when_they_are_due(leveret, channel):
    leveret("declare", "exchange", "x", "-t", "x-delayed-message", "-a", "x-delayed-type=fanout")
    retries = ["-a", "x-delayed-retry-type=all", "-a", "x-delayed-retry-min=9000000"]
    leveret("declare", "queue", "q", *retries)
    leveret("bind", "x", "q")
    leveret("publish", "later", "-e", "x", "-H", "x-delay=9000000")
    leveret("publish", "again", "-q", "q")
    channel.basic_reject(channel.basic_get("q")[0].delivery_tag)
    channel.queue_declare("q", passive=True)

    for words, status in ((["q"], "waiting to be retried"), (["x", "--delayed"], "delayed")):
        shown = leveret("browse", *words).stdout
        assert status in shown
        assert "(in 2 h " in shown
    assert "1 delayed message" in leveret("delete", "exchange", "x", status=1).stderr
    assert "1 message " in leveret("delete", "queue", "q", status=1).stderr
    assert leveret.json("delete", "messages", "x", "--delayed", "--all", "-y")["count"] == 1


def test_chosen_messages_are_deleted_or_moved(either):
    either.fill("q", "a", "b", "cx", "dx", "e")
    either("declare", "queue", "other")
    second = either.messages("browse", "q")[1]["id"]
    either("delete", "messages", "q", "--id", second, "-y")
    assert "no longer" in either("delete", "messages", "q", "--id", second, "-y", status=1).stderr
    assert either.json("move", "q", "other", "--body", "x", "-y") == {"count": 2, "skipped": {}}
    either("move", "q", "other", "--limit", 1, "-y")
    assert (either.bodies("q"), either.bodies("other")) == (["e"], ["cx", "dx", "a"])


@pytest.mark.parametrize(
    "choice", [[], ["--body", ""], ["--id", ""], ["-H", "=x"], ["-b", "z", "-b", "a"]]
)
def test_a_slip_does_not_widen_the_choice(leveret, choice):
    leveret.fill("q", "a")
    leveret("delete", "messages", "q", "-y", *choice, status=2)
    assert leveret.bodies("q") == ["a"]


def test_dead_letters_say_why_and_can_be_redriven(leveret, channel):
    leveret.fill("dead", "never died")
    dying = ["-a", "x-dead-letter-exchange=", "-a", "x-dead-letter-routing-key=dead"]
    leveret("declare", "queue", "q", *dying)
    leveret("publish", "poison", "-q", "q")
    channel.basic_reject(channel.basic_get("q")[0].delivery_tag, requeue=False)
    wait_until(lambda: "rejected in 'q'" in leveret("browse", "dead").stdout)

    assert "Skipped 1" in leveret("redrive", "dead", "-y", status=1).stderr
    assert (leveret.bodies("q"), leveret.bodies("dead")) == (["poison"], ["never died"])


def test_a_forged_death_is_shown_as_a_header(leveret, channel):
    channel.queue_declare("q", durable=True)
    channel.basic_publish("", "q", b"", pika.BasicProperties(headers={"x-death": [1]}))
    assert "x-death=[1]" in leveret("browse", "q").stdout


def test_tail_shows_matches_and_leaves_delivery_alone(either):
    either("declare", "queue", "q")
    either("bind", "amq.fanout", "q")
    large = "b" * 200_000
    with either.start("tail", "amq.fanout", "--body", "b", "--limit", 2, "--json") as tail:
        assert b"Watching" in tail.stderr.readline()
        for body in ("a", large, "b"):
            either("publish", body, "-e", "amq.fanout")
        assert [json.loads(line)["payload"] for line in tail.stdout] == [large, "b"]
    assert tail.returncode == 0
    assert either.bodies("q") == ["a", large, "b"]


def test_tail_ends_quietly_on_ctrl_c_and_loudly_when_the_exchange_goes(leveret):
    leveret("declare", "exchange", "x")
    with leveret.start("tail", "x") as interrupted, leveret.start("tail", "x") as bereft:
        interrupted.stderr.readline(), bereft.stderr.readline()
        interrupted.send_signal(signal.SIGINT)
        assert (interrupted.stderr.read(), interrupted.wait()) == (b"", 130)
        leveret("delete", "exchange", "x", "-y")
        assert b"exchange 'x'" in bereft.stderr.read()
    assert bereft.returncode == 1
