import time

import pytest
from pika.spec import Basic

from conformance.support import frames
from conformance.support.client import bodies, dead_letters_to
from conformance.support.fields import Field, nested_table, only_headers, read_headers, table
from conformance.support.rules import differs, extension, on, on_all_queues, on_classic_queues

pytestmark = extension("dead-letter exchanges")

AT_LEAST_ONCE = {"x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish"}


def deaths(message):
    return [
        (entry["queue"], entry["reason"], entry["count"]) for entry in message.headers["x-death"]
    ]


@pytest.fixture
def dead_letter_of(wire):
    """Rejects a message with these properties. Returns its queue, and the dead letter."""

    def dead_letter_of(properties):
        dead = wire.queue()
        queue = wire.queue(dead_letters_to(dead))
        wire.publish(queue, b"body", properties)
        wire.send(Basic.Reject(wire.get(queue, no_ack=False).method.delivery_tag, requeue=False))
        return queue, wire.get(dead)

    return dead_letter_of


@on_all_queues
@pytest.mark.parametrize(
    ("reason", "arguments"),
    [("rejected", {}), ("expired", {"x-message-ttl": 1}), ("maxlen", {"x-max-length": 0})],
)
def test_a_dead_letter_says_where_and_why_it_died(client, reason, arguments):
    queue, dead = client.queue_with_dead_letters(arguments, holding=["job"])
    if reason == "rejected":
        client.discard_next(queue)

    [message] = client.take(dead, 1)

    assert message.body == "job"
    assert deaths(message) == [(queue, reason, 1)]
    assert client.count(queue) == 0


def test_a_dead_letter_is_new_to_its_next_queue(client):
    queue, dead = client.queue_with_dead_letters(holding=["job"])
    client.requeue_next(queue)

    client.discard_next(queue)

    assert not client.get(dead).redelivered


def test_the_death_headers_and_their_types(dead_letter_of):
    queue, letter = dead_letter_of(frames.properties(expiration="600000"))

    headers = read_headers(letter.properties)
    array = headers.pop("x-death")
    [(entry_type, entry)] = array.value
    died = entry.pop("time")
    assert (array.type, entry_type, died.type) == ("A", "F", "T")
    assert died.value == pytest.approx(time.time(), abs=600)
    assert entry == {
        "count": Field("l", 1),
        "reason": Field("S", "rejected"),
        "queue": Field("S", queue),
        "exchange": Field("S", ""),
        "routing-keys": Field("A", [Field("S", queue)]),
        "original-expiration": Field("S", "600000"),
    }
    assert headers == {
        f"x-{which}-death-{key}": entry[key]
        for which in ("first", "last")
        for key in ("queue", "reason", "exchange")
    }


@pytest.mark.parametrize(
    "header",
    [
        pytest.param({"a": Field("l", 1)}, id="wide integer"),
        pytest.param({"a": 0.1}, id="double"),
        pytest.param({b"\xff": Field("S", b"\xfe")}, id="binary"),
        pytest.param({"a": Field("F", nested_table(1000))}, id="1000 deep"),
    ],
)
def test_other_headers_survive_byte_for_byte(dead_letter_of, header):
    _, letter = dead_letter_of(only_headers(table(header)))

    assert table(header)[4:] in letter.properties


@on_all_queues
def test_a_dead_letter_keeps_its_properties_but_not_its_expiration(client):
    queue, dead = client.queue_with_dead_letters()
    client.publish(queue, content_type="text/plain", priority=3, expiration="1", app_id="shop")

    kept = client.get(dead).properties

    assert (kept.content_type, kept.priority, kept.app_id) == ("text/plain", 3, "shop")
    assert kept.expiration is None


@on_all_queues
@pytest.mark.parametrize("new_key", [None, "replaced"])
def test_a_dead_letter_keeps_its_key_unless_the_queue_sets_one(client, new_key):
    source, graveyard = client.exchange("fanout"), client.exchange()
    dead = client.bound_queue(graveyard, new_key or "original")
    key_argument = {"x-dead-letter-routing-key": new_key} if new_key else {}
    queue = client.queue({"x-dead-letter-exchange": graveyard} | key_argument)
    client.channel.queue_bind(queue, source)
    client.publish("original", exchange=source)

    client.discard_next(queue)

    message = client.get(dead)
    assert (message.method.exchange, message.method.routing_key) == (
        graveyard,
        new_key or "original",
    )
    [entry] = message.headers["x-death"]
    assert (entry["exchange"], entry["routing-keys"]) == (source, ["original"])


def test_a_dead_letter_is_routed_by_its_cc_keys_too(client):
    graveyard = client.exchange()
    dead = client.bound_queue(graveyard, "copy")
    queue = client.queue({"x-dead-letter-exchange": graveyard})
    client.publish(queue, headers={"CC": ["copy"]})

    client.discard_next(queue)

    assert client.get(dead).headers["x-death"][0]["routing-keys"] == [queue, "copy"]


@on_all_queues
def test_a_multiple_nack_dead_letters_in_order(client):
    queue, dead = client.queue_with_dead_letters(holding="abc")
    last = client.consume(queue).take(3)[-1]

    client.channel.basic_nack(last.tag, multiple=True, requeue=False)

    assert bodies(client.take(dead, 3)) == ["a", "b", "c"]


@on_classic_queues
def test_acks_and_purges_make_no_dead_letters(client):
    queue, dead = client.queue_with_dead_letters(holding=["acked", "purged"])
    client.channel.basic_ack(client.get(queue).tag)
    client.channel.queue_purge(queue)

    client.publish(queue, "rejected")
    client.discard_next(queue)

    assert bodies(client.take(dead, 1)) == ["rejected"]


def test_a_missing_dead_letter_exchange_drops_the_message(client, name):
    queue = client.queue({"x-dead-letter-exchange": name()}, holding="ab")

    client.discard_next(queue)

    assert client.drain(queue) == ["b"]


@on_all_queues
def test_a_loop_with_a_rejection_continues_and_counts_each_death_latest_first(client, name):
    work = name()
    wait = client.queue({"x-message-ttl": 1} | dead_letters_to(work))
    client.queue(dead_letters_to(wait), holding=["job"], name=work)

    for _ in range(3):
        client.discard_next(work)

    message = client.get(work)
    assert deaths(message) == [(wait, "expired", 3), (work, "rejected", 3)]
    assert message.headers["x-first-death-queue"] == work
    assert message.headers["x-last-death-queue"] == wait


def test_deaths_republished_by_a_client_are_counted_afresh(client):
    queue, dead = client.queue_with_dead_letters(holding=["job"])
    client.discard_next(queue)
    client.publish(queue, "job", headers=client.get(dead).headers)

    client.discard_next(queue)

    assert deaths(client.get(dead)) == [(queue, "rejected", 1)]


@on_classic_queues
@pytest.mark.parametrize("arguments", [{"x-message-ttl": 1}, {"x-max-length": 0}], ids=str)
def test_a_loop_without_a_rejection_is_cut(client, arguments):
    loop = client.exchange("fanout")
    witness = client.bound_queue(loop)
    queue = client.queue({"x-dead-letter-exchange": loop} | arguments)
    client.channel.queue_bind(queue, loop)

    client.publish(queue, "once")

    client.await_count(witness, 1)
    client.let_pass(50)
    assert (client.count(queue), client.count(witness)) == (0, 1)


@extension("at-least-once dead-lettering")
@on("quorum")
def test_at_least_once_delivers_to_a_target_that_is_ready(client):
    queue, dead = client.queue_with_dead_letters(AT_LEAST_ONCE, holding=["job"])

    client.discard_next(queue)

    assert deaths(client.get(dead)) == [(queue, "rejected", 1)]


@extension("at-least-once dead-lettering")
@on("quorum")
@differs("RabbitMQ tries again only after three minutes")
@pytest.mark.parametrize("obstacle", ["missing", "full"])
def test_at_least_once_waits_for_a_target_that_cannot_take_the_message(client, name, obstacle):
    dead = name()
    if obstacle == "full":
        arguments = {"x-max-length": 1, "x-overflow": "reject-publish"}
        client.channel.queue_declare(dead, arguments=arguments)
        client.publish(dead, "in the way")
    queue = client.queue(AT_LEAST_ONCE | dead_letters_to(dead), holding=["job"])
    client.discard_next(queue)
    client.let_pass(50)

    if obstacle == "full":
        client.channel.queue_purge(dead)
    else:
        client.queue(name=dead)

    assert bodies(client.take(dead, 1)) == ["job"]
