"""The image, used as people use RabbitMQ's."""

import os
import pty
import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

import pika
import pytest

from tests.container.engine import IMAGE, attempt, command, engine
from tests.support.process import free_port, wait_until

pytestmark = pytest.mark.container

PROCESS_OWNER = "awk '/^Uid:/ { print $2 }' /proc/1/status"


def connect(container):
    return pika.BlockingConnection(pika.URLParameters(container.url))


def publish(container, body):
    with connect(container) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        channel.queue_declare("jobs", durable=True)
        channel.basic_publish("", "jobs", body, pika.BasicProperties(delivery_mode=2))


def take(container):
    with connect(container) as connection:
        return connection.channel().basic_get("jobs", auto_ack=True)[2]


def test_declare_inside_and_use_from_outside(new_container):
    metrics_port = free_port()
    container = new_container().start(f"-p127.0.0.1:{metrics_port}:15692")
    script = """
        rabbitmqadmin declare exchange name=incoming type=topic
        rabbitmqadmin declare queue name=jobs
        rabbitmqadmin declare binding source=incoming destination_type=queue \\
            destination=jobs routing_key='job.*'
        rabbitmqadmin publish exchange=incoming routing_key=job.1 payload=hello
    """
    assert container.bash(script).splitlines() == [
        "exchange declared",
        "queue declared",
        "binding declared",
        "Message published",
    ]
    assert "jobs" in container.bash("leveret list queues")
    assert take(container) == b"hello"
    with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{metrics_port}/metrics") as page:
        assert b"\nrabbitmq_queues 1" in page.read()
    assert "(compiled)" in container.log()
    assert container.bash(PROCESS_OWNER) == "999\n"
    container.bash("/opt/leveret/bin/python -c 'import asyncpg'")


def test_health_checks_tell_the_truth(new_container):
    container = new_container().start()
    its_own = container.details()["Config"]["Healthcheck"]["Test"][1:]
    container.bash(
        f"""{" ".join(its_own)}
        rabbitmq-diagnostics -q ping
        rabbitmq-diagnostics check_port_connectivity
        rabbitmqctl status
        rabbitmq-plugins enable rabbitmq_management"""
    )
    assert attempt("run", "--rm", IMAGE, *its_own).returncode == 69


@pytest.mark.parametrize("folder", ["/var/lib/rabbitmq", "/var/lib/rabbitmq/mnesia"])
def test_messages_outlive_the_container(new_container, volume, folder):
    first = new_container().start(f"-v{volume}:{folder}")
    publish(first, b"kept")
    engine("stop", first.name)
    assert first.state()["ExitCode"] == 0
    assert first.log().endswith("Stopped\n")
    assert take(new_container().start(f"-v{volume}:{folder}")) == b"kept"


def test_a_host_folder_of_another_owner_is_taken_over(new_container, tmp_path):
    container = new_container().start(f"-v{tmp_path}:/var/lib/rabbitmq")
    publish(container, b"stored")
    assert container.bash(PROCESS_OWNER) == "999\n"


@pytest.mark.parametrize(("user", "number"), [("4321:4321", 4321), ("rabbitmq", 999)])
def test_any_user_works_without_privileges(new_container, user, number):
    container = new_container().start("--user", user, "--cap-drop=ALL", "--read-only")
    publish(container, b"hello")
    assert container.bash(PROCESS_OWNER) == f"{number}\n"
    assert container.bash("rabbitmqctl -s list_queues") == "jobs\t1\n"
    stranger = attempt("exec", "--user", "77", container.name, "rabbitmqctl", "list_queues")
    assert (stranger.returncode, "another user's" in stranger.stderr) == (69, True)


def test_ctrl_c_stops_it_cleanly(new_container):
    container = new_container()
    terminal, its_end = pty.openpty()
    run = command("run", "-it", *container.options, IMAGE)
    with subprocess.Popen(run, stdin=its_end, stdout=its_end, stderr=its_end) as process:
        try:
            wait_until(lambda: "Server startup complete" in container.log())
            os.write(terminal, b"\x03")
            assert process.wait(60) == 0
        finally:
            process.kill()
            os.close(terminal)
            os.close(its_end)
    assert "Stopped" in container.log()


def test_a_volume_with_rabbitmqs_data_is_left_untouched(new_container, tmp_path):
    def contents():
        return {path: path.stat()[:6] for path in [tmp_path, *tmp_path.rglob("*")]}

    (tmp_path / "mnesia/rabbit@old/msg_stores").mkdir(parents=True)
    before, mount = contents(), f"-v{tmp_path}:/var/lib/rabbitmq"
    refused = attempt("run", "--rm", mount, IMAGE)
    assert (refused.returncode, "leveret migrate" in refused.stderr) == (1, True)
    assert contents() == before
    new_container().start(mount, "-eLEVERET_START_EMPTY=1")


def test_tls_as_testcontainers_sets_it_up(new_container, tmp_path):
    certificate = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key -out cert"
    subprocess.run(["openssl", *certificate.split()], cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "rabbitmq.conf").write_text(
        "listeners.tcp = none\n"
        "listeners.ssl.default = 5671\n"
        "ssl_options.certfile = /etc/rabbitmq/cert\n"
        "ssl_options.keyfile = /etc/rabbitmq/key\n"
    )
    for path in (tmp_path, tmp_path / "key"):
        path.chmod(0o755)
    container = new_container().start(f"-v{tmp_path}:/etc/rabbitmq:ro")
    assert "started TLS (SSL) listener on [::]:5671" in container.log()
    assert "ports 5671, 15671, 15692" in container.bash("rabbitmqctl check_port_connectivity")


@pytest.mark.timeout(400)
def test_it_passes_the_conformance_suite(new_container):
    container = new_container().start()
    suite = ["conformance", "-q", "-n", "4", "-m", "not (node or old_pika)"]
    target = ["--url", container.url, "--http-url", container.http_url]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *suite, *target], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-5000:]
