"""Consumers that cannot take a message cost nothing until they can."""

from pika.spec import Basic

from tests.support.peer import bodies


def watch(tasks):
    """Returns a list, which gets each of the tasks as it runs."""
    ran = []
    for task in tasks:
        task.callback = lambda task=task, run=task.callback: ran.append(task) or run()
    return ran


def test_a_sync_wakes_only_the_readers_at_a_streams_end(rig, peer):
    peer.queue("events", {"x-queue-type": "stream"})
    for _ in range(20):
        peer.consume("events", prefetch=1)
    ran = watch(rig.vhost.queues["events"].at_tail)
    peer.publish("events", "a")
    assert len(ran) == 20
    peer.publish("events", "b")
    first, *_ = peer.deliveries()
    ran.clear()

    peer.publish("events", "c")
    assert ran == []

    peer.ack(first)
    assert bodies(peer.deliveries()) == ["b"]


def test_a_channels_limit_wakes_only_as_many_as_it_has_room_for(peer):
    peer.call(Basic.Qos(prefetch_count=1, global_qos=True))
    for number in range(20):
        peer.consume(peer.queue(f"q{number}", holding="ab"))
    assert len(peer.deliveries()) == 1
    ran = watch(peer.connection.channels[1].deliveries.waiting.members)

    peer.call(Basic.Qos(prefetch_count=2, global_qos=True))

    assert len(peer.deliveries()) == len(ran) == 1
