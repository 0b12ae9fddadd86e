import json
import signal
import subprocess

from leveret.migration.readers import PREFETCH
from tests.migration.brokers import counts, numbered
from tests.support.process import Child, wait_until
from tests.support.relay import is_method, relay


def confirms_past(limit, action):
    """`action` replaces each confirm that covers more than `limit` messages."""

    def alter(frame):
        late = is_method(frame, 60, 80) and int.from_bytes(frame[11:19]) > limit
        return action(frame) if late else frame

    return alter


def test_a_killed_run_loses_nothing_and_the_next_one_finishes(pair):
    pair.source.fill("jobs", numbered(2000))
    withheld = []

    with (
        relay(pair.target.port, confirms_past(700, lambda f: withheld.append(f) or b"")) as url,
        subprocess.Popen(pair.command("--to", url)) as running,
    ):
        wait_until(lambda: withheld)
        running.kill()

    # Nothing past the 700th was confirmed, so nothing past it may have been acknowledged.
    wait_until(lambda: pair.source.count("jobs") >= 1300)
    pair.migrate()
    arrived = pair.target.bodies("jobs")
    assert list(dict.fromkeys(arrived)) == numbered(2000)
    assert len(arrived) <= 2000 + PREFETCH


def test_ctrl_c_midway_leaves_each_message_on_exactly_one_broker(pair):
    pair.source.fill("jobs", numbered(3000))
    interrupted = []

    def interrupt(frame):
        if not interrupted:
            interrupted.append(running.send_signal(signal.SIGINT))
        return frame

    with relay(pair.target.port, confirms_past(700, interrupt)) as url:
        running = subprocess.Popen(pair.command("--to", url), stdout=subprocess.PIPE, text=True)
        output, _ = running.communicate()

    assert running.returncode == 1
    assert "still on the source" in output
    assert pair.target.bodies("jobs") + pair.source.bodies("jobs") == numbered(3000)


def test_losing_the_target_loses_nothing(pair):
    pair.source.fill("jobs", numbered(2000))

    def hang_up(frame):
        raise ConnectionError

    with relay(pair.target.port, confirms_past(700, hang_up)) as url:
        report = pair.migrate("--to", url, status=1)

    assert "lost the connection" in report["not_carried"][0]
    assert {*pair.target.bodies("jobs"), *pair.source.bodies("jobs")} == set(numbered(2000))


def test_follow_moves_later_messages_and_later_queues_until_it_is_stopped(pair):
    pair.source.fill("jobs", numbered(2))

    with Child(pair.command("--follow", "--json"), stdout=subprocess.PIPE) as running:
        try:
            pair.target.wait_for("jobs", 2)
            pair.source.fill("jobs", numbered(3, start=2))
            pair.source.fill("later", numbered(1))
            pair.target.wait_for("jobs", 5)
            pair.target.wait_for("later", 1)
        finally:
            running.terminate()
        report = json.loads(running.stdout.read())

    assert running.returncode == 0
    assert counts(report)["jobs"] == (2, 5, 0)
    assert pair.target.bodies("jobs") == numbered(5)


def test_follow_carries_a_binding_that_comes_after_its_queue(pair):
    pair.source.fill("jobs", numbered(1))

    with Child(pair.command("--follow"), stdout=subprocess.DEVNULL) as running:
        try:
            pair.target.wait_for("jobs", 1)
            pair.source.channel().queue_bind("jobs", "amq.direct", "late")
        finally:
            running.terminate()

    pair.target.channel().basic_publish("amq.direct", "late", b"routed")
    assert pair.target.bodies("jobs") == [b"0", b"routed"]
