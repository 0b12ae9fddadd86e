"""What clients that never log in can make a real broker hold, and for how long."""

import asyncio
import base64
import contextlib
import functools
import http.client
import select
import ssl
import time
from unittest.mock import Mock

import pika
import pytest
import trustme

from conformance.support import frames
from leveret.strangers import Strangers
from tests.support.clients import memory_of
from tests.support.process import BrokerProcess, wait_until

CROWD = 100
WRONG = b"Authorization: Basic " + base64.b64encode(b"guest:wrong") + b"\r\n"
BASIC = b"Basic " + base64.b64encode(b"guest:guest")
GUEST = {"Authorization": BASIC}
HEADERS = b"".join(b"X-%d: %s\r\n" % (number, b"." * 8000) for number in range(100))
GET = b"GET /api/overview HTTP/1.1\r\nHost: localhost\r\n"
PUT = b"PUT /api/vhosts/a HTTP/1.1\r\nHost: localhost\r\nContent-Length: 900000\r\n"


def tls_options(folder):
    pem = trustme.CA().issue_cert("localhost").private_key_and_cert_chain_pem
    pem.write_to_path(folder / "server.pem")
    return ["--tls-certificate", folder / "server.pem", "--tls-port", 0, "--https-port", 0]


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    folder = tmp_path_factory.mktemp("strangers")
    with BrokerProcess(folder, [*tls_options(folder), "--handshake-timeout", "2s"]) as broker:
        yield broker


@functools.cache
def trusting():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def encrypted(client):
    return trusting().wrap_socket(client)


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


def test_a_crowd_of_tls_strangers_displaces_its_own_oldest_and_nobody_who_has_logged_in(
    tmp_path, dial, closing
):
    def ask(client, request):
        client.sendall(request + b"Host: localhost\r\n\r\n")
        with http.client.HTTPResponse(client) as response:
            response.begin()
            response.read()
            return response

    room = (128 << 20) // 4 // (64 << 10)
    options = [*tls_options(tmp_path), "--memory-limit", "128MiB", "--handshake-timeout", "10m"]
    with BrokerProcess(tmp_path, options) as broker:
        amqps, https = broker.port_of("amqps"), broker.port_of("https")
        tls = pika.SSLOptions(trusting())
        where = pika.ConnectionParameters("127.0.0.1", amqps, ssl_options=tls)
        member = pika.BlockingConnection(where)
        script, browser, prober = (closing(encrypted(dial(https))) for _ in range(3))
        with_password = b"GET /api/whoami HTTP/1.1\r\nAuthorization: %s\r\n" % BASIC
        assert ask(script, with_password).status == 200
        with_session = b"GET /queues HTTP/1.1\r\nCookie: %s\r\n" % session_cookie(https)
        assert ask(browser, with_session).status == 200
        assert ask(prober, b"GET /healthz HTTP/1.1\r\n").status == 200

        crowd = []
        for _ in range(room + 1):
            crowd.append(closing(encrypted(dial(amqps))))
            crowd[-1].sendall(frames.PROTOCOL_HEADER)
            assert crowd[-1].recv(4096)

        assert read_to_the_end(prober) == read_to_the_end(crowd[0]) == b""
        assert not select.select(crowd[1:3], [], [], 0)[0]
        assert ask(script, with_password).status == ask(browser, with_session).status == 200
        member.channel().queue_declare("still here")
        member.close()
        assert broker.log().count(f"{room} TLS clients have not logged in") == 1


async def test_a_newcomer_waits_rather_than_displace_one_that_has_only_just_come():
    strangers, slow, quick = Strangers(128 << 10), Mock(), Mock()
    strangers.add(slow)
    strangers.add(quick)

    newcomer = asyncio.create_task(strangers.make_room(time.monotonic()))
    await asyncio.sleep(0)
    assert not newcomer.done()
    strangers.discard(quick)
    await newcomer

    slow.abort.assert_not_called()


async def test_a_newcomer_that_has_waited_for_seconds_waits_no_more():
    strangers, idler = Strangers(64 << 10), Mock()
    strangers.add(idler)

    newcomer = asyncio.create_task(strangers.make_room(time.monotonic() - 4))
    await asyncio.sleep(0)

    assert newcomer.done()
    idler.abort.assert_called_once()


def session_cookie(port):
    web = http.client.HTTPSConnection("localhost", port, context=trusting())
    with contextlib.closing(web):
        web.request("POST", "/login", b"username=guest&password=guest", {"Host": "localhost"})
        with web.getresponse() as response:
            return response.headers["Set-Cookie"].partition(";")[0].encode()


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
