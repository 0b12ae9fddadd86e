import pytest


def test_a_declared_topology_routes_a_clients_messages(either, channel):
    either("declare", "exchange", "orders", "--type", "topic")
    either("declare", "queue", "paid", "--type", "quorum", "--arg", "x-max-length=5")
    either("bind", "orders", "paid", "--key", "*.paid")
    channel.basic_publish("orders", "eu.paid", b"1")

    queue = either.json("show", "queue", "paid")
    assert (queue["type"], queue["durable"], queue["messages"]) == ("quorum", True, 1)
    assert queue["arguments"]["x-max-length"] == 5
    assert "orders  *.paid" in either("show", "queue", "paid").stdout
    assert "orders  *.paid  queue  paid" in either("show", "exchange", "orders").stdout


def test_declaring_again_is_harmless_and_a_difference_points_to_alter(leveret):
    assert leveret.json("declare", "queue", "jobs") == {"created": True}
    assert leveret.json("declare", "queue", "jobs") == {"created": False}
    assert "alter" in leveret("declare", "queue", "jobs", "-a", "x-max-length=1", status=1).stderr


def test_an_argument_without_its_prefix_is_pointed_out(leveret):
    assert "does nothing" in leveret("declare", "queue", "jobs", "-a", "message-ttl=5").stderr


@pytest.mark.parametrize("queue", ["a/b", "..", ".", "50%2F?#x", "é 日本", "[bold]"])
def test_any_name_reaches_its_own_queue(either, queue):
    either.fill(queue, "one")
    assert either.names("queues") == [queue]
    assert either.bodies(queue) == ["one"]
    either("delete", "queue", queue, "--yes")
    assert either.names("queues") == []


def test_a_misspelt_name_gets_a_suggestion(either):
    either("declare", "queue", "invoices")
    assert "Did you mean 'invoices'?" in either("purge", "invoice", status=4).stderr


def test_unbind_removes_only_the_binding_that_it_names(leveret):
    leveret("declare", "queue", "q")
    for region in ("eu", "us"):
        leveret("bind", "amq.headers", "q", "-a", f"region={region}")
    assert "region=eu" in leveret("unbind", "amq.headers", "q", "-y", status=4).stderr
    leveret("unbind", "amq.headers", "q", "-a", "region=eu", "-y")
    left = leveret.json("list", "bindings", "amq.headers")
    assert [binding["arguments"] for binding in left] == [{"region": "us"}]


def test_explain_shows_each_step_or_why_there_is_none(leveret):
    leveret("declare", "queue", "q")
    leveret("bind", "amq.topic", "amq.fanout", "--to-exchange", "-k", "a.#")
    leveret("bind", "amq.fanout", "q")
    assert leveret("explain", "amq.topic", "-k", "a.b").stdout.splitlines() == [
        "It would reach 1 queue",
        "  amq.topic -> exchange 'amq.fanout', by binding 'a.#'",
        "  amq.fanout -> queue 'q', by binding ''",
    ]
    assert "matches the routing key" in leveret("explain", "amq.topic", "-k", "b", status=1).stdout
    assert leveret.json("explain", "", "-k", "q")["queues"] == ["q"]


def test_alter_keeps_messages_other_arguments_and_old_clients(leveret, channel):
    arguments = {"x-max-length": 10, "x-overflow": "reject-publish"}
    channel.queue_declare("q", durable=True, arguments=arguments)
    channel.basic_publish("", "q", b"kept")
    now = leveret.json("alter", "q", "x-delivery-limit=3", "--unset", "x-max-length")["arguments"]
    assert now == {"x-overflow": "reject-publish", "x-delivery-limit": 3, "x-queue-type": "classic"}
    assert channel.queue_declare("q", durable=True, arguments=arguments).method.message_count == 1
    leveret("alter", "q", "--unset", "x-absent", status=4)


def test_a_policy_applies_to_existing_queues(leveret):
    leveret("declare", "queue", "mail.out")
    leveret("declare", "queue", "other")
    assert "1 queue" in leveret("policy", "set", "short", r"^mail\.", "max-length=9").stdout
    leveret("policy", "set", "cap", ".", "max-length=5", "--operator")
    assert leveret.json("show", "queue", "mail.out")["effective_policy_definition"] == {
        "max-length": 5
    }
    assert [each["name"] for each in leveret.json("policy", "list", "--operator")] == ["cap"]
    leveret("policy", "delete", "cap", "--operator", "-y")
    assert leveret.json("show", "queue", "other")["effective_policy_definition"] == {}
    assert leveret.names("policies") == ["short"]


def test_conditions_keep_what_is_in_use(leveret):
    leveret.fill("q", "one")
    leveret("declare", "exchange", "x")
    leveret("bind", "x", "q")
    leveret("delete", "queue", "q", "--if-empty", "-y", status=1)
    leveret("delete", "exchange", "x", "--if-unused", "-y", status=1)
    leveret("delete", "exchange", "x", "-y")
    assert leveret.bodies("q") == ["one"]
    assert "x" not in leveret.names("exchanges")
