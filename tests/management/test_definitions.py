import json
from pathlib import Path

import pika
import pytest

from conformance.support.api import Api
from tests.support.api import failing_journal, vhost_in
from tests.support.process import BrokerProcess, wait_until

SAMPLE = Path(__file__).with_name("sample-definitions.json")


def sample(vhost="library"):
    return json.loads(SAMPLE.read_text().replace('"library"', f'"{vhost}"'))


def names(rows):
    return [row["name"] for row in rows]


def test_definitions_load_at_every_start_and_their_users_take_the_place_of_guest(start_broker):
    broker = start_broker("--definitions", SAMPLE)
    api = Api(broker.http_url, "librarian", "shelf")
    kiosk = pika.URLParameters(f"amqp://kiosk:stamp@127.0.0.1:{broker.port}/library")
    with pika.BlockingConnection(kiosk) as connection:
        channel = connection.channel()
        channel.basic_publish("desk", "loan.1", b"", pika.BasicProperties(delivery_mode=2))
    api.delete("exchanges/library/lost")

    broker.stop()
    broker.start()

    loans = api.get("queues/library/loans")
    assert (loans["messages"], loans["policy"], loans["operator_policy"]) == (1, "overdue", "cap")
    assert len(api.get("exchanges/library/lost/bindings/source")) == 1
    assert names(api.get("users")) == ["kiosk", "librarian"]
    assert api.get("cluster-name") == {"name": "town-library"}


def test_an_export_imports_into_another_broker_unchanged(broker, start_broker, tmp_path):
    Api(broker.http_url).post("definitions", sample())
    exported = Api(broker.http_url).get("definitions")
    (tmp_path / "export.json").write_text(json.dumps(exported))

    other = start_broker("--definitions", tmp_path)

    assert Api(other.http_url, "librarian", "shelf").get("definitions") == exported
    kiosk = exported["users"][1]
    assert kiosk["password_hash"] == sample()["users"][1]["password_hash"]
    assert kiosk["limits"] == {"max-connections": 5}


def test_a_bad_file_stops_the_start_and_is_named(tmp_path):
    (tmp_path / "bad.json").write_text('{"queues": [{"name": "q", "vhost": "missing"}]}')
    broker = BrokerProcess(tmp_path, ["--definitions", tmp_path / "bad.json"])

    broker.launch()

    assert broker.process.wait(60) == 2
    assert "bad.json: queues[0] ('q'): no vhost 'missing'" in broker.log()


@pytest.mark.parametrize(
    ("section", "fault", "cause"),
    [
        ("users", {"password_hash": "!"}, "users[1]: password_hash is not Base64"),
        ("users", {"limits": {"max-legs": 4}}, "users[1] ('kiosk'): unknown limit 'max-legs'"),
        ("permissions", {"user": "ghost"}, "permissions[1]: no user 'ghost'"),
        ("topic_permissions", {"read": "("}, "not a valid regular expression"),
        ("policies", {"definition": {"ttl": 1}}, "policies[0] ('overdue'): 'ttl'"),
        ("exchanges", {"type": "x-random"}, "x-random"),
        ("queues", {"arguments": {"x-message-ttl": "1"}}, "invalid arg 'x-message-ttl'"),
        ("queues", {"name": "loans"}, "inequivalent arg 'x-max-priority'"),
        ("queues", {"durable": "perhaps"}, "queues[1]: Expected `bool`"),
        ("bindings", {"destination": "ghost"}, "bindings[2]: no queue 'ghost'"),
        ("parameters", {"component": "vhost-limits", "value": {"max-queues": 1}}, "its limit, 1"),
    ],
)
def test_one_fault_anywhere_is_located_and_nothing_is_imported(api, section, fault, cause):
    document, before = sample(), api.get("definitions")
    document[section][-1] |= fault

    reply = api.call("POST", "definitions", document)

    assert reply.status == 400
    assert cause in reply.reason
    assert api.get("definitions") == before


@pytest.mark.parametrize("killed", [True, False], ids=["killed", "left running"])
def test_an_import_stopped_between_catalog_and_journal_is_finished(broker, killed):
    vhost = vhost_in(broker)
    api, document = vhost.api, sample(vhost.name)

    with failing_journal(broker, vhost):
        reply = api.call("POST", "definitions", document)
        assert "will be finished" in reply.reason
        assert reply.status == 503
        assert "kiosk" in names(api.get("users"))
        if killed:
            broker.kill()
    if killed:
        broker.start()
    else:
        wait_until(lambda: api.status("GET", f"bindings/{vhost}/e/lost/q/r%C3%A9serve/~") == 200)

    assert len(api.get(f"definitions/{vhost}")["bindings"]) == 3


def test_so_is_a_long_one_in_order_and_only_once(broker):
    vhost = vhost_in(broker)
    api, queues = vhost.api, [f"q{number}" for number in range(2500)]
    document = {
        "queues": [{"name": name} for name in queues],
        "bindings": [{"source": "amq.fanout", "destination": name} for name in reversed(queues)],
    }

    with failing_journal(broker, vhost):
        assert api.call("POST", f"definitions/{vhost}", document).status == 503
        broker.kill()
    broker.start()
    assert len(api.get(f"definitions/{vhost}")["bindings"]) == len(queues)

    api.delete(f"queues/{vhost}/{queues[-1]}")
    broker.stop()
    broker.start()
    assert api.status("GET", f"queues/{vhost}/{queues[-1]}") == 404


def test_a_finished_import_is_not_repeated_by_a_restart(broker):
    api = Api(broker.http_url)
    api.post("definitions", sample())
    api.delete("queues/library/loans")

    broker.kill()
    broker.start()

    assert names(api.get("queues/library")) == ["r\u00e9serve"]


def test_what_works_differently_here_is_reported_by_name(api, vhost, shared_broker):
    document = {
        "parameters": [
            {"component": "shovel", "name": "to-archive", "value": {}},
            {"component": "federation-upstream", "name": "head-office", "value": {}},
        ],
        "policies": [
            {"name": "mirrored", "pattern": "^ha", "definition": {"ha-mode": "all"}},
            {"name": "federated", "pattern": "", "definition": {"federation-upstream-set": "all"}},
        ],
        "queues": [{"name": "ledger", "arguments": {"x-queue-type": "quorum"}}],
        "qeues": [],
    }

    warnings = api.post(f"definitions/{vhost}", document)["warnings"]

    expected = ["qeues", "to-archive", "head-office", "mirrored", "federated", "ledger"]
    for name, warning in zip(expected, warnings, strict=True):
        assert f"'{name}'" in warning
        assert warning in shared_broker.log()
    assert all("single copy" in warnings[index] for index in (3, 5))
    assert api.get(f"queues/{vhost}/ledger")["type"] == "quorum"


def test_a_shovel_cannot_be_added_alone(api, vhost):
    reply = api.call("PUT", f"parameters/shovel/{vhost}/mover", {"value": {}})

    assert (reply.status, reply.reason) == (400, "Leveret does not run shovel 'mover'")


def test_a_file_may_come_from_windows_or_as_a_large_upload(api, vhost):
    api.post(f"definitions/{vhost}", b'\xef\xbb\xbf{\r\n"queues": [{"name": "a"}]\r\n}\r\n')
    upload = b'--b\r\nContent-Disposition: form-data; name="file"; filename="d.json"\r\n\r\n'
    upload += b'{"queues": [{"name": "b"}]}' + b" " * (2 << 20) + b"\r\n--b--\r\n"
    form = {"Content-Type": "multipart/form-data; boundary=b"}

    assert api.call("POST", f"definitions/{vhost}", upload, form).status == 204
    assert api.call("POST", f"definitions/{vhost}", upload[:90], form).status == 400

    assert names(api.get(f"queues/{vhost}")) == ["a", "b"]
