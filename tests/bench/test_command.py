import json
import re
import signal
import subprocess

import pika
import pytest
from typer.testing import CliRunner

from leveret.cli.bench_command import app
from tests.support.process import LEVERET, Child, wait_until
from tests.support.relay import is_method, relay


def bench(*arguments):
    return subprocess.run([LEVERET, "bench", *arguments], capture_output=True, text=True)


def exists(channel_method, name, broker):
    with pika.BlockingConnection(pika.URLParameters(broker.url)) as connection:
        try:
            getattr(connection.channel(), channel_method)(name, passive=True)
        except pika.exceptions.ChannelClosedByBroker:
            return False
    return True


def test_it_prints_rate_and_latency(broker):
    done = bench(broker.url, "--seconds", "0.2", "--rate", "500")

    assert (done.returncode, done.stderr) == (0, "")
    assert re.search(r"Rate +[\d,]+ deliveries/s \(asked for 500\)", done.stdout)
    assert re.search(r"Latency +p50 [\d.,]+ .* p99 [\d.,]+ .* ms", done.stdout)


def test_options_alter_a_scenario_and_json_says_what_ran(broker):
    options = "--scenario durable --messages 100 --size 64 --queue-type quorum --transient --json"
    result = json.loads(bench(broker.url, *options.split()).stdout)

    expected = {"size": 64, "queue_type": "quorum", "persistent": False, "confirms": 1000}
    assert result["workload"].items() >= expected.items()
    assert (result["published"], result["confirmed"], result["delivered"]) == (100, 100, 100)


def test_a_fault_fails_the_command(broker):
    with relay(broker.port, lambda frame: b"" if frame[0] == 3 else frame) as url:
        done = bench(url, "--messages", "3", "--patience", "0.1")

    assert done.returncode == 1
    assert "3 missing" in done.stdout


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_removes_its_queues_and_exchange(broker, interruption):
    declared, delivered = [], []

    def watch(frame):
        if is_method(frame, 50, 11):
            declared.append(frame[12 : 12 + frame[11]].decode())
        delivered.extend([frame] * is_method(frame, 60, 60))
        return frame

    with relay(broker.port, watch) as url:
        options = ["--exchange", "fanout", "--queues", "2", "--rate", "100", "--seconds", "100"]
        as_background_job = ["sh", "-c", 'trap "" INT; exec "$@"', "-"]
        command = [*as_background_job, LEVERET, "bench", url, *options]
        with Child(command, stderr=subprocess.PIPE) as running:
            wait_until(lambda: delivered)
            exchange = declared[0].removesuffix(".0")
            assert exists("exchange_declare", exchange, broker)
            running.send_signal(interruption)
            assert b"Traceback" not in running.stderr.read()

    assert running.returncode == 130
    assert [exists("queue_declare", name, broker) for name in declared] == [False, False]
    assert not exists("exchange_declare", exchange, broker)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--scenario fastest", "the scenarios are small"),
        ("--size 3", "--size"),
        ("--seconds nan", "--seconds"),
        ("--seconds 0", "needs --seconds or --messages"),
        ("--confirms 5 --transaction 5", "cannot have both"),
        ("--prefetch 5 --ack-every 6", "cannot exceed"),
        ("--queue-type stream", "needs --prefetch"),
        ("--queues 5000", "the limit is 900"),
    ],
)
def test_contradictory_options_are_refused(broker, options, cause):
    done = CliRunner().invoke(app, [broker.url, *options.split()], env={"COLUMNS": "200"})

    assert done.exit_code == 2
    assert cause in done.output
