import pytest
from pika.exceptions import ChannelClosedByBroker

from tests.support.api import vhost_in


def test_new_arguments_act_on_the_messages_already_there(api, vhost):
    client = vhost.connect()
    queue = client.queue(holding="abc")

    api.put(f"queues/{vhost}/{queue}/arguments", {"arguments": {"x-max-length": 2}})

    assert client.drain(queue) == ["b", "c"]


def test_a_change_keeps_messages_and_earlier_declarations_across_a_crash(broker):
    vhost, old, new = vhost_in(broker), {"x-max-length": 5}, {"x-max-length": 9}
    path = vhost.queue("jobs", old)
    vhost.connect().fill("jobs", "ab")

    vhost.api.put(f"{path}/arguments", {"arguments": new})
    broker.kill()
    broker.start()

    client = vhost.connect()
    client.queue(new, name="jobs")
    client.queue(old, name="jobs")
    assert vhost.api.get(path)["arguments"]["x-max-length"] == 9
    assert client.drain("jobs") == ["a", "b"]
    with pytest.raises(ChannelClosedByBroker, match="inequivalent"):
        client.queue({"x-max-length": 1}, name="jobs")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"arguments": {"x-queue-type": "stream"}}, "cannot be changed"),
        ({"arguments": {"x-message-ttl": "soon"}}, "x-message-ttl"),
        ({"x-max-length": 1}, "missing required field `arguments`"),
    ],
)
def test_a_bad_change_is_refused(api, vhost, body, cause):
    path = vhost.queue("jobs", {"x-max-length": 5})

    assert cause in api.call("PUT", f"{path}/arguments", body).reason
    assert api.get(path)["arguments"]["x-max-length"] == 5


def test_a_change_needs_configure_and_dead_lettering_what_a_declaration_would(vhost):
    path, user = vhost.queue("jobs") + "/arguments", vhost.user(write="")

    assert vhost.user(configure="^other$").status("PUT", path, {"arguments": {}}) == 401
    assert user.status("PUT", path, {"arguments": {"x-dead-letter-exchange": "secret"}}) == 401
    assert user.status("PUT", path, {"arguments": {"x-max-length": 1}}) == 204


def test_policies_and_limits_survive_a_crash(broker):
    vhost = vhost_in(broker)
    vhost.queue("jobs")
    vhost.policy({"max-length": 1})
    vhost.api.put(f"vhost-limits/{vhost}/max-queues", {"value": 1})

    broker.kill()
    broker.start()
    client = vhost.connect()
    client.fill("jobs", "ab")

    assert client.drain("jobs") == ["b"]
    assert vhost.api.status("PUT", f"queues/{vhost}/second") == 400


@pytest.mark.parametrize(("apply_to", "left"), [("queues", 1), ("classic_queues", 0)])
def test_a_policys_delivery_limit_reaches_classic_queues_only_by_name(vhost, apply_to, left):
    client = vhost.connect()
    queue = client.queue(holding="a")
    vhost.policy({"delivery-limit": 0}, **{"apply-to": apply_to})

    client.requeue_next(queue)

    assert client.count(queue) == left
