"""Each gets a 4xx that names the cause. The shared broker's log must stay free of tracebacks."""

import json
import socket

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from conformance.support.api import part
from conformance.support.vhost import getting, message

QUEUE, PUBLISH = "queues/%2F/bad", "exchanges/%2F/amq.topic/publish"
LONG = "n" * 256


def nested(depth):
    return b'{"a":' * depth + b"1" + b"}" * depth


CASES = [
    ("DELETE", QUEUE + "?if-empty=1", None, "if-empty must be true or false"),
    ("DELETE", "exchanges/%2F/bad?if-unused=yes", None, "if-unused must be true or false"),
    ("PUT", QUEUE, b"{durable: true}", "JSON is malformed"),
    ("PUT", QUEUE, b'{"durable": tru', "truncated"),
    ("PUT", QUEUE, b"[1]", "Expected `object`"),
    ("PUT", QUEUE, "{}".encode("utf-16"), "not UTF-8"),
    ("PUT", QUEUE, b'{"arguments": {"a": "\\ud800 alone"}}', "surrogate"),
    ("PUT", QUEUE, b'{"arguments": %s}' % nested(65), "nested more than 64"),
    ("PUT", QUEUE, b'{"arguments": %s}' % nested(100_000), "nested too deeply"),
    ("PUT", QUEUE, {"durable": "maybe"}, "$.durable"),
    ("PUT", QUEUE, {"arguments": {"x-max-length": 1 << 70}}, "cannot hold"),
    ("PUT", QUEUE, {"arguments": {LONG: 1}}, "longer than 255"),
    ("PUT", "queues/%2F/%FF", {}, "not UTF-8"),
    ("PUT", "users/%ED%A0%80", {"password_hash": ""}, "not UTF-8"),
    ("GET", "queues?name=%C3", None, "not UTF-8"),
    ("PUT", "queues/%2F/%0D%0A", {}, "name is empty"),
    ("PUT", f"queues/%2F/{LONG}", {}, "longer than 255"),
    ("PUT", f"queues/%2F/{'%C3%A9' * 128}", {}, "longer than 255"),
    ("PUT", f"exchanges/%2F/{LONG}", {}, "longer than 255"),
    ("PUT", f"vhosts/{LONG}", {}, "longer than 255"),
    ("PUT", f"users/{LONG}", {"password": "p"}, "longer than 255"),
    ("PUT", "users/bad", {"tags": ""}, "needs a password"),
    ("PUT", "users/bad", {"password_hash": "", "hashing_algorithm": "rot13"}, "must be one of"),
    ("PUT", "exchanges/%2F/bad", {"type": "tropic"}, "tropic"),
    ("PUT", "global-parameters/bad", b'{"value": %s}' % nested(500), "nested more than 64"),
    ("PUT", "vhost-limits/%2F/max-queues", {"value": "many"}, "$.value"),
    ("POST", "bindings/%2F/e/amq.topic/e/amq.direct", {"routing_key": LONG}, "longer than 255"),
    ("POST", PUBLISH, {}, "`payload`"),
    ("POST", PUBLISH, message(LONG), "longer than 255"),
    ("POST", PUBLISH, message("k", "?") | {"payload_encoding": "base64"}, "not Base64"),
    ("POST", PUBLISH, message("k", priority=256), "out of range"),
    ("POST", PUBLISH, message("k", expiration="soon"), "expiration"),
    ("POST", PUBLISH, message("k", user_id="another"), "user_id"),
    ("POST", PUBLISH, message("k", headers={"CC": "k"}), "expected array"),
    ("POST", PUBLISH, message("k", headers={"h": "x" * 200_000}), "properties size"),
    ("POST", "queues/%2F/bad/get", getting(ackmode="peek"), "$.ackmode"),
    ("POST", "definitions", b"", "definitions are empty"),
    ("POST", "definitions", b'{\n"queues": [],\n}', "trailing comma before '}': line 3"),
    ("POST", "definitions", b"[]", "not a list"),
    ("POST", "definitions", b'{"\\ud800 alone": 1, "queues": []}', "surrogate pair"),
    ("POST", "definitions", b'{"queues": [{"name": NaN}]}', "queues[0]: JSON is malformed"),
    ("POST", "definitions", {"hello": 1}, "not definitions"),
    ("POST", "definitions", {"queues": {}}, "queues: Expected `array`"),
    ("GET", "queues?sort=a,b,c,d,e", None, "at most 4"),
    ("GET", "queues?columns=" + "a," * 201, None, "at most 200"),
    ("GET", "queues?use_regex=true&name=(", None, "not a valid regular expression"),
    ("GET", "queues/%2F/bad/messages?count=1001", None, "$.count"),
]


@pytest.mark.parametrize(("method", "path", "body", "cause"), CASES, ids=[c[3] for c in CASES])
def test_a_bad_request_is_told_the_cause(api, method, path, body, cause):
    reply = api.call(method, path, body)

    assert (reply.status, reply.json["error"]) == (400, "bad_request")
    assert cause in reply.reason


@pytest.mark.parametrize(
    ("method", "path", "limit"),
    [("PUT", QUEUE, 1 << 20), ("POST", PUBLISH, 20 << 20), ("POST", "definitions", 64 << 20)],
)
def test_an_oversized_body_is_refused_before_it_is_sent(api, method, path, limit):
    reply = api.call(method, path, headers={"Content-Length": str(limit + 1)})

    assert reply.status == 413
    assert str(limit) in reply.reason


def test_a_chunked_body_has_the_same_limit(api):
    body = b"%x\r\n%s\r\n0\r\n\r\n" % ((1 << 20) + 1, b" " * ((1 << 20) + 1))

    assert api.call("PUT", QUEUE, body, {"Transfer-Encoding": "chunked"}).status == 413


@pytest.mark.parametrize(
    "request_",
    [
        b"AMQP\x00\x00\x09\x01\r\n\r\n",
        b"GET /api/" + b"a" * 10_000 + b" HTTP/1.1\r\n\r\n",
        b"GET /api/whoami HTTP/1.1\r\nno colon\r\n\r\n",
        b"PUT /api/whoami HTTP/1.1\r\nContent-Length: -1\r\n\r\n",
        b"GET /api/queues/\xff HTTP/1.1\r\nHost: \xff[\r\nAuthorization: Basic \xff\r\n\r\n",
    ],
    ids=range(5),
)
def test_what_is_not_proper_http_gets_a_4xx(shared_broker, request_):
    with socket.create_connection(("127.0.0.1", shared_broker.http_port), 30) as client:
        client.sendall(request_)

        assert client.makefile("rb").readline().split()[1].startswith(b"4")


def test_unknown_paths_and_methods_are_answered_in_json(api):
    assert api.call("GET", "rabbits").json["error"] == "Object Not Found"
    reply = api.call("PATCH", QUEUE)
    assert (reply.status, "PUT" in reply.headers["Allow"]) == (405, True)


def test_a_long_or_binary_reason_still_closes_a_connection(api, vhost):
    vhost.connect()
    (found,) = api.get(f"vhosts/{vhost}/connections")
    reason = {"X-Reason": "\xff" * 1000}

    assert api.call("DELETE", f"connections/{part(found['name'])}", headers=reason).status == 204
    assert api.get(f"vhosts/{vhost}/connections") == []


def test_bytes_that_a_client_sends_as_text_can_be_shown(api, vhost):
    client = vhost.connect(connection_name=b"\xff")
    queue = client.queue({b"\xfe": b"\xfd"})
    client.channel.queue_bind(queue, "amq.fanout", "", {b"\xfc": 1})
    client.publish(b"\xff", exchange="amq.fanout", type=b"\xfe", headers={b"\xfd": b"\xfc"})

    (item,) = api.get(f"queues/{vhost}/{queue}/messages")["items"]

    assert (item["routing_key"], item["properties"]["type"]) == ("\\xff", "\\xfe")
    for listed in ("connections", "queues", "bindings", "definitions"):
        assert api.status("GET", listed) == 200


FIELDS = """
    name arguments durable type routing_key payload properties headers priority count ackmode
    pattern definition apply-to max-length value ids limit all destination queues exchanges bindings
    policies parameters component source x-queue-type x-max-priority x-delayed-type truncate
"""
WORDS = st.sampled_from(
    ["", "jobs", "amq.topic", "stream", "ack_requeue_true", "0-0", "vhost-limits"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | WORDS,
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(FIELDS.split()), inner),
    max_leaves=4,
)
VALID = {
    "PUT queues/{}/new": {},
    "PUT queues/{}/jobs/arguments": {"arguments": {}},
    "PUT exchanges/{}/new": {},
    "PUT policies/{}/p": {"pattern": "", "definition": {"max-length": 1}},
    "POST bindings/{}/e/amq.headers/q/jobs": {},
    "POST exchanges/{}/amq.default/publish": message("jobs"),
    "POST exchanges/{}/amq.headers/explain": {},
    "POST queues/{}/jobs/get": getting(),
    "POST queues/{}/jobs/messages/delete": {},
    "POST definitions/{}": {"queues": []},
}


@settings(max_examples=25, suppress_health_check=list(HealthCheck))
@given(changes=st.dictionaries(st.sampled_from(FIELDS.split()), VALUES, max_size=6))
def test_no_json_causes_an_internal_error(api, vhost, changes):
    api.call("PUT", f"queues/{vhost}/jobs")
    for request, body in VALID.items():
        method, path = request.format(vhost).split()
        assert api.status(method, path, json.dumps(body | changes).encode()) < 500
