"""rabbitmq-server, and the health checks that watch it."""

import pika
import pytest

from conformance.support.api import Api

CHECKS = [
    ("rabbitmq-diagnostics", "-q", "ping"),
    ("rabbitmq-diagnostics", "check_running"),
    ("rabbitmq-diagnostics", "check_port_connectivity"),
    ("rabbitmq-diagnostics", "check_local_alarms"),
    ("rabbitmqctl", "status"),
    ("rabbitmqctl", "await_startup", "--timeout", "1"),
]


def test_the_first_user_and_vhost_come_from_the_variables(machine):
    machine.env |= {f"RABBITMQ_DEFAULT_{name}": name.lower() for name in ("USER", "PASS", "VHOST")}
    url = f"amqp://user:pass@127.0.0.1:{machine.start().port()}/vhost"
    with pika.BlockingConnection(pika.URLParameters(url)) as connection:
        assert connection.channel().queue_declare("jobs").method.queue == "jobs"
    assert machine.output("rabbitmqctl", "-s", "list_users") == "user\t[administrator]\n"


def test_a_password_for_guest_opens_it_up_only_once_it_holds(machine):
    machine.start().stop()
    machine.env["RABBITMQ_DEFAULT_PASS"] = "secret"
    assert "guest may log in only from" in machine.start().log()
    machine.output("rabbitmqctl", "change_password", "guest", "secret")
    machine.stop()
    assert "guest may log in from anywhere" in machine.start().log()


def test_guest_is_local_again_as_soon_as_its_password_is_the_public_one(machine):
    machine.env["RABBITMQ_DEFAULT_PASS"] = "secret"
    url = f"http://127.0.0.1:{machine.start().port('http')}"

    def status(password, **headers):
        return Api(url, "guest", password).call("GET", "whoami", None, headers).status

    assert status("secret", Via="a proxy") == 200
    machine.output("rabbitmqctl", "change_password", "guest", "guest")
    assert (status("guest", Via="a proxy"), status("guest")) == (401, 200)


def test_what_scripts_wait_for_is_logged_at_any_level(machine):
    machine.write("rabbitmq.conf", "log.console.level = error\nnet_ticktime = 5")
    log = machine.start().log()
    assert "net_ticktime on line 2" in log
    assert "is listening on" not in log


def test_metrics_have_no_port_if_their_plugin_is_left_out(machine):
    del machine.env["LEVERET_METRICS_PORT"]
    machine.write("enabled_plugins", "[rabbitmq_management].")
    machine.write("rabbitmq.conf", "prometheus.tcp.port = 0")
    listeners = machine.start().output("rabbitmq-diagnostics", "listeners")
    assert ("protocol: http" in listeners, "prometheus" in listeners) == (True, False)


def test_a_restriction_stops_the_start_before_anything_is_written(machine):
    machine.write("conf.d/ldap.conf", "auth_backends.1 = ldap")
    done = machine.run("rabbitmq-server")
    assert done.returncode == 2
    assert done.stderr.startswith("rabbitmq-server: auth_backends.1 on line 1")
    assert not machine.mnesia.exists()


def test_rabbitmqs_data_stops_the_start_until_the_operator_has_chosen(machine):
    (machine.mnesia / "rabbit@old/msg_stores").mkdir(parents=True)
    before = sorted(machine.root.rglob("*"))
    done = machine.run("rabbitmq-server")
    assert done.returncode == 1
    assert "leveret migrate" in done.stderr
    assert "LEVERET_START_EMPTY=1" in done.stderr
    assert sorted(machine.root.rglob("*")) == before

    machine.env["LEVERET_START_EMPTY"] = "1"
    machine.start().stop()
    del machine.env["LEVERET_START_EMPTY"]
    machine.start()
    assert (machine.mnesia / "rabbit@old/msg_stores").exists()


def test_only_its_owner_may_use_the_socket(running):
    assert (running.mnesia / "leveret/admin.sock").stat().st_mode & 0o777 == 0o600


def test_data_follows_rabbitmqs_variable(machine):
    machine.env["RABBITMQ_MNESIA_BASE"] = str(machine.root / "data")
    status = machine.start().output("rabbitmqctl", "status")
    assert f"Node data directory: {machine.root}/data/leveret\n" in status


@pytest.mark.parametrize("check", CHECKS, ids=" ".join)
def test_a_check_passes_while_the_broker_runs(running, check):
    assert running.run(*check).returncode == 0


def test_checks_fail_once_it_has_crashed(machine):
    machine.start().stop()
    assert [machine.run(*check).returncode for check in CHECKS] == [69] * len(CHECKS)


def test_an_alarm_fails_only_the_checks_for_alarms(machine):
    machine.write("rabbitmq.conf", "disk_free_limit.absolute = 1000TB")
    done = machine.start().run("rabbitmq-diagnostics", "check_local_alarms")
    assert (done.returncode, "disk" in done.stderr) == (69, True)
    assert machine.run("rabbitmq-diagnostics", "check_running").returncode == 0


def test_a_check_does_not_answer_for_another_node_or_port(running):
    assert running.run("rabbitmqctl", "-n", "rabbit@localhost", "ping").returncode == 0
    assert running.run("rabbitmqctl", "-n", "rabbit@elsewhere", "ping").returncode == 69
    assert running.run("rabbitmqctl", "check_port_listener", running.port()).returncode == 0
    assert running.run("rabbitmqctl", "check_port_listener", 1).returncode == 69


def test_a_script_can_start_wait_and_stop(machine):
    machine.launch()
    assert machine.output("rabbitmqctl", "await_startup") == ""
    machine.output("rabbitmqctl", "add_vhost", "ready")
    machine.output("rabbitmqctl", "stop")
    assert machine.server.poll() == 0
