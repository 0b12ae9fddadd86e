import socket
from types import SimpleNamespace

import pytest

from leveret.client.url import parse_url
from leveret.migration.definitions import Definitions
from leveret.migration.report import Report
from leveret.migration.side import http_endpoint
from tests.migration.brokers import Pair, Site, counts, numbered

only_leveret = pytest.mark.parametrize("pair", ["leveret-to-leveret"], indirect=True)


def test_users_policies_and_routing_work_on_the_target(pair):
    source, target = pair
    source.add_user("secret")
    source.api("PUT", "policies/{v}/brief", {"pattern": "^x", "definition": {"message-ttl": 5}})
    source.fill("eu", arguments={"x-max-priority": 5})
    channel = source.channel()
    channel.exchange_declare("orders", "topic", durable=True)
    channel.exchange_bind("amq.fanout", "orders", "eu.#")
    channel.queue_bind("eu", "amq.fanout")

    report = pair.migrate()

    target.channel(target.url_of_user("secret")).basic_publish("orders", "eu.new", b"order")
    assert target.bodies("eu") == [b"order"]
    assert target.api("GET", "queues/{v}/eu")["arguments"]["x-max-priority"] == 5
    assert target.api("GET", "policies/{v}/brief")["definition"] == {"message-ttl": 5}
    assert report["definitions"].items() >= {"users": 1, "exchanges": 1, "bindings": 2}.items()
    assert pair.migrate()["definitions"] == {}


@only_leveret
def test_the_targets_warnings_are_noted(pair):
    pair.source.fill("orders", arguments={"x-queue-type": "quorum"})

    assert any("single copy here: 'orders'" in note for note in pair.migrate()["notes"])


def test_a_user_that_the_target_has_keeps_its_password(pair):
    pair.source.add_user("old")
    pair.target.create()
    pair.target.add_user("new")

    report = pair.migrate()

    assert pair.target.channel(pair.target.url_of_user("new")).is_open
    assert any(f"user '{pair.source.vhost}'" in note for note in report["notes"])


@pytest.mark.rabbitmq
@pytest.mark.parametrize("pair", ["leveret-to-rabbitmq"], indirect=True)
def test_what_rabbitmq_lacks_is_named_and_the_rest_is_carried(pair):
    channel = pair.source.channel()
    channel.exchange_declare("later", "x-delayed-message", arguments={"x-delayed-type": "direct"})
    channel.exchange_declare("now", "direct")
    pair.source.fill("jobs", numbered(2))
    for exchange in ("later", "now"):
        channel.queue_bind("jobs", exchange)

    report = pair.migrate(status=1)

    exchange, binding = report["not_carried"]
    assert exchange.startswith("exchange 'later'")
    assert binding.startswith("binding of 'later' to 'jobs'")
    assert report["definitions"]["exchanges"] == report["definitions"]["bindings"] == 1
    assert pair.target.bodies("jobs") == numbered(2)


@pytest.mark.rabbitmq
@pytest.mark.parametrize("pair", ["leveret-to-rabbitmq"], indirect=True)
def test_a_password_that_rabbitmq_cannot_check_is_named(pair):
    pair.source.api("PUT", "users/{v}", {"password": "secret", "tags": "monitoring"})
    pair.source.permit(pair.source.vhost)

    [problem] = pair.migrate(status=1)["not_carried"]

    assert problem.startswith(f"password of user '{pair.source.vhost}'")
    user = pair.target.api("GET", "users/{v}")
    assert (user["tags"], user["password_hash"]) == (["monitoring"], "")


@pytest.mark.rabbitmq
@pytest.mark.parametrize("pair", ["leveret-to-rabbitmq"], indirect=True)
def test_a_queue_that_rabbitmq_refuses_moves_once_it_is_declared_there(pair):
    pair.source.fill("limited", numbered(2), {"x-delivery-limit": 3})

    assert "invalid arg 'x-delivery-limit'" in pair.migrate(status=1)["not_carried"][0]
    pair.target.fill("limited")
    pair.migrate()

    assert pair.target.bodies("limited") == numbered(2)


async def test_a_shovel_is_named_without_the_password_in_it():
    def exporting(**definitions):
        async def get(path):
            return {"vhosts": [{"name": "/"}], **definitions}

        return SimpleNamespace(url=parse_url("amqp://broker"), get=get)

    shovel = {"vhost": "/", "component": "shovel", "name": "feed"}
    source = exporting(parameters=[shovel | {"value": {"src-uri": "amqp://u:secret@far"}}])
    report = Report()

    await Definitions(source, exporting(), report).copy(dry_run=True)

    [problem] = report.problems()
    assert problem.startswith("shovel 'feed' in vhost '/'")
    assert "secret" not in problem
    assert "parameters" not in report.definitions


def test_a_dry_run_counts_and_changes_nothing(pair):
    pair.source.fill("jobs", numbered(3))

    report = pair.migrate("--dry-run")

    assert counts(report) == {"jobs": (3, 0, 3)}
    assert report["definitions"]["queues"] == 1
    assert pair.target.api("GET", "vhosts/{v}") is None
    assert [method.redelivered for method, _, _ in pair.source.take("jobs")] == [False] * 3


@only_leveret
def test_the_target_url_can_rename_the_vhost(pair):
    pair.source.fill("jobs", numbered(3))
    pair.target.vhost += "/renamed"

    pair.migrate("--to", pair.target.url)

    assert pair.target.bodies("jobs") == numbered(3)


def test_without_a_vhost_in_the_url_all_of_them_move(start_broker):
    source, target = start_broker(), start_broker()
    pairs = [Pair(Site(source), Site(target)) for _ in range(2)]
    for each, vhost in zip(pairs, ("/", "shop"), strict=True):
        each.source.vhost = each.target.vhost = vhost
        each.source.create()
        each.source.fill("jobs\x1b[2J", [vhost.encode()])

    done = pairs[0].run("--from", pairs[0].source.root_url)

    assert done.returncode == 0
    assert [each.target.bodies("jobs\x1b[2J") for each in pairs] == [[b"/"], [b"shop"]]
    assert "1           1           0  jobs\\x1b[2J in shop" in done.stdout


@only_leveret
def test_a_broker_is_not_moved_into_itself(pair):
    pair.source.fill("jobs", numbered(3))
    another_name = pair.source.root_url.replace("127.0.0.1", "localhost")

    report = pair.migrate("--to", another_name, "--to-http", pair.source.http_url, status=1)

    assert "the same vhost" in report["not_carried"][0]
    assert counts(report) == {"jobs": (3, 0, 3)}


@only_leveret
def test_mistakes_are_explained_without_the_password(pair):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        mistakes = {
            "needs the right password": ["--from", pair.source.url_of_user("secret")],
            "has no vhost 'absent'": ["--from", f"{pair.source.root_url}/absent"],
            "--from must name": ["--from", pair.source.root_url, "--to", pair.target.url],
            "--to-http has": ["--to-http", f"http://127.0.0.1:{closed.getsockname()[1]}"],
            "--to-http must be like": ["--to-http", pair.target.url_of_user("secret")],
        }
        for cause, options in mistakes.items():
            done = pair.run(*options)
            assert done.returncode in (1, 3)
            assert done.stdout == ""
            assert cause in done.stderr
            assert "secret" not in done.stderr


@pytest.mark.parametrize(
    ("url", "given", "expected"),
    [
        ("amqp://u:p@old", None, "http://old:15672"),
        ("amqps://old/shop", None, "https://old:15671"),
        ("amqp://[::1]:5673", None, "http://[::1]:15673"),
        ("amqp://old", "https://old/rabbit/api/", "https://old/rabbit"),
    ],
)
def test_the_http_address_follows_from_the_url_unless_it_is_given(url, given, expected):
    assert str(http_endpoint(parse_url(url), given, "--from-http")) == expected
