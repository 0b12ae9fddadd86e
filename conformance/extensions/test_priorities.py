from conformance.support.client import bodies
from conformance.support.rules import differs, extension, on, on_classic_queues

pytestmark = extension("priority queues")


def queue_holding(client, arguments, **priorities):
    queue = client.queue(arguments)
    for body, priority in priorities.items():
        client.publish(queue, body, priority=priority)
    return queue


@on_classic_queues
def test_higher_priorities_go_first_and_equals_keep_their_order(client):
    queue = queue_holding(client, {"x-max-priority": 9}, a=1, b=9, c=5, d=9, e=1)

    assert bodies(client.consume(queue).take(5)) == list("bdcae")


@on_classic_queues
def test_a_missing_priority_is_zero_and_an_excessive_one_the_maximum(client):
    queue = queue_holding(client, {"x-max-priority": 3}, a=0, b=None, c=0, d=3, e=200, f=3)

    taken = client.take(queue, 6)

    assert bodies(taken) == list("defabc")
    assert [message.properties.priority for message in taken] == [3, 200, 3, 0, None, 0]


@on_classic_queues
def test_a_plain_queue_ignores_priorities(client):
    assert client.drain(queue_holding(client, {}, a=1, b=9)) == ["a", "b"]


@on_classic_queues
def test_a_requeued_message_returns_to_its_own_priority(client):
    queue = queue_holding(client, {"x-max-priority": 9}, a=1, b=1)
    held = client.get(queue)
    client.publish(queue, "urgent", priority=9)

    client.channel.basic_reject(held.tag, requeue=True)

    assert bodies(client.take(queue, 3)) == ["urgent", "a", "b"]


def test_an_urgent_message_overtakes_the_backlog_of_a_busy_consumer(client):
    queue = queue_holding(client, {"x-max-priority": 9}, a=1, b=1)
    consumer = client.consume(queue, prefetch=1)
    current = consumer.next()

    client.publish(queue, "urgent", priority=9)
    client.channel.basic_ack(current.tag)

    assert consumer.next().body == "urgent"


def test_a_purge_covers_every_priority(client):
    queue = queue_holding(client, {"x-max-priority": 9}, a=0, b=5, c=9)

    assert client.channel.queue_purge(queue).method.message_count == 3
    assert client.drain(queue) == []


@on("quorum")
@differs("RabbitMQ's quorum queues refuse x-max-priority")
def test_a_quorum_queue_takes_x_max_priority(client):
    queue = queue_holding(client, {"x-max-priority": 9}, a=1, b=3, c=2)

    assert client.drain(queue) == list("bca")


@on("quorum")
@differs("RabbitMQ's quorum queues deliver one normal message for every two of high priority")
def test_a_quorum_queue_delivers_everything_of_priority_five_or_more_first(client):
    queue = queue_holding(client, {}, a=0, b=4, c=5, d=9, e=5, f=9)

    assert client.drain(queue) == list("cdefab")


@on_classic_queues
@differs("RabbitMQ drops the most urgent message")
def test_a_full_queue_drops_the_least_urgent_message(client):
    queue = queue_holding(client, {"x-max-priority": 5, "x-max-length": 2}, a=1, b=5, c=3)

    assert client.drain(queue) == list("bc")
