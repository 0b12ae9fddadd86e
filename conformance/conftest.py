"""Chooses the broker, and gives each case its connections and names."""

from contextlib import ExitStack, closing, suppress

import pika
import pytest
from pika.exceptions import AMQPError

from conformance.support import processes, report
from conformance.support.client import KINDS, Client
from conformance.support.names import Names
from conformance.support.target import Target
from conformance.support.wire import Wire

PATIENCE_WITH_AN_EXPECTED_FAILURE = 1.5


def pytest_addoption(parser):
    parser.addoption("--url", help="the broker to test; without it, Leveret is started")
    parser.addoption("--http-url", help="the management API of the broker at --url")


def pytest_collection_modifyitems(items):
    for item in items:
        rule = item.get_closest_marker("rule")
        if rule is None:
            raise pytest.UsageError(f"{item.nodeid} does not name the rule that it checks")
        item.user_properties.append(("rule", rule.args[0]))


def pytest_terminal_summary(terminalreporter):
    report.write_summary(terminalreporter)


@pytest.fixture(scope="session")
def addresses(pytestconfig, tmp_path_factory):
    """The broker's AMQP URL, and that of its management API if it is known."""
    if given := pytestconfig.getoption("url"):
        yield given, pytestconfig.getoption("http_url")
    else:
        with processes.leveret(tmp_path_factory.mktemp("leveret")) as server:
            yield server.url, server.http_url


@pytest.fixture(scope="session")
def url(addresses):
    return addresses[0]


@pytest.fixture(scope="session")
def product(url):
    with closing(Wire(Target(url))) as wire:
        return wire.start().server_properties["product"]


@pytest.fixture(autouse=True)
def target(request, url, product):
    """The broker. Only Leveret is held to the cases in which it differs from RabbitMQ."""
    difference = request.node.get_closest_marker("differs")
    if difference is None or product == "Leveret":
        return Target(url)
    request.applymarker(pytest.mark.xfail(reason=difference.args[0], strict=product == "RabbitMQ"))
    return Target(url, PATIENCE_WITH_AN_EXPECTED_FAILURE)


@pytest.fixture
def name(url):
    """Makes unique names. Queues and exchanges that bear them are deleted after the case."""
    names = Names()
    yield names
    names.delete_all(Target(url))


@pytest.fixture
def dial(target, name):
    """Makes raw connections that have not sent anything yet."""
    with ExitStack() as stack:
        yield lambda: stack.enter_context(closing(Wire(target, name)))


@pytest.fixture
def wire(dial):
    """A raw connection, with channel 1 open."""
    return dial().open()


@pytest.fixture
def kind():
    """The kind of queue that `client` declares, unless `rules.on` chooses others."""
    return "transient"


@pytest.fixture
def connect(target, name, kind):
    """Makes pika clients, each on a connection of its own."""
    connections = []

    def connect():
        connections.append(pika.BlockingConnection(target.parameters))
        return Client(target, connections[-1], name, KINDS[kind])

    yield connect
    for connection in connections:
        with suppress(AMQPError):
            connection.close()


@pytest.fixture
def client(connect):
    return connect()
