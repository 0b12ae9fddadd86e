import pytest
from pika.spec import Basic, Channel, Queue

from conformance.support.client import bodies
from conformance.support.rules import on_all_queues, spec

pytestmark = spec("queue.declare")

QUEUE_REQUESTS = [
    pytest.param(lambda queue: Queue.Declare(queue=queue, passive=True), id="passive declare"),
    pytest.param(lambda queue: Queue.Bind(0, queue, "amq.direct", "key"), id="bind"),
    pytest.param(lambda queue: Queue.Purge(queue=queue), id="purge"),
    pytest.param(lambda queue: Basic.Consume(queue=queue), id="consume"),
    pytest.param(lambda queue: Basic.Get(queue=queue), id="get"),
]


@on_all_queues
def test_declare_counts_ready_messages_and_consumers(client):
    queue = client.queue(holding="abc")
    client.consume(queue, prefetch=1).next()

    client.await_count(queue, 2)
    assert client.channel.queue_declare(queue, passive=True).method.consumer_count == 1


@on_all_queues
def test_a_redeclaration_keeps_the_messages(client):
    queue = client.queue(holding="ab")

    client.queue(name=queue)

    assert client.drain(queue) == ["a", "b"]


def test_the_broker_names_a_queue_declared_without_a_name(wire):
    first, second = (wire.call(Queue.Declare(queue="", exclusive=True)).queue for _ in range(2))

    assert first != second
    assert first.startswith("amq.gen-")
    assert wire.count(first) == 0


def test_the_amq_prefix_is_reserved(wire):
    wire.send(Queue.Declare(queue="amq.foo"))

    wire.expect_channel_error(403, Queue.Declare, "queue name 'amq.foo'", "reserved prefix")


@pytest.mark.parametrize("request_for", QUEUE_REQUESTS)
def test_a_missing_queue_is_not_found(wire, name, target, request_for):
    queue = name()
    request = request_for(queue)
    wire.send(request)

    vhost = target.parameters.virtual_host
    wire.expect_channel_error(404, type(request), f"no queue '{queue}' in vhost '{vhost}'")


def test_an_empty_name_means_the_queue_last_declared_on_the_channel(wire):
    wire.queue(holding=[b"earlier"])
    wire.queue(holding=[b"latest"])

    wire.send(Basic.Get(queue="", no_ack=True))

    assert wire.expect_content(Basic.GetOk).body == b"latest"


def test_an_empty_name_needs_a_declaration_on_the_same_channel(wire, name):
    wire.call(Channel.Open(), channel=2)
    wire.call(Queue.Declare(queue=name()), channel=2)

    wire.send(Basic.Get(queue=""))

    wire.expect_channel_error(404, Basic.Get, "no previously declared queue")


@pytest.mark.parametrize("flag", ["durable", "auto_delete"])
def test_a_redeclaration_must_have_the_same_flags(wire, flag):
    queue = wire.queue()
    wire.send(Queue.Declare(queue=queue, **{flag: True}))

    wire.expect_channel_error(
        406,
        Queue.Declare,
        f"inequivalent arg '{flag}' for queue '{queue}'",
        "received 'true' but current is 'false'",
    )


def test_a_passive_declare_compares_nothing(wire):
    queue = wire.queue({"x-max-length": 1})
    declare = Queue.Declare(0, queue, passive=True, durable=True, arguments={"x-max-length": 2})

    assert wire.call(declare).queue == queue


def test_a_queue_and_an_exchange_may_share_a_name(client):
    shared = client.exchange("fanout")
    client.queue(name=shared)
    client.channel.queue_bind(shared, shared)

    client.publish("", "both", exchange=shared)

    assert client.drain(shared) == ["both"]


def test_no_wait_suppresses_the_replies(wire, name):
    queue = name()
    wire.send(Queue.Declare(queue=queue, nowait=True))
    wire.send(Queue.Bind(0, queue, "amq.direct", queue, nowait=True))
    wire.send(Queue.Purge(queue=queue, nowait=True))
    wire.send(Queue.Delete(queue=queue, nowait=True))

    wire.send(Queue.Declare(queue=queue, passive=True))
    wire.expect_channel_error(404, Queue.Declare)


@spec("queue.purge")
@on_all_queues
def test_purge_spares_unacked_messages(client):
    queue = client.queue(holding="abc")
    held = client.get(queue)

    assert client.channel.queue_purge(queue).method.message_count == 2

    client.channel.basic_reject(held.tag, requeue=True)
    assert bodies(client.take(queue, 1)) == ["a"]


@spec("queue.delete")
@on_all_queues
def test_delete_reports_and_removes_the_messages_and_bindings(client):
    exchange = client.exchange("fanout")
    queue = client.bound_queue(exchange)
    client.fill(queue, "ab")

    assert client.channel.queue_delete(queue).method.message_count == 2
    assert not client.has_queue(queue)

    client.queue(name=queue)
    client.publish("", exchange=exchange)
    assert client.count(queue) == 0


@spec("queue.delete")
def test_messages_of_a_deleted_queue_can_be_settled_and_do_not_reach_its_successor(client):
    queue = client.queue(holding="ab")
    acked, requeued = client.get(queue), client.get(queue)
    client.channel.queue_delete(queue)
    client.queue(name=queue)

    client.channel.basic_ack(acked.tag)
    client.channel.basic_reject(requeued.tag, requeue=True)

    assert client.drain(queue) == []


@spec("queue.delete")
def test_deleting_a_missing_queue_is_no_error(wire, name):
    assert wire.call(Queue.Delete(queue=name())).message_count == 0


@spec("queue.delete")
def test_if_empty_deletes_only_an_empty_queue(wire):
    queue = wire.queue(holding=[b"job"])
    delete = Queue.Delete(queue=queue, if_empty=True)

    wire.send(delete)
    wire.expect_channel_error(406, Queue.Delete, f"queue '{queue}'", "not empty")

    wire.get(queue)
    wire.call(delete)


@spec("queue.delete")
def test_if_unused_deletes_only_a_queue_without_consumers(wire, client):
    queue = client.queue()
    consumer = client.consume(queue)
    delete = Queue.Delete(queue=queue, if_unused=True)

    wire.send(delete)
    wire.expect_channel_error(406, Queue.Delete, f"queue '{queue}'", "in use")

    consumer.cancel()
    wire.call(delete)


@pytest.mark.parametrize(
    "request_for",
    [
        *QUEUE_REQUESTS,
        pytest.param(lambda queue: Queue.Declare(queue=queue, exclusive=True), id="declare"),
        pytest.param(lambda queue: Queue.Delete(queue=queue), id="delete"),
    ],
)
def test_an_exclusive_queue_is_locked_to_other_connections(wire, client, request_for):
    queue = client.queue(exclusive=True)
    request = request_for(queue)
    wire.send(request)

    wire.expect_channel_error(405, type(request), f"exclusive access to locked queue '{queue}'")


@pytest.mark.parametrize("exclusive", [True, False])
def test_a_redeclaration_cannot_change_exclusivity(wire, exclusive):
    queue = wire.queue(exclusive=exclusive)
    wire.send(Queue.Declare(queue=queue, exclusive=not exclusive))

    wire.expect_channel_error(405, Queue.Declare, "exclusive access")


def test_anyone_may_publish_to_an_exclusive_queue(client, connect):
    queue = client.queue(exclusive=True)

    connect().publish(queue, "reply")

    assert client.drain(queue) == ["reply"]


def test_an_exclusive_queue_lives_as_long_as_its_connection(client, connect):
    owner = connect()
    queue = owner.queue(exclusive=True, holding=["kept"])

    owner.channel.close()
    assert owner.another_channel().drain(queue) == ["kept"]

    owner.connection.close()
    client.wait_until(lambda: not client.has_queue(queue), "the queue to go")


def test_an_exclusive_queue_goes_when_its_socket_is_lost(client, wire):
    queue = wire.queue(exclusive=True)

    wire.close()

    client.wait_until(lambda: not client.has_queue(queue), "the queue to go")


def test_an_auto_delete_queue_goes_with_its_last_consumer(client):
    queue = client.queue(auto_delete=True)
    other = client.another_channel()
    other.consume(queue)

    client.consume(queue).cancel()
    assert client.has_queue(queue)

    other.channel.close()
    client.wait_until(lambda: not client.has_queue(queue), "the queue to go")


def test_a_get_is_not_a_consumer_to_an_auto_delete_queue(client):
    queue = client.queue(auto_delete=True, holding="a")
    other = client.another_channel()

    other.get(queue)
    other.channel.close()

    assert bodies(client.take(queue, 1)) == ["a"]


@spec("queue.declare")
@pytest.mark.parametrize("durable", [True, False])
def test_an_exclusive_queue_is_the_same_whether_or_not_it_is_called_durable(wire, name, durable):
    queue = name()
    wire.call(Queue.Declare(queue=queue, exclusive=True, durable=durable))

    assert wire.call(Queue.Declare(queue=queue, exclusive=True, durable=not durable)).queue == queue
