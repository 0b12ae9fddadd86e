import pytest
from pika.spec import Queue

from conformance.support.client import dead_letters_to

pytestmark = pytest.mark.usefixtures("any_cache")

QUORUM = {"x-queue-type": "quorum"}
AT_LEAST_ONCE = {"x-dead-letter-strategy": "at-least-once"}


def test_a_move_survives_a_crash_whole_or_not_at_all(rig, peer):
    peer.queue("dead")
    peer.queue("q", dead_letters_to("dead"), holding=["a", "b"])
    first, second = peer.get("q"), peer.get("q")

    peer.reject(first, requeue=False)
    with rig.stalled_disk():
        peer.reject(second, requeue=False)
        peer = rig.crash()

    assert (peer.drain("dead"), peer.drain("q")) == (["a"], ["b"])


def test_at_least_once_keeps_a_message_until_its_target_exists(rig, peer, caplog):
    peer.queue(
        "q", dead_letters_to("dead") | AT_LEAST_ONCE | {"x-message-ttl": 10}, holding=list("abcdef")
    )
    rig.advance(2000)
    assert "Keeping \"dead letters of queue 'q'" in caplog.text

    peer = rig.crash()
    assert peer.get("q") is None
    peer.queue("dead")
    rig.advance(500)

    letters = peer.take_all("dead")
    assert [letter.body for letter in letters] == list("abcdef")
    assert [letter.headers["x-death"][0]["count"] for letter in letters] == [1] * 6


def test_at_least_once_passes_a_full_queue_back_to_publishers(rig, peer):
    bounded = {"x-max-length": 2, "x-overflow": "reject-publish"}
    peer.queue("dead", bounded)
    peer.queue("q", bounded | dead_letters_to("dead") | AT_LEAST_ONCE | {"x-message-ttl": 0})

    for body in "abcdef":
        peer.publish("q", body)

    assert peer.drain("dead") == ["a", "b"]
    rig.advance(500)
    assert peer.drain("dead") == ["c", "d"]
    rig.advance(500)
    assert peer.drain("dead") == []


@pytest.mark.parametrize(("limit", "survivors"), [({}, 1), ({"x-delivery-limit": 20}, 0)], ids=str)
def test_only_an_explicit_limit_lets_a_message_be_dropped_as_a_cycle(rig, peer, limit, survivors):
    peer.queue("wait", dead_letters_to("q") | {"x-message-ttl": 100})
    peer.queue("q", QUORUM | dead_letters_to("wait") | limit, holding=["poison"])

    for _ in range(21):
        peer.reject(peer.get("q"))
    assert (peer.count("q"), peer.count("wait")) == (0, 1)
    rig.advance(100)

    assert peer.count("q") == survivors


def test_the_default_limit_logs_and_counts_what_it_keeps(rig, peer, caplog):
    peer.queue("q", QUORUM, holding=["poison"])

    for _ in range(25):
        peer.reject(peer.get("q"))

    assert rig.vhost.queues["q"].exits.kept_past_limit == 1
    assert caplog.text.count("past the default delivery limit") == 1


@pytest.mark.parametrize("end", ["restart", "crash"])
def test_the_broker_going_down_is_not_held_against_a_message(rig, peer, end):
    peer.queue("q", {"x-delivery-limit": 0}, holding=["a"])
    peer.get("q")

    message = getattr(rig, end)().get("q")

    assert (message.body, message.method.redelivered, message.headers) == ("a", True, {})


def test_a_blind_copy_is_still_routed_when_it_dies_after_a_crash(rig, peer):
    peer.bind(peer.queue("audit"), peer.exchange("dlx"), "secret")
    peer.queue("q", {"x-dead-letter-exchange": "dlx"})
    peer.publish("q", headers={"BCC": ["secret"]})

    peer = rig.crash()
    peer.reject(peer.get("q"), requeue=False)

    assert "secret" not in str(peer.get("audit").headers)


def test_a_deleted_queue_sends_nothing_on(rig, peer):
    peer.queue("dead")
    peer.queue("q", dead_letters_to("dead") | {"x-message-ttl": 100}, holding=list("abcdef"))
    held = peer.get("q")

    peer.call(Queue.Delete(queue="q"))
    peer.reject(held, requeue=False)
    rig.advance(200)

    assert peer.count("dead") == 0
