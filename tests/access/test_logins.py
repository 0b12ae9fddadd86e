import ipaddress
import socket

import pika
import psutil
import pytest

from conformance.support.api import Api
from conformance.support.vhost import PASSWORD
from leveret.access.access import GUEST_ADVICE, REFUSAL_DELAY_MS, USER, Access, Refusal, User
from leveret.access.passwords import SCRYPT, SHA256, hash_password
from leveret.scheduling import Scheduler
from leveret.storage.catalog import Change
from tests.support.api import vhost_in
from tests.support.console import Visitor


class Desk:
    """Logins with no sockets: time passes, and slow hashes are checked, only when a test says."""

    def __init__(self, algorithm=SHA256, guest_networks=()):
        self.seconds, self.jobs = 1000.0, []
        self.scheduler = Scheduler(lambda: self.seconds, lambda delay: None, pytest.fail)
        self.access = Access(self.scheduler, self, map(ipaddress.ip_network, guest_networks))
        for name in ("guest", "ann", "bob"):
            hashed = hash_password(b"right", algorithm).text
            entry = {"password_hash": hashed, "hashing_algorithm": algorithm, "tags": []}
            self.access.apply(Change(USER, (name,), entry))

    def submit(self, job, done, failed):
        self.jobs.append(lambda: done(job()))

    def check_one_hash(self):
        self.scheduler.turn(self.jobs.pop(0))

    def log_in(self, name, password="right", host="127.0.0.1"):
        verdicts = []
        self.scheduler.turn(
            lambda: self.access.log_in(name, password.encode(), host, verdicts.append)
        )
        return verdicts

    def wait(self, milliseconds):
        self.seconds += milliseconds / 1000
        self.scheduler.tick()


def test_a_refusal_is_late_and_the_same_for_a_wrong_password_and_an_unknown_user():
    desk = Desk()
    wrong, unknown = desk.log_in("ann", "wrong"), desk.log_in("nobody")

    desk.wait(REFUSAL_DELAY_MS - 10)
    assert wrong == unknown == []
    assert desk.log_in("ann") == [User("ann")]

    desk.wait(20)
    assert wrong == unknown == [Refusal()]


def test_guessing_in_parallel_delays_the_right_guess_too_but_nobody_else():
    desk = Desk()
    for number in range(20):
        desk.log_in("ann", f"guess {number}")

    right = desk.log_in("ann")

    assert right == []
    assert desk.log_in("bob") == [User("bob")]
    assert desk.log_in("ann", host="192.0.2.1") == [User("ann")]
    desk.wait(REFUSAL_DELAY_MS + 10)
    assert right == desk.log_in("ann") == [User("ann")]


def test_slow_hashes_are_checked_one_at_a_time_by_turns_and_only_once():
    desk = Desk(SCRYPT)
    for number in range(10):
        desk.log_in("ann", f"guess {number}")
    bob = desk.log_in("bob")
    assert len(desk.jobs) == 1

    desk.check_one_hash()
    desk.check_one_hash()

    assert bob == [User("bob")]
    assert desk.log_in("bob") == [User("bob")]


@pytest.mark.parametrize(
    ("host", "networks", "admitted"),
    [
        ("127.0.0.1", [], True),
        ("::1", [], True),
        ("::ffff:127.0.0.1", [], True),
        ("192.0.2.1", [], False),
        ("::ffff:192.0.2.1", [], False),
        ("192.0.2.1", ["192.0.2.0/24"], True),
        ("198.51.100.1", ["192.0.2.0/24"], False),
        ("198.51.100.1", ["0.0.0.0/0"], True),
    ],
)
def test_guest_logs_in_only_from_loopback_and_its_networks(host, networks, admitted):
    desk = Desk(guest_networks=networks)

    verdicts = desk.log_in("guest", host=host)
    desk.wait(REFUSAL_DELAY_MS + 10)

    assert verdicts == [User("guest")] if admitted else "leveret user add" in verdicts[0].advice
    assert desk.log_in("ann", host=host) == [User("ann")]


@pytest.mark.parametrize("password", ["right", "guest"])
def test_a_roaming_guest_comes_from_anywhere_unless_its_password_is_the_public_one(password):
    desk = Desk()
    desk.access.guest_may_roam = True
    hashed = hash_password(password.encode(), SHA256).text
    entry = {"password_hash": hashed, "hashing_algorithm": SHA256, "tags": []}
    desk.access.apply(Change(USER, ("guest",), entry))

    local, remote = desk.log_in("guest", password), desk.log_in("guest", password, "192.0.2.1")
    desk.wait(REFUSAL_DELAY_MS + 10)

    assert local == [User("guest")]
    assert remote == [Refusal(GUEST_ADVICE) if password == "guest" else User("guest")]


def own_address():
    """This machine's, other than loopback."""
    up = [name for name, state in psutil.net_if_stats().items() if state.isup]
    found = [each for name in up for each in psutil.net_if_addrs().get(name, ())]
    addresses = [each.address for each in found if each.family == socket.AF_INET]
    return next((each for each in addresses if not each.startswith("127.")), None)


@pytest.mark.skipif(own_address() is None, reason="this machine has only loopback")
def test_guest_is_refused_from_a_real_address_that_is_not_loopback(start_broker):
    address, broker = own_address(), start_broker("--host", "0.0.0.0")
    ann = {"password": PASSWORD, "tags": "management"}
    Api(broker.http_url).put("users/ann", ann)
    broker.host = address

    refusal = Api(broker.http_url).call("GET", "whoami")

    assert refusal.status == 401
    assert "leveret user add" in refusal.reason
    assert Visitor(broker.http_url).try_login("guest", "guest").status == 403
    with pytest.raises(pika.exceptions.AMQPConnectionError, match="leveret user add"):
        pika.BlockingConnection(pika.URLParameters(broker.url))
    assert broker.log().count(f"Refused user 'guest' from {address}") == 3
    assert Api(broker.http_url, "ann", PASSWORD).get("whoami")["name"] == "ann"


def test_guest_is_refused_over_http_when_it_may_not_really_be_local(api, vhost):
    doubtful = [
        {"X-Forwarded-For": "192.0.2.1"},
        {"Forwarded": "for=192.0.2.1"},
        {"X-Real-IP": "192.0.2.1"},
        {"Origin": "http://other.example"},
        {"Origin": "null"},
        {"Host": "rebound.example:15672"},
    ]
    user = vhost.user()

    for request in [api.send("GET", "whoami", headers=headers) for headers in doubtful]:
        response = request.getresponse()
        assert response.status == 401
        assert b"leveret user add" in response.read()
    for headers in doubtful:
        assert user.call("GET", "whoami", headers=headers).status == 200
    for headers in ({"Host": "localhost:15672"}, {"Host": "[::1]:15672"}, {"Origin": api.url}):
        assert api.call("GET", "whoami", headers=headers).status == 200


def test_another_sites_page_cannot_use_a_remembered_password(vhost):
    foreign = {"Origin": "http://other.example"}

    assert vhost.user().call("PUT", f"queues/{vhost}/jobs", {}, foreign).status == 401


def test_a_failed_login_is_logged_with_its_user_and_address(api, vhost, shared_broker):
    user = vhost.user()

    reply = api.as_user(user.user, "wrong").call("GET", "whoami")

    assert reply.status == 401
    assert reply.headers["WWW-Authenticate"].startswith("Basic")
    assert f"Refused user '{user.user}' from 127.0.0.1: wrong password" in shared_broker.log()


def test_a_configured_first_user_takes_the_place_of_guest(start_broker):
    broker = start_broker("--default-user", "boss", "--default-password", PASSWORD)

    assert [user["name"] for user in Api(broker.http_url, "boss", PASSWORD).get("users")] == [
        "boss"
    ]
    with pytest.raises(pika.exceptions.AMQPConnectionError, match="leveret user add"):
        pika.BlockingConnection(pika.URLParameters(broker.url))


def test_a_deleted_guest_stays_deleted_and_other_accounts_survive_a_crash(broker):
    vhost = vhost_in(broker)
    boss = vhost.user("administrator", read="^only$")
    boss.delete("users/guest")

    broker.kill()
    broker.start()

    assert [user["name"] for user in boss.get("users")] == [boss.user]
    assert [each["read"] for each in boss.get("permissions")] == ["^only$"]


def test_no_password_reaches_the_log_or_the_disk(api, vhost, shared_broker):
    name, secret = vhost.user().user, "hush-hush"
    api.put(f"users/{name}", {"password": f"{secret}-set"})
    vhost.connect(api.as_user(name, f"{secret}-set"))
    shovel = {"src-uri": f"amqp://a:{secret}-shovel@host.example"}
    api.post(
        "definitions",
        {
            "users": [{"name": name, "password": f"{secret}-imported"}],
            "parameters": [{"component": "shovel", "name": "s", "vhost": "/", "value": shovel}],
        },
    )
    mistakes = [
        api.as_user(name, f"{secret}-wrong").send("GET", "whoami"),
        api.as_user(f"{secret}-as-a-name", "").send("GET", "whoami"),
        api.send("PUT", f"users/{name}", f'{{"password": "{secret}-cut'.encode()),
        api.send("GET", "whoami", headers={"Authorization": f"Basic {secret}\x01"}),
    ]
    assert [request.getresponse().status for request in mistakes] == [401, 401, 400, 400]

    assert secret not in shared_broker.log()
    for path in shared_broker.data_dir.rglob("*"):
        assert not path.is_file() or secret.encode() not in path.read_bytes()
    assert api.get(f"users/{name}")["hashing_algorithm"] == SCRYPT
