from decimal import Decimal

import pika
import pytest

from tests.migration.brokers import counts, numbered
from tests.support.process import wait_until

STREAM = {"x-queue-type": "stream"}
FIRST = {"x-stream-offset": "first"}


def test_every_kind_of_queue_moves_in_order(pair):
    large = [bytes([number]) * 3_000_000 for number in range(14)]
    pair.source.fill("classic", numbered(1300))
    pair.source.fill("quorum", numbered(700), {"x-queue-type": "quorum"})
    pair.source.fill("a/b %2F ✓", [b"", *large])
    pair.source.fill("empty")

    assert counts(pair.migrate()) == {
        "classic": (1300, 1300, 0),
        "quorum": (700, 700, 0),
        "a/b %2F ✓": (15, 15, 0),
        "empty": (0, 0, 0),
    }
    assert pair.target.bodies("classic") == numbered(1300)
    assert pair.target.bodies("quorum") == numbered(700)
    assert pair.target.bodies("a/b %2F ✓") == [b"", *large]
    assert pair.source.count("classic") == pair.source.count("quorum") == 0


def test_properties_and_routing_key_are_kept_and_cc_routes_nothing_again(pair):
    sent = pika.BasicProperties(
        *("text/plain", "gzip", {"CC": ["other"], "n": [1, {"price": Decimal("1.50")}]}, 2, 3),
        *("correlation", "replies", "3600000", "id", 1_700_000_000, "order", "guest", "shop"),
    )
    channel = pair.source.channel()
    for queue in ("orders", "other"):
        channel.queue_declare(queue, durable=True)
        channel.queue_bind(queue, "amq.topic", "order.#")
    channel.basic_publish("", "orders", b"copied", sent)
    channel.basic_publish("amq.topic", "order.new", b"routed")
    channel.basic_publish("", "orders", b"plain")

    report = pair.migrate()

    copied, routed, plain = pair.target.take("orders")
    assert vars(copied[1]) == vars(sent)
    assert (routed[0].routing_key, routed[2]) == ("order.new", b"routed")
    assert (plain[0].exchange, plain[0].routing_key) == ("", "orders")
    assert pair.target.bodies("other") == [b"copied", b"routed"]
    assert any("not their exchange's name" in note for note in report["notes"])


def publish_as_another_user(site):
    site.add_user("secret")
    site.fill("signed")
    signed = pika.BasicProperties(user_id=site.vhost)
    site.channel(site.url_of_user("secret")).basic_publish("", "signed", b"x", signed)


def test_another_users_id_becomes_a_header(pair):
    publish_as_another_user(pair.source)

    report = pair.migrate()

    [(_, properties, _)] = pair.target.take("signed")
    assert properties.user_id is None
    assert properties.headers == {"x-original-user-id": pair.source.vhost}
    assert any("impersonator" in note for note in report["notes"])


def test_an_impersonator_keeps_another_users_id(pair):
    publish_as_another_user(pair.source)
    mover = f"{pair.source.vhost}-mover"
    pair.target.api(
        "PUT", f"users/{mover}", {"password": "p", "tags": "administrator,impersonator"}
    )

    pair.migrate("--to", pair.target.root_url.replace("guest:guest", f"{mover}:p"))

    pair.target.api("DELETE", f"users/{mover}")
    assert pair.target.take("signed")[0][1].user_id == pair.source.vhost


def test_an_auto_delete_queue_is_emptied_but_not_deleted(pair):
    pair.source.fill("fleeting", numbered(20), auto_delete=True)

    pair.migrate()

    assert pair.source.count("fleeting") == 0
    assert pair.target.bodies("fleeting") == numbered(20)


def test_a_stream_is_copied_and_a_second_run_adds_only_what_is_new(pair):
    def append(bodies):
        for body in bodies:
            channel.basic_publish("", "events", body)

    channel = pair.source.channel()
    channel.queue_declare("events", durable=True, arguments=STREAM)
    append(numbered(20))
    first = pair.migrate()
    append(numbered(5, start=20))
    second = pair.migrate()

    assert [report["queues"][0]["moved"] for report in (first, second)] == [20, 5]
    assert pair.target.bodies("events", 25, FIRST) == numbered(25)
    assert pair.source.bodies("events", 25, FIRST) == numbered(25)


def test_a_stream_is_not_appended_to_one_with_a_history_of_its_own(pair):
    pair.target.create()
    for site in pair:
        channel = site.channel()
        channel.queue_declare("events", durable=True, arguments=STREAM)
        channel.basic_publish("", "events", b"x")

    [row] = pair.migrate(status=1)["queues"]

    assert row["moved"] == 0
    assert "has other messages" in row["problem"]


def test_what_the_target_refuses_stays_on_the_source(pair):
    pair.source.fill("jobs", numbered(10))
    pair.target.create()
    pair.target.fill("jobs", arguments={"x-max-length": 4, "x-overflow": "reject-publish"})

    report = pair.migrate(status=1)

    assert "refused a message" in report["not_carried"][0]
    assert pair.target.bodies("jobs") == numbered(4)
    assert pair.source.bodies("jobs") == numbered(6, start=4)


def test_a_length_limit_on_the_target_discards_nothing(pair):
    pair.target.create()
    pair.target.api("PUT", "policies/{v}/p", {"pattern": "policy", "definition": {"max-length": 4}})
    limits = {"count": {"x-max-length": 4}, "bytes": {"x-max-length-bytes": 4}, "policy": {}}
    for queue, limit in limits.items():
        pair.source.fill(queue, numbered(3))
        pair.target.fill(queue, [b"a", b"b"], limit)

    report = pair.migrate(status=1)

    assert ["would discard" in problem for problem in report["not_carried"]] == [True] * 3
    for queue in limits:
        assert pair.source.bodies(queue) == numbered(3)
        assert pair.target.bodies(queue) == [b"a", b"b"]


def test_a_queue_too_large_for_the_target_is_not_moved_in_part(pair):
    pair.target.create()
    pair.target.fill("jobs", arguments={"x-max-length-bytes": 1000})
    pair.source.fill("jobs", [b"x"] * 1001)  # several batches, of which the first would fit

    report = pair.migrate(status=1)

    assert "would discard" in report["not_carried"][0]
    assert counts(report) == {"jobs": (1001, 0, 1001)}


def test_a_ttl_on_the_target_discards_nothing(pair):
    pair.target.create()
    pair.target.api("PUT", "policies/{v}/p", {"pattern": "p", "definition": {"message-ttl": 0}})
    hour = {"x-message-ttl": 3_600_000}
    pair.source.fill("shorter", numbered(3), hour)
    pair.target.fill("shorter", arguments={"x-message-ttl": 0})
    pair.source.fill("dead-end", numbered(3), hour | {"x-dead-letter-exchange": ""})
    pair.target.fill("dead-end", arguments=hour)
    pair.source.fill("same", numbered(3), hour)
    pair.source.fill("policy", numbered(3))
    wait_until(lambda: "effective_policy_definition" in pair.source.api("GET", "queues/{v}/policy"))

    report = pair.migrate(status=1)

    kept = dict.fromkeys(("shorter", "dead-end", "policy"), (3, 0, 3))
    assert counts(report) == kept | {"same": (3, 3, 0)}
    assert ["would discard" in problem for problem in report["not_carried"]] == [True] * 3


@pytest.mark.parametrize("pair", ["leveret-to-leveret"], indirect=True)
def test_nothing_is_left_to_expire_into_an_exchange_that_did_not_arrive(pair):
    channel, hour = pair.source.channel(), pika.BasicProperties(expiration="3600000")
    lost = {"x-dead-letter-exchange": "leveret.moved.x"}  # a name that is never carried
    channel.exchange_declare("leveret.moved.x", durable=True)
    pair.source.fill("queue's", numbered(1), lost | {"x-message-ttl": 3_600_000})
    pair.source.fill("no-ttl", numbered(1), lost)
    for queue, arguments in (("own", lost), ("kept", {"x-dead-letter-exchange": "amq.topic"})):
        pair.source.fill(queue, arguments=arguments)
        channel.basic_publish("", queue, b"0", hour)

    report = pair.migrate(status=1)

    stayed = dict.fromkeys(("queue's", "own"), (1, 0, 1))
    assert counts(report) == stayed | dict.fromkeys(("no-ttl", "kept"), (1, 1, 0))
    assert ["no dead-letter exchange" in each for each in report["not_carried"]] == [True] * 2


@pytest.mark.parametrize("pair", ["leveret-to-leveret"], indirect=True)
def test_a_queue_that_would_not_last_on_the_target_gets_nothing(pair):
    pair.target.create()
    frail = {
        "expiring": {"durable": True, "arguments": {"x-expires": 600_000}},
        "transient": {"durable": False},
        "auto-delete": {"durable": True, "auto_delete": True},
    }
    for queue, declaration in frail.items():
        pair.source.fill(queue, numbered(3))
        pair.target.api("PUT", f"queues/{{v}}/{queue}", declaration)
    pair.source.fill("same", numbered(3), {"x-expires": 600_000})

    report = pair.migrate(status=1)

    assert counts(report) == dict.fromkeys(frail, (3, 0, 3)) | {"same": (3, 3, 0)}
    assert ["would discard" in problem for problem in report["not_carried"]] == [True] * 3
    assert ["'same'" in note for note in report["notes"] if "within 600 s" in note] == [True]


@pytest.mark.parametrize("pair", ["leveret-to-leveret"], indirect=True)
def test_messages_without_room_do_not_use_up_their_delivery_limit(pair):
    pair.source.fill("jobs", numbered(3), {"x-delivery-limit": 0})
    pair.target.create()
    pair.target.fill("jobs", arguments={"x-max-length-bytes": 2})

    pair.migrate(status=1)

    assert pair.source.bodies("jobs") == numbered(3)


def test_held_messages_and_exclusive_queues_are_named(pair):
    pair.source.fill("jobs", numbered(3))
    worker = pair.source.channel()
    worker.basic_get("jobs")
    worker.queue_declare("private", exclusive=True)
    wait_until(lambda: pair.source.api("GET", "queues/{v}/jobs").get("messages_unacknowledged"))

    report = pair.migrate(status=1)

    assert counts(report) == {"jobs": (2, 2, 0)}
    assert "1 unacknowledged" in report["not_carried"][0]
    assert any("'private'" in note and "exclusive" in note for note in report["notes"])


@pytest.mark.parametrize("pair", ["leveret-to-leveret"], indirect=True)
def test_messages_that_are_not_due_are_named(pair):
    pair.source.fill("jobs", numbered(1), {"x-delayed-retry-min": 3_600_000})
    channel = pair.source.channel()
    channel.basic_reject(channel.basic_get("jobs")[0].delivery_tag)
    channel.exchange_declare("later", "x-delayed-message", arguments={"x-delayed-type": "direct"})
    channel.basic_publish("later", "", b"", pika.BasicProperties(headers={"x-delay": 3_600_000}))

    delayed, retried = pair.migrate(status=1)["not_carried"]

    assert delayed.startswith("1 delayed messages of exchange 'later'")
    assert "1 messages are waiting on the source to be retried" in retried
