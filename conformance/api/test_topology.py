import pytest

from conformance.support.api import part
from conformance.support.rules import differs, endpoint

pytestmark = endpoint("/queues, /exchanges and /bindings")

KINDS = pytest.mark.parametrize("objects", ["queues", "exchanges"])
DURABLE = {"type": "topic", "durable": True}


@KINDS
def test_an_object_is_created_once_and_deleted_once(api, vhost, objects):
    path = f"{objects}/{vhost}/thing"

    assert [api.status("PUT", path, DURABLE) for _ in range(2)] == [201, 204]
    assert {"name": "thing", "vhost": vhost.name, "durable": True}.items() <= api.get(path).items()
    assert [api.status("DELETE", path) for _ in range(2)] == [204, 404]
    assert set(api.call("GET", path).json) == {"error", "reason"}


@KINDS
def test_an_inequivalent_put_is_refused(api, vhost, objects):
    api.put(f"{objects}/{vhost}/thing", DURABLE)

    reply = api.call("PUT", f"{objects}/{vhost}/thing", DURABLE | {"auto_delete": True})

    assert reply.status == 400
    assert "inequivalent arg 'auto_delete'" in reply.reason


@KINDS
def test_an_object_is_transient_unless_asked_otherwise(api, vhost, objects):
    api.put(f"{objects}/{vhost}/thing", {"type": "topic"})

    assert api.get(f"{objects}/{vhost}/thing")["durable"] is False


@KINDS
def test_booleans_may_be_strings_beside_surplus_keys(api, vhost, objects):
    api.put(
        f"{objects}/{vhost}/thing", {"type": "topic", "durable": "true", "name": "x", "what": 1}
    )

    assert api.get(f"{objects}/{vhost}/thing")["durable"] is True


@KINDS
def test_the_reserved_prefix_is_refused(api, vhost, objects):
    assert api.status("PUT", f"{objects}/{vhost}/amq.mine", DURABLE) == 401


@pytest.mark.parametrize("given", ["a/b", "50%", "%2F", "a b+c", "caf\u00e9", "{x}", "a?b#c"])
def test_a_path_is_split_before_it_is_decoded(api, vhost, given):
    assert api.get(vhost.queue(given))["name"] == given
    assert vhost.connect().has_queue(given)


def test_the_default_exchange_is_named_amq_default(api, vhost):
    assert api.get(f"exchanges/{vhost}/amq.default")["name"] == ""
    assert api.status("DELETE", f"exchanges/{vhost}/amq.default") == 401


def test_a_queue_has_the_fields_that_client_libraries_require(api, vhost):
    queue = api.get(vhost.queue("jobs", {"x-max-length": 5}))

    expected = {"type": "classic", "auto_delete": False, "exclusive": False}
    assert expected.items() <= queue.items()
    assert queue["arguments"] == {"x-max-length": 5, "x-queue-type": "classic"}


def test_a_delete_can_be_conditional(api, vhost):
    client = vhost.connect()
    full, used = client.queue(holding=["a"]), client.queue()
    client.consume(used)

    assert api.status("DELETE", f"queues/{vhost}/{full}?if-empty=true") == 400
    assert api.status("DELETE", f"queues/{vhost}/{used}?if-unused=true") == 400
    assert api.status("DELETE", f"queues/{vhost}/{full}?if-unused=true") == 204


def test_an_exclusive_queue_is_listed_but_closed(api, vhost):
    path = f"queues/{vhost}/{vhost.connect().queue(exclusive=True)}"

    assert api.get(path)["exclusive"] is True
    assert [api.status("DELETE", each) for each in (path, path + "/contents")] == [400, 400]


@pytest.mark.parametrize(("key", "location"), [("a.*", "a.%252A"), ("", "~"), ("plain", "plain")])
def test_a_binding_is_found_where_its_location_says(api, vhost, key, location):
    vhost.queue("jobs")
    ends = f"bindings/{vhost}/e/amq.topic/q"

    created = api.call("POST", f"{ends}/jobs", {"routing_key": key})

    assert (created.status, created.headers["Location"]) == (201, f"jobs/{location}")
    binding = api.get(f"{ends}/jobs/{location}")
    assert binding["routing_key"] == key
    assert part(binding["properties_key"]) == location
    assert [api.status("DELETE", f"{ends}/jobs/{location}") for _ in range(2)] == [204, 404]


@pytest.mark.parametrize("arguments", [{}, {"colour": "red"}], ids=["plain", "with arguments"])
def test_a_listed_properties_key_needs_no_more_encoding(api, vhost, arguments):
    vhost.queue("jobs")
    vhost.bind("amq.topic", "jobs", "a.#", arguments)
    ends = f"bindings/{vhost}/e/amq.topic/q/jobs"
    (listed,) = api.get(ends)

    assert api.get(f"{ends}/{listed['properties_key']}")["routing_key"] == "a.#"
    api.delete(f"{ends}/{listed['properties_key']}")

    assert api.get(ends) == []


def test_bindings_that_differ_in_arguments_are_deleted_apart(api, vhost):
    vhost.queue("jobs")
    ends = f"bindings/{vhost}/e/amq.headers/q"
    first = api.call("POST", f"{ends}/jobs", {"arguments": {"colour": "red"}})
    vhost.bind("amq.headers", "jobs", arguments={"colour": "blue"})

    api.delete(f"{ends}/{first.headers['Location']}")

    assert [each["arguments"] for each in api.get(f"{ends}/jobs")] == [{"colour": "blue"}]


def test_a_quorum_queue_names_its_leader_and_members(api, vhost, target):
    path = f"queues/{vhost}/jobs"
    api.put(path, {"durable": True, "arguments": {"x-queue-type": "quorum"}})

    target.wait_until(lambda: "leader" in api.get(path), "its statistics")

    queue = api.get(path)
    assert queue["members"] == queue["online"] == [queue["leader"]]


def test_a_queue_lists_its_implicit_binding(api, vhost):
    queue = vhost.queue("jobs")
    vhost.bind("amq.direct", "jobs", "key")

    found = [(each["source"], each["routing_key"]) for each in api.get(f"{queue}/bindings")]

    assert found == [("", "jobs"), ("amq.direct", "key")]
    assert len(api.get(f"bindings/{vhost}")) == 2


def test_exchanges_can_be_bound_to_each_other(api, vhost):
    outer, inner = vhost.exchange("outer"), vhost.exchange("inner")

    api.post(f"bindings/{vhost}/e/outer/e/inner", {"routing_key": "#"})

    (binding,) = api.get(f"{outer}/bindings/source")
    assert (binding["destination"], binding["destination_type"]) == ("inner", "exchange")
    assert api.get(f"{inner}/bindings/destination") == [binding]


def test_a_binding_needs_both_its_ends(api, vhost):
    assert api.status("POST", f"bindings/{vhost}/e/amq.direct/q/missing", {}) == 404


@differs("RabbitMQ's counts lag by up to five seconds")
def test_counts_are_current(api, vhost):
    client = vhost.connect()
    queue = client.queue()

    for count in (1, 2, 3):
        client.publish(queue)
        assert api.get(f"queues/{vhost}/{queue}")["messages_ready"] == count
