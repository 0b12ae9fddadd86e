import pytest

from conformance.support.rules import differs, endpoint

pytestmark = endpoint("/policies and /operator-policies")


def kept(client, queue):
    """How many of five messages the queue keeps."""
    client.channel.queue_purge(queue)
    client.fill(queue, "abcde")
    return client.count(queue)


def await_limit(client, queue, count):
    client.wait_until(lambda: kept(client, queue) == count, f"a limit of {count}")


def test_a_policy_is_shown_as_it_was_put(api, vhost):
    path = f"policies/{vhost}/short"
    policy = {"pattern": "^a", "definition": {"max-length": 1}, "priority": 3, "apply-to": "queues"}

    assert [api.status("PUT", path, policy) for _ in range(2)] == [201, 204]
    assert api.get(path) == policy | {"vhost": vhost.name, "name": "short"}
    assert [api.status("DELETE", path) for _ in range(2)] == [204, 404]


def test_a_policy_reaches_an_existing_queue_until_it_is_deleted(api, vhost):
    client = vhost.connect()
    queue, other = client.queue(name="short.jobs", holding="abc"), client.queue(holding="abc")

    vhost.policy({"max-length": 1}, "^short")

    client.await_count(queue, 1)
    assert (client.drain(queue), client.count(other)) == (["c"], 3)
    api.delete(f"policies/{vhost}/p")
    await_limit(client, queue, 5)


def test_only_the_policy_of_highest_priority_applies(vhost):
    vhost.policy({"max-length": 1}, name="low", priority=1)
    vhost.policy({"max-length": 3}, name="high", priority=2)
    client = vhost.connect()

    assert kept(client, client.queue()) == 3


@pytest.mark.parametrize(("argument", "policy", "operator"), [(2, 3, 4), (4, 2, 3), (3, 4, 2)])
def test_the_lowest_limit_holds(vhost, argument, policy, operator):
    vhost.policy({"max-length": policy})
    vhost.policy({"max-length": operator}, kind="operator-policies")
    client = vhost.connect()

    assert kept(client, client.queue({"x-max-length": argument})) == 2


def test_a_policy_can_add_dead_lettering_but_an_argument_wins(vhost):
    client = vhost.connect()
    by_policy = client.queue(name="dead")
    vhost.policy({"dead-letter-exchange": "", "dead-letter-routing-key": "dead"})
    plain = client.queue(holding=["a"])
    declared, by_argument = client.queue_with_dead_letters(holding=["b"])

    client.discard_next(plain)
    client.discard_next(declared)

    assert (client.get(by_policy).body, client.get(by_argument).body) == ("a", "b")


def test_a_policy_gives_an_existing_exchange_an_alternate(vhost):
    client = vhost.connect()
    exchange, unrouted = client.exchange(), client.bound_queue("amq.fanout")

    vhost.policy({"alternate-exchange": "amq.fanout"}, exchange, **{"apply-to": "exchanges"})

    client.publish("nowhere", "lost", exchange)
    assert client.get(unrouted).body == "lost"


def test_a_queue_shows_the_policies_that_apply(api, vhost, target):
    vhost.policy({"max-length": 9, "message-ttl": 1000}, name="mine")
    vhost.policy({"max-length": 4}, name="cap", kind="operator-policies")
    path = vhost.queue("jobs")

    target.wait_until(lambda: api.get(path).get("policy"), "the policy to show")

    queue = api.get(path)
    assert (queue["policy"], queue["operator_policy"]) == ("mine", "cap")
    assert queue["effective_policy_definition"] == {"max-length": 4, "message-ttl": 1000}


@pytest.mark.parametrize(
    "wrong",
    [
        {"pattern": "("},
        {"definition": {}},
        {"definition": {"max-lenght": 1}},
        {"definition": {"queue-lenght": 1}},
        {"definition": {"max-length": "many"}},
        {"definition": {"message-ttl": -1}},
        {"apply-to": "bindings"},
    ],
    ids=str,
)
def test_a_bad_policy_is_refused(api, vhost, wrong):
    policy = {"pattern": "", "definition": {"max-length": 1}} | wrong

    assert api.status("PUT", f"policies/{vhost}/p", policy) == 400
    assert api.get(f"policies/{vhost}") == []


def test_an_operator_policy_can_only_set_limits(api, vhost):
    policy = {"pattern": "", "definition": {"dead-letter-exchange": "x"}, "apply-to": "queues"}

    assert api.status("PUT", f"operator-policies/{vhost}/p", policy) == 400


@differs("RabbitMQ 4 refuses the keys of mirrored queues")
def test_an_old_mirroring_policy_is_accepted(api, vhost):
    policy = {"pattern": "", "definition": {"ha-mode": "all"}}

    assert api.status("PUT", f"policies/{vhost}/p", policy) == 201
