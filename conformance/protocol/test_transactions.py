import pytest
from pika.spec import Basic, Confirm, Queue, Tx

from conformance.support.client import bodies
from conformance.support.rules import extension, on_all_queues, on_classic_queues, spec

pytestmark = spec("2.2.9")


@pytest.fixture
def transaction(client):
    other = client.another_channel(confirms=False)
    other.channel.tx_select()
    return other


@spec("tx.commit")
@on_all_queues
def test_publishes_appear_on_commit(client, transaction):
    one, two = client.queue(), client.queue()
    transaction.fill(one, "ab")
    transaction.fill(two, "c")
    assert transaction.count(one) == 0

    transaction.channel.tx_commit()

    assert (client.drain(one), client.drain(two)) == (["a", "b"], ["c"])


@spec("tx.rollback")
@on_classic_queues
def test_rollback_discards_publishes_and_starts_a_new_transaction(client, transaction):
    queue = client.queue()
    transaction.publish(queue, "rolled back")
    transaction.channel.tx_rollback()

    transaction.publish(queue, "committed")
    transaction.channel.tx_commit()

    assert client.drain(queue) == ["committed"]


@on_classic_queues
def test_a_close_abandons_what_was_not_committed(client, transaction):
    queue = client.queue(holding="ab")
    transaction.channel.basic_ack(transaction.get(queue).tag)
    transaction.channel.tx_commit()
    transaction.channel.basic_ack(transaction.get(queue).tag)
    transaction.publish(queue, "abandoned")

    transaction.channel.close()

    assert bodies(client.take(queue, 1)) == ["b"]


@spec("tx.rollback")
def test_a_rolled_back_ack_leaves_the_message_unacked(client, transaction):
    queue = client.queue(holding="a")
    tag = transaction.get(queue).tag
    transaction.channel.basic_ack(tag)

    transaction.channel.tx_rollback()
    assert transaction.count(queue) == 0

    transaction.channel.basic_reject(tag, requeue=True)
    transaction.channel.tx_commit()
    assert bodies(client.take(queue, 1)) == ["a"]


@spec("tx.commit")
def test_a_reject_waits_for_the_commit(client, transaction):
    queue = client.queue(holding="a")
    transaction.requeue_next(queue)
    assert transaction.count(queue) == 0

    transaction.channel.tx_commit()

    assert client.get(queue).redelivered


@spec("tx.commit")
def test_an_ack_makes_room_for_the_next_delivery_only_on_commit(client, transaction):
    queue = client.queue(holding="ab")
    consumer = transaction.consume(queue, prefetch=1)
    transaction.channel.basic_ack(consumer.next().tag)
    assert transaction.count(queue) == 1

    transaction.channel.tx_commit()

    assert consumer.next().body == "b"


@spec("tx.commit")
def test_a_return_comes_with_the_commit(wire, name):
    wire.call(Tx.Select())
    wire.publish(name(), b"lost", mandatory=True)
    wire.expect_silence()

    wire.send(Tx.Commit())

    assert wire.expect_content(Basic.Return).body == b"lost"
    wire.expect(Tx.CommitOk)


@spec("tx.select")
def test_selecting_again_keeps_the_open_transaction(client, transaction):
    queue = client.queue()
    transaction.publish(queue, "kept")

    transaction.channel.tx_select()
    transaction.channel.tx_commit()

    assert client.drain(queue) == ["kept"]


@spec("tx.commit")
def test_a_commit_fails_if_a_message_s_queue_has_been_replaced(wire):
    queue = wire.queue(durable=True)
    wire.call(Tx.Select())
    wire.publish(queue, b"for the first queue of that name")
    wire.call(Queue.Delete(queue=queue))
    wire.call(Queue.Declare(queue=queue, durable=True))

    wire.send(Tx.Commit())

    wire.expect_channel_error(406, Tx.Commit)


def test_a_missing_exchange_is_reported_before_the_commit(wire, name):
    wire.call(Tx.Select())
    wire.publish("key", exchange=name())

    wire.expect_channel_error(404, Basic.Publish, "no exchange")


def test_an_unknown_tag_is_reported_before_the_commit(wire):
    wire.call(Tx.Select())
    wire.send(Basic.Ack(9))

    wire.expect_channel_error(406, Basic.Ack, "unknown delivery tag 9")


@pytest.mark.parametrize("method", [Tx.Commit, Tx.Rollback])
def test_commit_and_rollback_need_select(wire, method):
    wire.send(method())

    wire.expect_channel_error(406, method, "not transactional")


@extension("publisher confirms")
@pytest.mark.parametrize(
    ("first", "second", "text"),
    [
        (Tx.Select, Confirm.Select, "cannot switch from tx to confirm mode"),
        (Confirm.Select, Tx.Select, "cannot switch from confirm to tx mode"),
    ],
)
def test_transactions_and_confirms_do_not_mix(wire, first, second, text):
    wire.call(first())
    wire.send(second())

    wire.expect_channel_error(406, second, text)
