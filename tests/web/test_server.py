import http.client
import socket
import time

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from leveret.web import line, server
from tests.support.process import wait_until

HELLO = b"GET /hello HTTP/1.1\r\n\r\n"
CHUNKED = b"PUT /echo HTTP/1.1\r\nTransfer-Encoding: chunked\r\n"


class Answers:
    """Reads responses with the standard library's parser, sharing one buffer among them."""

    def __init__(self, client):
        self._file = client.makefile("rb")
        self.read, self.readline, self.flush = self._file.read, self._file.readline, lambda: None

    def makefile(self, mode):
        return self

    def close(self):
        pass

    def next(self, method="GET"):
        self.last = http.client.HTTPResponse(self, method=method)
        self.last.begin()
        return self.last.status, self.last.read()


@pytest.fixture
def ask(dial):
    def ask(data):
        client = dial()
        client.sendall(data)
        return Answers(client)

    return ask


def put(path, body, *headers):
    lines = [b"PUT /%b HTTP/1.1" % path, b"Content-Length: %d" % len(body), *headers]
    return b"\r\n".join(lines) + b"\r\n\r\n" + body


BODIES = st.lists(st.sampled_from([b"\r\n", HELLO, b"x" * 3000, b"\xff"]), max_size=4).map(b"".join)


@settings(max_examples=40, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(st.booleans(), BODIES), min_size=1, max_size=6), st.data())
def test_pipelined_requests_are_answered_in_order_however_they_are_cut(dial, requests, data):
    sent = b"".join(put(b"echo" if is_read else b"hello", body) for is_read, body in requests)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(sent)), max_size=8)))
    with dial() as client:
        for start, end in zip([0, *cuts], [*cuts, len(sent)], strict=True):
            client.sendall(sent[start:end])
            time.sleep(0.0005)

        answers = Answers(client)
        for is_read, body in requests:
            assert answers.next() == (200, body if is_read else b"hello ")


def test_a_request_may_come_a_byte_at_a_time(dial):
    client = dial()

    for byte in CHUNKED + b"\r\n2;x=y\r\nab\r\n1\r\nc\r\n0\r\nSum: 1\r\n\r\n" + HELLO:
        client.sendall(bytes([byte]))
        time.sleep(0.001)

    assert Answers(client).next() == (200, b"abc")


def test_a_chunked_body_keeps_the_connection_unless_a_request_is_hard_behind_it(dial):
    client, chunked = dial(), CHUNKED + b"\r\n1\r\na\r\n0\r\n\r\n"
    answers = Answers(client)

    for request, closes in [(chunked, False), (chunked + HELLO, True)]:
        client.sendall(request)
        assert (answers.next(), answers.last.will_close) == ((200, b"a"), closes)


def test_an_offer_of_http_2_is_declined(ask):
    offer = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c"

    answers = ask(put(b"echo", b"one", offer) + CHUNKED + offer + b"\r\n\r\n3\r\ntwo\r\n0\r\n\r\n")

    assert [answers.next(), answers.next()] == [(200, b"one"), (200, b"two")]


def test_a_body_is_invited_only_if_it_is_wanted(dial, ask):
    client, expect = dial(), b"Expect: 100-continue"
    client.sendall(put(b"echo", b"body", expect)[:-4])
    assert client.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    client.sendall(b"body")
    assert Answers(client).next() == (200, b"body")

    unwanted = ask(put(b"hello", b"body", expect)[:-4]).read()
    assert unwanted.startswith(b"HTTP/1.1 200 ")
    assert b"Connection: close" in unwanted


def test_a_refusal_reaches_a_client_that_is_still_sending(ask):
    assert ask(put(b"echo", bytes(8 << 20))).next()[0] == 413


@pytest.mark.parametrize(
    ("opening", "stays"),
    [
        (b"HTTP/1.0", False),
        (b"HTTP/1.0\r\nConnection: Keep-Alive", True),
        (b"HTTP/1.1\r\nConnection: close", False),
    ],
)
def test_the_client_chooses_whether_the_connection_stays(ask, opening, stays):
    answers = ask(b"GET /hello %b\r\n\r\n" % opening + HELLO)

    assert answers.next() == (200, b"hello ")
    assert answers.last.headers["Connection"] == ("keep-alive" if stays else "close")
    assert bool(answers.readline()) == stays


def test_a_large_response_arrives_whole_and_head_gets_only_its_length(ask):
    answers = ask(b"HEAD /large HTTP/1.1\r\n\r\nGET /large HTTP/1.1\r\n\r\n" + HELLO)

    assert answers.next("HEAD") == (200, b"")
    assert answers.last.headers["Content-Length"] == "7000000"
    assert answers.next() == (200, b"".join(bytes([number]) * 700_000 for number in range(10)))
    assert answers.next() == (200, b"hello ")


@pytest.mark.parametrize(("version", "stays"), [(b"1.0", False), (b"1.1", True)])
def test_a_stream_keeps_the_connection_if_it_can_mark_its_end(ask, version, stays):
    answers = ask(b"GET /stream HTTP/%b\r\nConnection: keep-alive\r\n\r\n" % version + HELLO)

    assert answers.next() == (200, b"one two")
    assert (not answers.last.will_close and answers.next() == (200, b"hello ")) == stays


def test_a_client_that_leaves_early_is_no_error(site, dial, caplog):
    for _ in range(50):
        with dial() as client:
            client.sendall(b"GET /hello HTTP/1.0\r\n\r\n")

    wait_until(lambda: site.served == 50 and not site.server.connections, "all to be let go")
    assert caplog.text == ""


def test_a_stream_that_fails_cannot_pass_for_whole(ask):
    with pytest.raises((http.client.IncompleteRead, ConnectionError)):
        ask(b"GET /stream?fail HTTP/1.1\r\n\r\n").next()


def test_a_handler_is_cancelled_when_its_client_leaves(site, dial):
    with dial() as client:
        client.sendall(b"GET /wait HTTP/1.1\r\n\r\n")

    assert site.cancelled.wait(30)


def test_requests_wait_while_a_response_is_not_read(site, ask):
    answers = ask(b"GET /large HTTP/1.1\r\n\r\n" * 50)

    answers.next()
    time.sleep(0.2)

    assert site.served < 10


@pytest.mark.parametrize("cookie", ["", "x" * 3000], ids=["one read", "two reads"])
def test_letters_that_were_not_escaped_are_taken_as_utf_8(ask, cookie):
    request = f"GET /hello?name=Zoë HTTP/1.1\r\nCookie: {cookie}\r\n\r\n"

    assert ask(request.encode()).next()[1].decode() == "hello Zoë"


def test_a_name_that_is_repeated_in_a_query_has_its_first_value(ask):
    assert ask(b"GET /hello?name=a&name=b HTTP/1.1\r\n\r\n").next() == (200, b"hello a")


def test_a_cookie_is_found_among_other_programs(ask):
    request = b'GET /cookie HTTP/1.1\r\nCookie: a={"b": [1]}; c\r\nCookie: ours=1; d=\r\n\r\n'

    assert ask(request).next() == (200, b"1")


def test_repeated_headers_are_joined(ask):
    request = b"GET /header?name= HTTP/1.1\r\nX-Word: a \r\nx-WORD:b\r\n\r\n"

    assert ask(request).next() == (200, b"a, b")


def test_a_line_break_cannot_get_into_a_header(ask, caplog):
    assert ask(b"GET /header?name=%0D%0AEvil:1 HTTP/1.1\r\nX-Word: a\r\n\r\n").read() == b""
    assert "line break" in caplog.text


BAD = [
    (b"AMQP\0\0\x09\x01", 400, "not proper HTTP"),
    (b"\x16\x03\x01\x02\x00", 400, "not proper HTTP"),
    (b"GET /hello HTTP/1.1\n\n", 400, "CRLF"),
    (b"\r\n\r\n", 400, "not a path"),
    (b"CONNECT host:1 HTTP/1.1\r\n\r\n", 400, "not a path"),
    (b"GET /hello?name=\xff HTTP/1.1\r\n\r\n", 400, "query is not UTF-8"),
    (put(b"echo", b"", b"Content-Length: 5"), 400, "Duplicate Content-Length"),
    (put(b"echo", b"", b"Transfer-Encoding: chunked"), 400, "Transfer-Encoding"),
    (b"PUT /echo HTTP/1.1\r\nTransfer-Encoding: gzip, chunked\r\n\r\n", 400, "only transfer"),
    (CHUNKED + b"\r\nzz\r\n", 400, "chunk size"),
    (CHUNKED + b"\r\n200000\r\n" + bytes(2 << 20), 413, "at most 1048576"),
    (put(b"echo", b"", *(b"X-%d: 1" % number for number in range(100))), 431, "100 headers"),
    (put(b"echo", b"", b"Cookie: " + b"x" * 33_000), 431, "32768 bytes"),
]


@pytest.mark.parametrize(("request_", "status", "cause"), BAD, ids=[each[2] for each in BAD])
def test_a_bad_request_is_told_the_cause(ask, request_, status, cause):
    answer = ask(request_).next()

    assert answer[0] == status
    assert cause in answer[1].decode()


def test_only_so_many_clients_can_have_a_large_head_at_once(site, dial, ask):
    bulky = b"GET /hello HTTP/1.1\r\nCookie: " + b"x" * 5000
    crowd = [dial() for _ in range(256)]
    for client in crowd:
        client.sendall(bulky)
    wait_until(lambda: len(site.server.with_bulky_heads) == len(crowd), "the heads to be read")

    assert ask(bulky + b"\r\n\r\n").next()[0] == 431
    assert ask(HELLO).next()[0] == 200

    crowd[0].sendall(b"\r\n\r\n")
    assert Answers(crowd[0]).next()[0] == 200
    assert ask(bulky + b"\r\n\r\n").next()[0] == 200


def test_clients_that_take_turns_each_get_their_own_answers(dial):
    clients = [dial() for _ in range(5)]
    answers = list(map(Answers, clients))

    for turn in range(20):
        for number, client in enumerate(clients):
            client.sendall(
                put(b"echo", b"%d" % turn) + b"GET /hello?name=%d HTTP/1.1\r\n\r\n" % number
            )
        for number, its in enumerate(answers):
            assert [its.next(), its.next()] == [(200, b"%d" % turn), (200, b"hello %d" % number)]


@pytest.mark.parametrize("has_company", [False, True])
def test_a_client_that_closes_its_half_is_still_answered(dial, has_company, monkeypatch):
    monkeypatch.setattr(server, "_GOODBYE_SECONDS", 5)
    other = dial()
    for _ in range(10):
        if has_company:
            other.sendall(HELLO)
            assert Answers(other).next() == (200, b"hello ")
        client = dial()
        client.sendall(HELLO + put(b"echo", b"last"))
        client.shutdown(socket.SHUT_WR)

        answers = Answers(client)
        assert [answers.next(), answers.next()] == [(200, b"hello "), (200, b"last")]


def test_an_idle_connection_is_closed(site, dial, monkeypatch):
    monkeypatch.setattr(server, "_IDLE_SECONDS", 0.05)
    site.server.patience = 1000
    client = dial()
    client.sendall(HELLO)

    assert Answers(client).next() == (200, b"hello ")
    assert client.recv(1) == b""


def test_a_client_that_takes_nothing_of_its_answer_is_dropped(site, dial, monkeypatch):
    monkeypatch.setattr(line, "_SECONDS_TO_TAKE", 0.05)
    site.server.patience = 1000
    dial().sendall(b"GET /large HTTP/1.1\r\n\r\n" * 10)

    wait_until(lambda: site.served and not site.server.connections, "the connection's end")
    assert site.served < 10
