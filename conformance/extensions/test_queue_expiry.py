import time

from conformance.support.client import dead_letters_to
from conformance.support.rules import extension, on

pytestmark = extension("queue TTL")

LEASE = 2000


def watch(client, queue):
    """Returns a wait for the queue to go. Asking after it by name would renew its lease."""
    sentinel = client.exchange(auto_delete=True)
    client.channel.queue_bind(queue, sentinel)
    return lambda: client.wait_until(lambda: not client.has_exchange(sentinel), "the queue to go")


@on("transient", "quorum")
def test_an_unused_queue_goes_without_dead_lettering_its_messages(client):
    dead = client.queue()
    queue = client.queue({"x-expires": LEASE} | dead_letters_to(dead))
    await_expiry = watch(client, queue)
    client.publish(queue)

    await_expiry()

    client.wait_until(lambda: not client.has_queue(queue), "the name to be free")
    assert client.count(dead) == 0


def test_a_consumer_keeps_the_queue_until_it_leaves(client):
    queue = client.queue({"x-expires": LEASE})
    consumer = client.consume(queue)
    await_expiry = watch(client, queue)

    client.let_pass(LEASE + 100)
    assert client.has_queue(queue)

    consumer.cancel()
    await_expiry()


def test_a_get_or_a_redeclaration_renews_the_lease(client):
    arguments = {"x-expires": LEASE}
    polled, redeclared = client.queue(arguments), client.queue(arguments, holding=["kept"])

    well_past_the_lease = time.monotonic() + 1.3 * LEASE / 1000
    while time.monotonic() < well_past_the_lease:
        client.poll(polled)
        client.queue(arguments, name=redeclared)
        client.connection.sleep(0.05)

    assert client.has_queue(polled)
    assert client.drain(redeclared) == ["kept"]
