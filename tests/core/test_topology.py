"""Declarations: what is logged about them, and what is left of them after a restart."""

import pytest
from pika.spec import Basic, Channel, Queue, Tx

from leveret.queues.arguments import ARGUMENTS
from tests.support.peer import bodies

MISSPELT = {
    "queue": (lambda peer, typo: peer.queue("new", typo), "x-mesage-ttl", "x-message-ttl"),
    "existing queue": (lambda peer, typo: peer.queue("q", typo), "x-max-lenght", "x-max-length"),
    "exchange": (
        lambda peer, typo: peer.exchange("x", "direct", typo),
        "x-alternate-exchange",
        "alternate-exchange",
    ),
    "consumer": (lambda peer, typo: peer.consume("q", None, typo), "x-priorty", "x-priority"),
    "binding": (lambda peer, typo: peer.bind("q", "amq.match", "", typo), "x-mach", "x-match"),
}


@pytest.mark.parametrize("place", MISSPELT)
def test_a_misspelt_argument_is_logged_once_with_the_nearest_name(peer, caplog, place):
    use, typo, meant = MISSPELT[place]
    peer.queue("q")

    use(peer, {typo: 5})
    use(peer, {typo: 5})

    (warning,) = caplog.messages
    assert f"'{typo}'" in warning
    assert warning.endswith(f"'{meant}'")


def test_known_arguments_and_an_applications_own_are_not_logged(peer, caplog):
    peer.queue("q", {"x-message-ttl": 5, "x-queue-mode": "lazy", "team": "billing"})
    peer.bind("q", "amq.match", "", {"x-match": "all-with-x", "x-tenant": 1})

    assert caplog.messages == []


def test_a_table_of_nonsense_does_not_flood_the_log_or_break_its_lines(peer, caplog):
    peer.queue("q\x1b[2J", {f"x-\n{number}": 1 for number in range(500)})

    assert 0 < len(caplog.messages) < 10
    assert all(message.isprintable() for message in caplog.messages)


def test_every_queue_argument_is_documented(pytestconfig):
    page = (pytestconfig.rootpath / "docs/queues.md").read_text()

    assert [name for name in ARGUMENTS if f"`{name}`" not in page] == []


def test_a_name_of_only_line_breaks_is_the_default_exchange(peer):
    peer.send(Queue.Bind(0, peer.queue("q"), "\n"))

    assert "not permitted on the default exchange" in peer.refusal()


@pytest.mark.parametrize("end", ["restart", "crash"])
def test_only_what_is_durable_comes_back(rig, peer, end):
    peer.exchange("lasting", "topic")
    peer.exchange("passing", "topic", durable=False)
    peer.queue("durable")
    peer.queue("transient", durable=False)
    peer.queue("exclusive", exclusive=True)
    for queue in "durable", "transient", "exclusive":
        peer.bind(queue, "lasting", "a.#")
        peer.bind(queue, "passing", "a.#")

    peer = getattr(rig, end)()

    assert list(rig.vhost.queues) == ["durable"]
    assert "passing" not in rig.vhost.exchanges
    assert len(rig.vhost.exchanges["lasting"].bindings) == 1
    peer.publish("a.b", "routed", exchange="lasting")
    assert peer.drain("durable") == ["routed"]


def test_a_stopping_broker_does_not_auto_delete_its_consumers_queues(rig, peer):
    peer.consume(peer.queue("q", auto_delete=True, holding=["a"]))

    assert rig.restart().drain("q") == ["a"]


def test_a_higher_priority_takes_over_a_quorum_queue_once_nothing_is_unacked(rig, peer):
    peer.queue("q", {"x-queue-type": "quorum", "x-single-active-consumer": True}, ["a", "b"])
    peer.consume("q", prefetch=1)
    higher = rig.connect()
    higher.consume("q", arguments={"x-priority": 1})
    assert higher.deliveries() == []

    peer.ack(*peer.deliveries())

    assert (peer.deliveries(), bodies(higher.deliveries())) == ([], ["b"])


@pytest.mark.parametrize("kind", ["exclusive", "auto_delete"])
def test_a_subscriber_that_leaves_does_not_fail_anothers_transaction(rig, peer, kind):
    subscriber = rig.connect()
    subscriber.queue("replies", durable=False, **{kind: True})
    subscriber.consume("replies")
    peer.queue("orders")
    peer.call(Tx.Select())
    peer.publish("orders", "kept")
    peer.publish("replies", "for nobody")
    subscriber.drop()

    assert isinstance(peer.call(Tx.Commit()), Tx.CommitOk)
    assert peer.count("orders") == 1


def test_a_connection_leaves_nothing_behind(rig):
    rig.advance(0)
    timers, peer = rig.scheduler.timers.heap + rig.scheduler.real_timers.heap, rig.connect()
    peer.consume("amq.rabbitmq.reply-to", no_ack=True)
    peer.queue("own", {"x-expires": 9000, "x-message-ttl": 9000}, ["a", "b"], exclusive=True)
    peer.bind("own", peer.exchange("x", "topic", durable=False, auto_delete=True), "a.*.#")
    peer.consume("own", prefetch=1)
    peer.call(Channel.Open(), 2)
    peer.send(Basic.Get(queue="own"), 2)

    peer.drop()

    vhost = rig.vhost
    assert (vhost.queues, vhost.unlisted_queues) == ({}, {})
    assert "x" not in vhost.exchanges
    assert vhost.store.contents.backlogs == {}
    assert vhost.store.contents.pager.cache.memory.used == 0
    assert rig.scheduler.timers.heap + rig.scheduler.real_timers.heap == timers
