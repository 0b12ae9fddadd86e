from pika.spec import Basic

from conformance.support.client import bodies
from conformance.support.rules import extension, on_all_queues, on_classic_queues

priorities = extension("consumer priorities")
single_active = extension("single active consumer")

SINGLE = {"x-single-active-consumer": True}


@priorities
@on_all_queues
def test_higher_consumers_are_filled_first(client):
    queue = client.queue()
    low = client.consume(queue, prefetch=2, arguments={"x-priority": -1})
    usual = client.consume(queue, prefetch=2)
    high = client.consume(queue, prefetch=2, arguments={"x-priority": 5})

    client.fill(queue, "abcdef")

    assert ["".join(bodies(each.take(2))) for each in (high, usual, low)] == ["ab", "cd", "ef"]


@priorities
@on_classic_queues
def test_a_higher_consumer_is_preferred_again_once_it_has_room(client):
    queue = client.queue()
    client.consume(queue)
    high = client.consume(queue, prefetch=1, arguments={"x-priority": 5})
    client.fill(queue, "ab")

    client.channel.basic_ack(high.next().tag)
    client.publish(queue, "c")

    assert high.next().body == "c"


@priorities
def test_a_priority_must_be_an_integer(wire):
    wire.send(Basic.Consume(queue=wire.queue(), arguments={"x-priority": "high"}))

    wire.expect_channel_error(406, Basic.Consume, "invalid arg 'x-priority'")


@single_active
@on_all_queues
def test_the_earliest_consumer_gets_everything_until_it_leaves(client):
    queue = client.queue(SINGLE)
    first, second, _ = (client.consume(queue, auto_ack=True) for _ in range(3))

    client.fill(queue, "abc")
    assert bodies(first.take(3)) == ["a", "b", "c"]

    first.cancel()
    client.fill(queue, "de")
    assert bodies(second.take(2)) == ["d", "e"]


@single_active
@on_all_queues
def test_a_backlog_waits_for_the_active_consumer_and_passes_whole_to_the_next(client):
    queue = client.queue(SINGLE)
    worker = client.another_channel()
    active = worker.consume(queue, prefetch=1)
    standby = client.consume(queue)
    client.fill(queue, "abc")
    active.next()
    assert client.count(queue) == 2

    worker.channel.close()

    assert sorted(bodies(standby.take(3))) == ["a", "b", "c"]


@single_active
def test_false_leaves_consumers_taking_turns(client):
    queue = client.queue({"x-single-active-consumer": False})
    consumers = [client.consume(queue), client.consume(queue)]

    client.fill(queue, "ab")

    assert [consumer.next().body for consumer in consumers] == ["a", "b"]


@single_active
def test_an_exclusive_consumer_is_refused(wire):
    wire.send(Basic.Consume(queue=wire.queue(SINGLE), exclusive=True))

    wire.expect_channel_error(403, Basic.Consume, "exclusive")
