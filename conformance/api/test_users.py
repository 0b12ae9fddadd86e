import base64
import hashlib

import pytest
from pika.exceptions import AMQPConnectionError, ConnectionClosedByBroker

from conformance.support.rules import differs, endpoint
from conformance.support.vhost import EVERYTHING

pytestmark = endpoint("/users and /vhosts, and tags")

TAGS = ["management", "policymaker", "monitoring", "administrator"]
POLICY = {"pattern": "^none$", "definition": {"max-length": 1}, "apply-to": "queues"}
# The least tags that each request needs, in a vhost that the user has permissions in, and in one
# that the user has none in.
ANY, POLICIES, MONITORS, ADMINS = TAGS, TAGS[1::2], TAGS[2:], TAGS[3:]
REQUESTS = [
    ("GET", "overview", None, ANY, ANY),
    ("GET", "nodes", None, MONITORS, MONITORS),
    ("GET", "users", None, ADMINS, ADMINS),
    ("GET", "global-parameters", None, POLICIES, POLICIES),
    ("GET", "vhosts/{}", None, ADMINS, ADMINS),
    ("GET", "vhosts/{}/permissions", None, ADMINS, ADMINS),
    ("GET", "definitions/{}", None, ADMINS, ADMINS),
    ("GET", "queues/{}", None, ANY, ADMINS),
    ("GET", "exchanges/{}/amq.topic", None, ANY, ADMINS),
    ("GET", "bindings/{}", None, ANY, ADMINS),
    ("PUT", "queues/{}/jobs", {"durable": True}, ANY, []),
    ("PUT", "policies/{}/p", POLICY, POLICIES, ADMINS),
    ("GET", "policies/{}", None, ANY, ADMINS),
    ("GET", "policies/{}/p", None, POLICIES, ADMINS),
    ("PUT", "operator-policies/{}/p", POLICY, ADMINS, ADMINS),
    ("PUT", "vhost-limits/{}/max-queues", {"value": 9}, ADMINS, ADMINS),
]


def test_tags_and_permissions_decide_who_may_do_what(new_vhost):
    own, other = new_vhost(), new_vhost()
    users = {tag: own.user(tag) for tag in TAGS}

    for method, path, body, *expected in REQUESTS:
        allowed = [
            [tag for tag, user in users.items() if user.status(method, path.format(v), body) != 401]
            for v in (own, other)
        ]
        assert allowed == expected, f"{method} {path}"


def test_lists_hold_only_what_the_user_may_see(new_vhost):
    own, other = new_vhost(), new_vhost()
    own.queue("jobs")
    other.queue("jobs")

    def sees_other(tag):
        user = own.user(tag)
        vhosts, queues = user.get("vhosts"), user.get("queues", columns="vhost")
        assert {"vhost": own.name} in queues
        return other.name in [each["name"] for each in vhosts], {"vhost": other.name} in queues

    assert sees_other("management") == (False, False)
    assert sees_other("monitoring") == (True, False)
    assert sees_other("administrator") == (True, True)


def test_the_api_needs_a_login_and_a_tag(api, vhost):
    untagged = vhost.user(tags="")

    for caller in (api.as_user(None), api.as_user(api.user, "wrong"), untagged):
        assert caller.status("GET", "whoami") == 401
    assert vhost.connect(untagged).connection.is_open


def test_a_user_is_shown_with_a_hash_and_tags(api, vhost):
    user = vhost.user("management, custom")

    shown = api.get(f"users/{user.user}")

    assert shown["tags"] == user.get("whoami")["tags"] == ["management", "custom"]
    assert {"name", "password_hash", "hashing_algorithm", "limits"} <= shown.keys()


@pytest.mark.parametrize("digest", ["sha256", "sha512"])
def test_a_user_can_be_given_a_hash(api, vhost, digest):
    name = vhost.user().user
    hashed = base64.b64encode(b"salt" + hashlib.new(digest, b"salt" + b"word").digest()).decode()
    algorithm = {"hashing_algorithm": f"rabbit_password_hashing_{digest}"}

    api.put(f"users/{name}", {"password_hash": hashed, "tags": "management"} | algorithm)

    assert api.as_user(name, "word").get("whoami")["name"] == name
    assert api.get(f"users/{name}")["password_hash"] == hashed


def test_a_new_password_ends_the_old_one(api, vhost):
    user = vhost.user()
    vhost.connect(user)

    api.put(f"users/{user.user}", {"password": "another", "tags": "management"})

    assert vhost.connect(api.as_user(user.user, "another")).connection.is_open
    with pytest.raises(AMQPConnectionError, match="403"):
        vhost.connect(user)


def test_an_empty_hash_lets_no_password_in(api, vhost):
    name = vhost.user().user

    api.put(f"users/{name}", {"password_hash": "", "tags": "management"})

    assert api.as_user(name, "").status("GET", "whoami") == 401


@pytest.mark.parametrize("deleted", ["users/{user}", "vhosts/{vhost}"])
def test_a_deletion_takes_permissions_and_connections_with_it(api, vhost, deleted):
    user = vhost.user()
    client = vhost.connect(user)

    api.delete(deleted.format(user=user.user, vhost=vhost))

    with pytest.raises(ConnectionClosedByBroker, match="320"):
        client.wait_until(lambda: False, "the close")
    assert user.user not in [each["user"] for each in api.get("permissions")]


def test_a_vhost_keeps_its_metadata_and_admits_its_creator(api, vhost):
    api.put(
        f"vhosts/{vhost}", {"description": "Shop", "tags": "a,b", "default_queue_type": "quorum"}
    )

    shown = api.get(f"vhosts/{vhost}")
    assert (shown["description"], shown["tags"]) == ("Shop", ["a", "b"])
    assert api.get(vhost.queue("jobs"))["type"] == "quorum"
    assert EVERYTHING.items() <= api.get(f"permissions/{vhost}/{api.user}").items()


def test_a_missing_vhost_is_not_found(vhost):
    assert vhost.user().status("GET", "queues/conformance.missing") == 404


@differs("RabbitMQ lets a policymaker lift the limits that an administrator has set")
def test_only_an_administrator_sets_limits_as_parameters(vhost):
    path, limits = f"parameters/vhost-limits/{vhost}/limits", {"value": {"max-queues": 9}}

    assert vhost.user("policymaker").status("PUT", path, limits) == 401
