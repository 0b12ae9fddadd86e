import pytest

from conformance.support.rules import endpoint

pytestmark = endpoint("/overview, /nodes and /health")

NODE_FIELDS = """
    name type uptime run_queue processors os_pid fd_total proc_total mem_used mem_limit mem_alarm
    disk_free_limit disk_free_alarm rates_mode enabled_plugins being_drained
"""


def test_the_overview_has_versions_and_totals(api):
    overview = api.get("overview")

    assert overview["rabbitmq_version"].startswith("4.")
    assert overview["cluster_name"] == api.get("cluster-name")["name"]
    totals = {"connections", "channels", "exchanges", "queues", "consumers"}
    assert overview["object_totals"].keys() == totals
    assert "queue_totals" in overview


def test_a_node_has_the_fields_that_client_libraries_require(api):
    node = api.get("nodes")[0]

    assert set(NODE_FIELDS.split()) <= node.keys()
    assert api.get(f"nodes/{node['name']}")["running"] is True


def test_the_realm_is_the_one_that_scripts_keep_a_password_for(api):
    challenge = api.as_user(None).call("GET", "overview").headers["WWW-Authenticate"]

    assert challenge.startswith('Basic realm="RabbitMQ Management"')


def test_the_overview_says_which_node_serves_http(api):
    overview = api.get("overview")

    assert overview["node"] in {context["node"] for context in overview["contexts"]}


@pytest.mark.parametrize(
    "check",
    [
        "alarms",
        "local-alarms",
        "protocol-listener/amqp",
        "is-in-service",
        "ready-to-serve-clients",
        "below-node-connection-limit",
        "certificate-expiration/1/days",
    ],
)
def test_a_healthy_broker_passes_its_checks(api, check):
    assert api.get(f"health/checks/{check}")["status"] == "ok"


@pytest.mark.parametrize("check", ["port-listener/1", "protocol-listener/mqtt"])
def test_a_failed_check_answers_503(api, check):
    reply = api.call("GET", f"health/checks/{check}")

    assert (reply.status, reply.json["status"]) == (503, "failed")


def test_a_vhost_can_be_checked(api, vhost):
    assert api.get(f"aliveness-test/{vhost}") == {"status": "ok"}
    assert api.status("GET", "aliveness-test/conformance.missing") == 404


def test_head_answers_as_get_does(api):
    assert api.status("HEAD", "overview") == 200
