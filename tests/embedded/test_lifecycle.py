import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import aio_pika
import pytest

from conformance.support.api import Api
from leveret.testing import EmbeddedBroker, ListenError, SettingsError
from tests.support.process import free_port

JOBS = {"queues": [{"name": "jobs", "durable": True}]}


def test_a_blocking_client_works_on_the_tests_own_thread(connect):
    with EmbeddedBroker() as broker:
        channel = connect(broker)
        channel.queue_declare("jobs")
        channel.basic_publish("", "jobs", b"hello")

        assert channel.basic_get("jobs")[2] == b"hello"


async def test_an_asyncio_client_works_on_the_tests_own_loop():
    async with EmbeddedBroker() as broker, await aio_pika.connect(broker.url) as connection:
        channel = await connection.channel()
        queue = await channel.declare_queue("jobs")
        await channel.default_exchange.publish(aio_pika.Message(b"hello"), "jobs")

        assert (await queue.get()).body == b"hello"


@pytest.mark.amqp_broker(definitions=JOBS)
def test_it_serves_the_http_api(amqp_broker):
    assert [queue["name"] for queue in Api(amqp_broker.http_url).get("queues")] == ["jobs"]


def test_several_run_at_once_and_share_nothing(connect):
    with contextlib.ExitStack() as stack:
        brokers = [stack.enter_context(EmbeddedBroker(definitions=JOBS)) for _ in range(3)]
        for broker in brokers:
            connect(broker).basic_publish("", "jobs", broker.url)

        for broker in brokers:
            assert [message.body.decode() for message in broker.messages("jobs")] == [broker.url]


def test_it_listens_on_the_port_that_it_is_given():
    port = free_port()

    with EmbeddedBroker(port=port) as broker:
        assert (broker.port, broker.url) == (port, f"amqp://guest:guest@127.0.0.1:{port}/%2F")


@pytest.mark.parametrize("spell", [str, Path])
def test_definitions_come_from_a_file_even_after_a_change_of_folder(spell, tmp_path, monkeypatch):
    (tmp_path / "topology.json").write_text(json.dumps(JOBS), encoding="utf-8-sig")
    monkeypatch.chdir(tmp_path)

    with EmbeddedBroker(definitions=spell("topology.json")) as broker:
        monkeypatch.chdir("/")
        broker.reset()

        assert broker.messages("jobs") == []


def test_its_url_works_with_definitions_that_have_users_of_their_own(connect):
    with EmbeddedBroker(definitions={"users": [{"name": "shop", "password": "secret"}]}) as broker:
        assert connect(broker).is_open


def test_its_url_follows_the_settings(connect):
    login = {"default_user": "a b", "default_password": "p@ss/:", "default_vhost": "shop/eu"}

    with EmbeddedBroker(host="localhost", definitions=JOBS, **login) as broker:
        connect(broker).basic_publish("", "jobs", b"hello")

        assert len(broker.messages("jobs")) == len(broker.messages("jobs", "shop/eu")) == 1


def test_the_environment_does_not_configure_it(monkeypatch):
    monkeypatch.setenv("LEVERET_DEFAULT_VHOST", "elsewhere")

    with EmbeddedBroker() as broker:
        assert broker.url.endswith("/%2F")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"hartbeat": 5}, "Did you mean heartbeat"),
        ({"port": 70_000}, "must be a port number"),
        ({"data_dir": "data"}, "its data folder is temporary"),
        ({"log_level": "debug"}, "logger 'leveret'"),
        ({"definitions": "missing.json"}, "missing.json: cannot read it"),
        ({"definitions": {"queues": [{"durable": True}]}}, r"queues\[0\].*name"),
        ({"definitions": {"queues": {"jobs"}}}, "definitions .* must be JSON"),
    ],
)
def test_a_bad_option_is_named_and_leaves_nothing(options, complaint, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    threads = set(threading.enumerate())

    with pytest.raises(SettingsError, match=complaint):
        EmbeddedBroker(**options).start()

    assert set(threading.enumerate()) <= threads
    assert list(tmp_path.iterdir()) == []


def test_it_can_be_started_once_a_taken_port_is_free(connect):
    with socket.create_server(("127.0.0.1", 0)) as other:
        broker = EmbeddedBroker(port=other.getsockname()[1])
        with pytest.raises(ListenError, match="already in use"):
            broker.start()

    with broker:
        assert connect(broker).is_open


def test_using_it_at_the_wrong_time_is_explained():
    broker = EmbeddedBroker()
    with pytest.raises(RuntimeError, match="until it is started"):
        _ = broker.url
    with broker, pytest.raises(RuntimeError, match="already been started"):
        broker.start()
    with pytest.raises(RuntimeError, match="not running"):
        broker.advance(1)


def test_it_leaves_nothing_behind_and_changes_nothing_global(tmp_path):
    script = Path(__file__).with_name("leftovers.py")
    environment = os.environ | {"TMPDIR": str(tmp_path)}

    done = subprocess.run(
        [sys.executable, "-Wdefault", "-Wignore:BlockingConnection", script],
        env=environment,
        capture_output=True,
        text=True,
    )

    assert (done.returncode, done.stderr) == (0, "")
    assert list(tmp_path.iterdir()) == []
