import pytest
from pika.spec import Queue

from conformance.support.rules import on_classic_queues, spec

pytestmark = spec("queue.bind")


@spec("3.1.3.1")
def test_the_default_exchange_routes_by_queue_name(client):
    named, other = client.queue(), client.queue()

    client.publish(named, "job")

    assert (client.drain(named), client.drain(other)) == (["job"], [])


@spec("3.1.3.1")
@on_classic_queues
def test_a_direct_exchange_routes_to_every_queue_with_the_exact_key(client):
    exchange = client.exchange("direct")
    queues = [client.bound_queue(exchange, key) for key in ("red", "red", "Red", "#", "")]

    client.publish("red", "apple", exchange)

    assert [client.drain(queue) for queue in queues] == [["apple"], ["apple"], [], [], []]


@spec("3.1.3.2")
@on_classic_queues
def test_a_fanout_exchange_ignores_keys(client):
    exchange = client.exchange("fanout")
    queues = [client.bound_queue(exchange, key) for key in ("one", "two", "")]

    client.publish("other", "news", exchange)

    assert [client.drain(queue) for queue in queues] == [["news"]] * 3


@spec("3.1.3.3")
@pytest.mark.parametrize(
    ("pattern", "matching", "others"),
    [
        ("a.b", ["a.b"], ["a", "a.b.c", "a.B", "a.*"]),
        ("a.*", ["a.b", "a.", "a.*"], ["a", "a.b.c"]),
        ("a.#", ["a", "a.", "a.b.c"], ["b.a", "ab"]),
        ("#.c", ["c", "a.b.c", "c.c"], ["c.d"]),
        ("a.#.c", ["a.c", "a.b.b.c", "a.c.c"], ["a.c.d", "a"]),
        ("a.*.c.#", ["a.b.c", "a..c", "a.b.c.d.e"], ["a.c", "a.b.b.c"]),
        ("#", ["", "a", "a.b", "."], []),
        ("#.#", ["", "a", "a.b.c"], []),
        ("*", ["a"], ["", "a.b", "."]),
        ("*.*", ["a.b", "."], ["a", ""]),
        ("#.*", ["a", "a.b"], [""]),
        ("", [""], ["a", "."]),
        ("a*", ["a*"], ["ab", "a"]),
        ("a#", ["a#"], ["a", "a.b"]),
        ("*." * 28 + "1.#", ["0." * 28 + "1.task"], ["0." * 29 + "task"]),
    ],
)
def test_a_topic_pattern_matches_whole_words(client, pattern, matching, others):
    exchange = client.exchange("topic")
    queue = client.bound_queue(exchange, pattern)

    for key in matching + others:
        client.publish(key, key, exchange)

    assert client.drain(queue) == matching


@pytest.mark.parametrize("exchange_type", ["fanout", "topic"])
def test_several_routes_to_a_queue_give_one_copy(client, exchange_type):
    exchange = client.exchange(exchange_type)
    queue = client.bound_queue(exchange, "a.*")
    client.channel.queue_bind(queue, exchange, "#")

    client.publish("a.b", "once", exchange)

    assert client.drain(queue) == ["once"]


@spec("queue.unbind")
@on_classic_queues
@pytest.mark.parametrize("exchange_type", ["direct", "fanout", "topic", "headers"])
def test_routing_follows_each_change_of_bindings(client, exchange_type):
    exchange, queue = client.exchange(exchange_type), client.queue()

    client.publish("key", "before", exchange)
    client.channel.queue_bind(queue, exchange, "key")
    client.channel.queue_bind(queue, exchange, "key")
    client.publish("key", "bound twice", exchange)
    client.channel.queue_unbind(queue, exchange, "key")
    client.publish("key", "unbound once", exchange)

    assert client.drain(queue) == ["bound twice"]


@spec("queue.unbind")
@pytest.mark.parametrize("exchange_type", ["direct", "fanout", "topic"])
def test_bindings_that_differ_only_in_arguments_are_distinct(client, exchange_type):
    exchange = client.exchange(exchange_type)
    queue = client.bound_queue(exchange, "key", {"a": 1, "b": 2})
    client.channel.queue_bind(queue, exchange, "key")

    client.channel.queue_unbind(queue, exchange, "key")
    client.publish("key", "one left", exchange)
    client.channel.queue_unbind(queue, exchange, "key", {"b": 2, "a": 1})
    client.publish("key", "none left", exchange)

    assert client.drain(queue) == ["one left"]


@spec("queue.unbind")
def test_unbinding_something_absent_is_no_error(wire, name):
    for queue, exchange in (wire.queue(), "amq.direct"), (name(), name()):
        wire.send(Queue.Unbind(queue=queue, exchange=exchange, routing_key="key"))
        wire.expect(Queue.UnbindOk)


def test_binding_needs_the_exchange(wire, name):
    exchange = name()
    wire.send(Queue.Bind(queue=wire.queue(), exchange=exchange))

    wire.expect_channel_error(404, Queue.Bind, f"no exchange '{exchange}'")


def test_an_empty_queue_and_key_both_mean_the_last_declared_queue(wire):
    exchange, queue = wire.exchange(), wire.queue()
    wire.call(Queue.Bind(queue="", exchange=exchange, routing_key=""))

    wire.publish(queue, b"found", exchange=exchange)

    assert wire.get(queue).body == b"found"
