import time

import pytest

from tests.support.api import fill, vhost_in
from tests.support.console import Visitor
from tests.support.process import wait_until


def browse(api, path, **query):
    """Follows `next` to the end."""
    start = ""
    while start is not None:
        page = api.get(f"{path}/messages", start=start, **query)
        yield from page["items"]
        start = page["next"]


def payloads(items):
    return [item["payload"] for item in items]


@pytest.fixture
def client(vhost):
    return vhost.connect()


@pytest.fixture
def jobs(vhost):
    return vhost.queue("jobs")


def test_browsing_leaves_the_queue_as_it_was(api, client, jobs):
    client.fill("jobs", "abcde")
    client.get("jobs")

    items = list(browse(api, jobs, count=2))

    assert payloads(items) == list("abcde")
    assert [item["status"] for item in items] == ["unacked"] + ["ready"] * 4
    rest = client.take("jobs", 4)
    assert [(each.body, each.redelivered) for each in rest] == [(body, False) for body in "bcde"]


def test_priorities_are_shown_in_the_order_of_delivery(api, vhost, client):
    queue = vhost.queue("jobs", {"x-max-priority": 9})
    for body, priority in zip("abcd", (1, 9, 0, 9), strict=True):
        client.publish("jobs", body, priority=priority)

    assert payloads(browse(api, queue, count=1)) == client.drain("jobs") == list("bdac")


@pytest.mark.parametrize(
    ("search", "found"),
    [
        ({"routing_key": "eu."}, ["plain text"]),
        ({"header": "tenant"}, ["plain text", "other words"]),
        ({"header": "tenant=blue"}, ["other words"]),
        ({"header": "attempt=7"}, ["caf\u00e9"]),
        ({"body": "\u00e9"}, ["caf\u00e9"]),
        ({"text": "tenant"}, ["plain text", "other words"]),
        ({"header": "tenant", "body": "words"}, ["other words"]),
        ({"body": "absent"}, []),
    ],
    ids=str,
)
def test_searching(api, vhost, client, jobs, search, found):
    vhost.bind("amq.fanout", "jobs")
    client.publish("eu.order", "plain text", "amq.fanout", headers={"tenant": "red"})
    client.publish("us.order", "other words", "amq.fanout", headers={"tenant": "blue"})
    client.publish("us.order", "caf\u00e9", "amq.fanout", headers={"attempt": 7})

    assert payloads(browse(api, jobs, **search)) == found


def test_a_waiting_retry_shows_its_due_time_and_can_be_moved(api, vhost, client, jobs):
    retrying = vhost.queue("retrying", {"x-delayed-retry-min": 3_600_000})
    client.publish("retrying", "a")
    client.requeue_next("retrying")
    client.count("retrying")

    (item,) = browse(api, retrying)

    assert (item["status"], item["delivery_count"]) == ("waiting to be retried", 1)
    assert item["due"] / 1000 - time.time() == pytest.approx(3600, abs=180)
    assert api.post(f"{retrying}/messages/move", {"all": True, "destination": "jobs"})["count"] == 1
    assert client.drain("jobs") == ["a"]
    assert api.get(retrying, columns="messages,messages_waiting") == {
        "messages": 0,
        "messages_waiting": 0,
    }


def test_delayed_messages_show_their_due_times_and_can_be_deleted(api, vhost, client):
    exchange = vhost.exchange("later", "x-delayed-message", {"x-delayed-type": "topic"})
    client.fill("key", "ab", exchange="later", headers={"x-delay": 3_600_000})

    first, _ = browse(api, exchange)

    assert first["status"] == "delayed"
    assert first["due"] / 1000 - time.time() == pytest.approx(3600, abs=180)
    api.post(f"{exchange}/messages/delete", {"ids": [first["id"]]})
    assert payloads(browse(api, exchange)) == ["b"]


def test_delayed_messages_are_shown_and_deleted_only_on_topics_that_may_be_read(api, vhost, client):
    exchange = vhost.exchange("later", "x-delayed-message", {"x-delayed-type": "topic"})
    for key in ("private", "public"):
        client.fill(key, [key], exchange="later", headers={"x-delay": 3_600_000})
    user = vhost.user()
    vhost.permit_topics(user, "later", read="^public")
    private, public = (item["id"] for item in browse(api, exchange))
    visitor = Visitor(api.url).log_in(user.user, user.password)

    def download(wanted):
        return visitor.get("body", vhost=vhost.name, name="later", delayed=1, id=wanted).status

    assert payloads(browse(user, exchange)) == ["public"]
    assert (download(private), download(public)) == (404, 200)
    assert user.post(f"{exchange}/messages/delete", {"ids": [private]})["count"] == 0
    assert user.post(f"{exchange}/messages/delete", {"all": True})["count"] == 1
    assert payloads(browse(api, exchange)) == ["private"]


def test_a_stream_can_be_browsed_but_not_taken_from(api, vhost, client):
    stream = vhost.queue("log", {"x-queue-type": "stream"})
    client.fill("log", "ab")

    assert payloads(browse(api, stream)) == ["a", "b"]
    assert api.status("POST", f"{stream}/messages/delete", {"all": True}) == 400


def test_messages_are_deleted_by_id_by_search_or_by_number(api, client, jobs):
    client.fill("jobs", ["a", "b", "poison 1", "c", "poison 2", "d"])
    ids = [item["id"] for item in browse(api, jobs)]

    for choice, count in (({"ids": ids[1:2]}, 1), ({"body": "poison"}, 2), ({"limit": 1}, 1)):
        assert api.post(f"{jobs}/messages/delete", choice) == {"count": count, "skipped": {}}

    assert client.drain("jobs") == ["c", "d"]


def test_a_held_message_or_a_stale_id_is_skipped_with_its_reason(api, client, jobs):
    client.fill("jobs", "ab")
    held, other = (item["id"] for item in browse(api, jobs))
    client.get("jobs")

    result = api.post(f"{jobs}/messages/delete", {"ids": [held, other[:-8] + "0" * 8]})

    reasons = ["a consumer holds the message", "the message is no longer in the queue"]
    assert result == {"count": 0, "skipped": dict.fromkeys(reasons, 1)}


@pytest.mark.parametrize(
    "choice",
    [{}, {"body": ""}, {"header": "=x"}, {"all": True, "bdy": "x"}, {"ids": ["?"]}],
    ids=str,
)
def test_an_unclear_choice_deletes_nothing(api, client, jobs, choice):
    client.publish("jobs")

    assert api.status("POST", f"{jobs}/messages/delete", choice) == 400
    assert client.count("jobs") == 1


def test_a_move_keeps_order_and_properties_and_wakes_a_consumer(api, client, jobs):
    client.fill("jobs", "abc", headers={"n": 1}, correlation_id="c")
    consumer = client.consume(client.queue(name="other"))

    api.post(f"{jobs}/messages/move", {"all": True, "destination": "other"})

    moved = [(m.body, m.headers, m.properties.correlation_id) for m in consumer.take(3)]
    assert moved == [(body, {"n": 1}, "c") for body in "abc"]
    assert client.count("jobs") == 0


def test_a_move_to_the_same_queue_goes_to_its_back(api, client, jobs):
    client.fill("jobs", "abc")

    api.post(f"{jobs}/messages/move", {"limit": 1, "destination": "jobs"})
    api.post(f"{jobs}/messages/move", {"all": True, "destination": "jobs"})

    assert client.drain("jobs") == list("bca")


@pytest.mark.parametrize("overflow", ["drop-head", "reject-publish"])
@pytest.mark.parametrize("limit", ["x-max-length", "x-max-length-bytes"])
def test_a_move_into_a_full_queue_loses_nothing(api, client, jobs, limit, overflow):
    client.fill("jobs", "abc")
    small = client.queue({limit: 2, "x-overflow": overflow}, holding="z")

    result = api.post(f"{jobs}/messages/move", {"all": True, "destination": small})

    assert (result["count"], list(result["skipped"].values())) == (1, [2])
    assert (client.drain(small), client.drain("jobs")) == (["z", "a"], ["b", "c"])


def test_a_redrive_returns_each_message_to_the_queue_that_it_died_in(api, vhost, client):
    dead = client.bound_queue("amq.fanout")
    arguments = {"x-dead-letter-exchange": "amq.fanout", "x-dead-letter-routing-key": "dead"}
    first, second, gone = (client.queue(arguments, [body]) for body in "abc")
    for queue in (first, second, gone):
        client.discard_next(queue)
    client.await_count(dead, 3)
    client.channel.queue_delete(gone)
    client.publish(dead, "never died")

    result = api.post(f"queues/{vhost}/{dead}/messages/redrive", {"all": True})

    assert (result["count"], list(result["skipped"].values())) == (2, [1, 1])
    back = client.get(first)
    assert (back.body, back.method.exchange, back.method.routing_key) == ("a", "", first)
    assert (client.drain(second), client.drain(dead)) == (["b"], ["c", "never died"])


def test_reading_is_enough_to_browse_and_delete_but_moving_needs_write(vhost, client, jobs):
    client.fill("jobs", "ab")
    allowed, forbidden = client.queue(name="allowed"), client.queue(name="forbidden")
    user, blind = vhost.user(configure="", write="^allowed$", read="^jobs$"), vhost.user(read="^x")
    move = f"{jobs}/messages/move"

    assert blind.status("GET", f"{jobs}/messages") == 401
    assert blind.status("POST", move, {"all": True, "destination": allowed}) == 401
    assert user.status("POST", move, {"all": True, "destination": forbidden}) == 401
    assert payloads(browse(user, jobs)) == ["a", "b"]
    assert user.post(move, {"limit": 1, "destination": allowed})["count"] == 1
    assert user.post(f"{jobs}/messages/delete", {"all": True})["count"] == 1


def test_a_forged_death_cannot_redrive_into_a_forbidden_queue(vhost, client, jobs):
    death = {"queue": client.queue(name="forbidden"), "exchange": "", "routing-keys": ["k"]}
    client.publish("jobs", headers={"x-death": [death | {"reason": "rejected", "count": 1}]})

    result = vhost.user(write="^jobs$").post(f"{jobs}/messages/redrive", {"all": True})

    assert "write access to queue 'forbidden'" in next(iter(result["skipped"]))
    assert (client.count("jobs"), client.count("forbidden")) == (1, 0)


def test_an_exclusive_queue_is_browsed_only_by_its_user_or_an_administrator(api, vhost):
    owner = vhost.user()
    path = f"queues/{vhost}/{vhost.connect(owner).queue(exclusive=True)}/messages"

    assert [each.status("GET", path) for each in (owner, api, vhost.user())] == [200, 200, 400]


def test_a_backlog_on_disk_is_paged_searched_and_changed_for_good(broker):
    vhost, bodies = vhost_in(broker), [f"job {number}." for number in range(12_000)]
    api, jobs, sevens = vhost.api, vhost.queue("jobs"), vhost.queue("sevens")
    fill(vhost.connect(), "jobs", bodies)
    broker.kill()  # so that none of it is in memory
    broker.start()

    (last,) = browse(api, jobs, body="job 11999.", seconds=0.01)
    api.post(f"{jobs}/messages/delete", {"ids": [last["id"]]})
    api.post(f"{jobs}/messages/move", {"body": "7.", "destination": "sevens"})
    broker.kill()
    broker.start()

    assert payloads(browse(api, sevens, count=1000)) == bodies[7::10]
    assert payloads(browse(api, jobs, count=1000)) == [b for b in bodies[:-1] if "7." not in b]


def test_a_kill_during_a_move_leaves_each_message_in_exactly_one_queue(broker):
    vhost, bodies = vhost_in(broker), [str(number) for number in range(8000)]
    api, source, target = vhost.api, vhost.queue("source"), vhost.queue("target")
    client = vhost.connect()
    fill(client, "source", bodies)

    request = api.send("POST", f"{source}/messages/move", {"all": True, "destination": "target"})
    client.wait_until(lambda: client.count("target") > 1000, "the move to be under way")
    broker.kill()
    request.close()
    broker.start()

    moved, left = (payloads(browse(api, each, count=1000)) for each in (target, source))
    assert moved + left == bodies


def test_a_moved_dead_letter_may_take_the_same_way_again(api, vhost, client):
    dead = vhost.queue("dead")
    for name, following in (("delay", "work"), ("work", "dead")):
        onward = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": following}
        vhost.queue(name, onward | {"x-message-ttl": 1})
    client.fill("delay", "a")
    wait_until(lambda: api.get(dead)["messages"])

    assert api.post(f"{dead}/messages/move", {"destination": "delay", "all": True})["count"] == 1

    assert payloads(wait_until(lambda: list(browse(api, dead)), seconds=10)) == ["a"]
