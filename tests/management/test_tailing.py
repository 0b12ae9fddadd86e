import json
from contextlib import ExitStack, closing

import pytest

from tests.support.api import fill


@pytest.fixture
def tail(vhost):
    """Returns once the tail has begun, with an iterator of its lines."""
    with ExitStack() as stack:

        def tail(caller, exchange, **search):
            request = caller.send("GET", f"exchanges/{vhost}/{exchange}/tail", **search)
            response = stack.enter_context(closing(request)).getresponse()
            assert (response.status, response.readline()) == (200, b"\n")
            return (json.loads(line) for line in response if line.strip())

        yield tail


def test_a_tail_sees_messages_without_changing_where_they_go(api, vhost, tail):
    client, returned = vhost.connect(), []
    queue = client.bound_queue("amq.topic", "bound")
    client.publish("bound", "before", "amq.topic")
    lines = tail(api, "amq.topic")

    client.fill("bound", "ab", exchange="amq.topic")
    plain = client.another_channel(confirms=False)
    plain.channel.add_on_return_callback(lambda *frames: returned.append(frames))
    plain.publish("unbound", "c", "amq.topic", mandatory=True)

    assert [next(lines)["payload"] for _ in range(3)] == ["a", "b", "c"]
    assert client.drain(queue) == ["before", "a", "b"]
    client.wait_until(lambda: returned, "basic.return")


def test_a_tail_can_search(api, vhost, tail):
    lines = tail(api, "amq.fanout", body="needle", truncate=3)

    vhost.connect().fill("key", ["hay", "a needle"], exchange="amq.fanout")

    assert next(lines)["payload"] == "a n"


def test_a_tail_shows_only_the_topics_that_its_user_may_read(vhost, tail):
    user = vhost.user()
    vhost.permit_topics(user, "amq.topic", read="^public")
    lines, client = tail(user, "amq.topic"), vhost.connect()

    for key in ("private", "public"):
        client.publish(key, exchange="amq.topic")

    assert next(lines)["routing_key"] == "public"


def test_a_tail_of_the_default_exchange_shows_only_queues_that_its_user_may_read(vhost, tail):
    client = vhost.connect()
    keys = [client.queue(name="theirs"), client.queue(name="our-replies", exclusive=True)]
    lines = tail(vhost.user(read="^(amq.*|our.*)$"), "amq.default")

    for key in (*keys, "amq.rabbitmq.reply-to.abc", client.queue(name="ours")):
        client.publish(key)

    assert next(lines)["routing_key"] == "ours"


@pytest.mark.parametrize("end", ["permission", "exchange"])
def test_a_tail_ends_with_the_reason(api, vhost, tail, end):
    user, exchange = vhost.user(), vhost.exchange("events")
    lines = tail(user, "events")

    if end == "permission":
        vhost.permit(user, read="")
    else:
        api.delete(exchange)

    (last,) = lines
    assert "exchange 'events'" in last["error"]


def test_a_watcher_that_does_not_read_holds_nobody_up_and_is_told_what_it_missed(api, vhost, tail):
    lines, count = tail(api, "amq.fanout", truncate=1 << 20), 80

    fill(vhost.connect(), "key", ["x" * (1 << 20)] * count, exchange="amq.fanout")

    seen = missed = 0
    while seen + missed < count:
        line = next(lines)
        seen, missed = seen + ("payload" in line), missed + line.get("missed", 0)
    assert missed > 0
    assert seen + missed == count
