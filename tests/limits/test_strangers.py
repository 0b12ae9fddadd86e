"""What clients that never log in can make a real broker hold, and for how long."""

import base64
import contextlib
import http.client
import ssl

import pytest
import trustme

from conformance.support import frames
from tests.support.clients import memory_of
from tests.support.process import BrokerProcess, wait_until

CROWD = 100
WRONG = b"Authorization: Basic " + base64.b64encode(b"guest:wrong") + b"\r\n"
GUEST = {"Authorization": "Basic " + base64.b64encode(b"guest:guest").decode()}
HEADERS = b"".join(b"X-%d: %s\r\n" % (number, b"." * 8000) for number in range(100))
GET = b"GET /api/overview HTTP/1.1\r\nHost: localhost\r\n"
PUT = b"PUT /api/vhosts/a HTTP/1.1\r\nHost: localhost\r\nContent-Length: 900000\r\n"


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    folder = tmp_path_factory.mktemp("strangers")
    pem = trustme.CA().issue_cert("localhost").private_key_and_cert_chain_pem
    pem.write_to_path(folder / "server.pem")
    tls = ["--tls-certificate", folder / "server.pem", "--tls-port", 0, "--https-port", 0]
    with BrokerProcess(folder, [*tls, "--handshake-timeout", "2s"]) as broker:
        yield broker


def encrypted(client):
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context.wrap_socket(client)


def read_to_the_end(client):
    data = b""
    with contextlib.suppress(ConnectionError, ssl.SSLError):
        while piece := client.recv(4096):
            data += piece
    return data


def test_idle_and_slow_clients_are_closed_on_every_port(broker, dial, closing):
    schemes = ("amqp", "amqps", "http", "https")
    idle = [dial(broker.port_of(scheme)) for scheme in schemes]
    idle += [closing(encrypted(dial(broker.port_of(scheme)))) for scheme in ("amqps", "https")]
    slow = [dial(broker.port_of(scheme)) for scheme in schemes]
    half_a_hello = b"\x16\x03\x01\x3f\x00"
    openings = [frames.PROTOCOL_HEADER + frames.PREFIX.pack(1, 0, 4000), half_a_hello]
    for client, opening in zip(slow, [*openings, GET + b"X: ", half_a_hello], strict=True):
        client.sendall(opening)

    def drip():
        for client in slow.copy():
            try:
                client.sendall(b".")
            except ConnectionError:
                slow.remove(client)
        return not slow

    wait_until(drip, "slow clients to be closed")
    assert [read_to_the_end(client) for client in idle] == [b""] * len(idle)


def test_so_is_one_that_does_not_finish_its_login_form(broker, dial):
    client = dial(broker.http_port)

    client.sendall(b"POST /login HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000\r\n\r\na=b")

    assert client.recv(4096).startswith(b"HTTP/1.1 408 ")


@pytest.mark.parametrize(
    ("scheme", "opening"),
    [("amqps", frames.PROTOCOL_HEADER), ("https", PUT + WRONG + b"\r\n")],
    ids=["amqps", "https"],
)
def test_a_flood_over_tls_holds_little_more_than_its_session(
    broker, dial, closing, scheme, opening
):
    def flood():
        client = closing(encrypted(dial(broker.port_of(scheme))))
        client.setblocking(False)
        with contextlib.suppress(OSError):
            client.sendall(opening + bytes(400_000))

    flood()
    idle = memory_of(broker)

    for _ in range(CROWD):
        flood()

    assert (memory_of(broker) - idle) / CROWD < 100_000


def test_a_request_with_a_large_head_is_refused(broker, dial):
    client = dial(broker.http_port)

    client.sendall(GET + HEADERS[:33_000])

    assert read_to_the_end(client).startswith(b"HTTP/1.1 431 ")


def test_requests_and_bodies_do_not_add_up_to_that_limit(broker, closing):
    web = closing(http.client.HTTPConnection("127.0.0.1", broker.http_port))
    headers = GUEST | {"Cookie": "." * 8000, "Content-Type": "application/json"}

    for size in [0] * 6 + [500_000, 0, 500_000]:
        web.request("PUT", "/api/vhosts/%2F", b"{}" + b" " * size, headers)
        with web.getresponse() as response:
            assert (response.status, response.read()) == (204, b"")


@pytest.mark.parametrize(
    ("flood", "most"),
    [
        (GET + HEADERS, 60_000),  # only a few hundred clients at once may have a large head
        (PUT + WRONG + b"\r\n" + bytes(800_000), 20_000),
        (GET + WRONG + b"\r\n" + GET + HEADERS, 60_000),
    ],
    ids=["head", "body", "pipelined"],
)
def test_a_flood_of_http_holds_little_memory(broker, dial, flood, most):
    warming = dial(broker.http_port)
    warming.sendall(GET + b"Connection: close\r\n\r\n")
    read_to_the_end(warming)
    crowd, idle = [dial(broker.http_port) for _ in range(CROWD)], memory_of(broker)

    for client in crowd:
        client.setblocking(False)
        client.send(flood)
    peak = idle
    for client in crowd:
        client.settimeout(60)
        with contextlib.suppress(ConnectionError):
            client.recv(1)
        peak = max(peak, memory_of(broker))

    assert (peak - idle) / CROWD < most
