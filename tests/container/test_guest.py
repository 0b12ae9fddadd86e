"""Who may log in as guest. These need root, to make a network namespace for another machine."""

import subprocess
import sys

import pytest

from tests.container.engine import IMAGE, engine, unique_name

pytestmark = pytest.mark.container

HOST, OTHER_MACHINE = "198.18.77.1", "198.18.77.2"
LOG_IN = """
import sys, pika
try:
    pika.BlockingConnection(pika.URLParameters(sys.argv[1])).close()
except pika.exceptions.ProbableAuthenticationError:
    print("refused")
else:
    print("accepted")
"""


def log_in(url, *where):
    return subprocess.check_output([*where, sys.executable, "-c", LOG_IN, url], text=True).strip()


@pytest.fixture
def other_machine():
    """The start of a command that runs on it. Its one cable leads to this host."""
    name = unique_name()
    cable = name[-12:].lstrip("-")
    steps = [
        f"netns add {name}",
        f"link add {cable} type veth peer name eth0 netns {name}",
        f"address add {HOST}/24 dev {cable}",
        f"link set {cable} up",
        f"-n {name} address add {OTHER_MACHINE}/24 dev eth0",
        f"-n {name} link set eth0 up",
    ]
    try:
        for step in steps:
            subprocess.run(["ip", *step.split()], check=True)
        yield "ip", "netns", "exec", name
    finally:
        subprocess.run(["ip", "link", "delete", cable])
        subprocess.run(["ip", "netns", "delete", name])


def test_the_host_and_a_neighbour_may(new_container, network):
    container = new_container().start("--network", network)
    assert log_in(container.url) == "accepted"
    neighbour = ["run", "--rm", "--network", network, IMAGE]
    assert "amq.topic" in engine(
        *neighbour, "rabbitmqadmin", "-H", container.name, "list", "exchanges"
    )


@pytest.mark.parametrize(
    "variables", [[], ["-eRABBITMQ_DEFAULT_USER=guest", "-eRABBITMQ_DEFAULT_PASS=guest"]]
)
def test_another_machine_may_not(other_machine, new_container, variables):
    container = new_container(address=HOST).start(*variables)
    assert log_in(container.url, *other_machine) == "refused"
    assert f"from {OTHER_MACHINE}" in container.log()


def test_a_named_user_may_come_from_anywhere(other_machine, new_container):
    container = new_container(address=HOST)
    container.start("-eRABBITMQ_DEFAULT_USER=app", "-eRABBITMQ_DEFAULT_PASS=secret")
    assert log_in(container.url.replace("guest:guest", "app:secret"), *other_machine) == "accepted"


def test_so_may_guest_if_rabbitmqs_settings_say_so(other_machine, new_container):
    container = new_container(address=HOST)
    container.start("-eRABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=-rabbit loopback_users []")
    assert log_in(container.url, *other_machine) == "accepted"
    assert "guest may log in from anywhere" in container.log()


def test_with_host_networking_the_hosts_subnet_may_not(other_machine, new_container):
    container = new_container(address=None)
    ports = [f"--port={container.port}", "--http-port=0", "--metrics-port=0"]
    container.start("--network=host", arguments=ports)
    assert log_in(f"amqp://guest:guest@127.0.0.1:{container.port}") == "accepted"
    assert log_in(f"amqp://guest:guest@{HOST}:{container.port}", *other_machine) == "refused"
