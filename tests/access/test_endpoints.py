"""Every endpoint, as each kind of user and as none. A route that the table lacks fails the test."""

import re
from contextlib import closing

import pytest

from conformance.support.api import part
from conformance.support.vhost import EVERYTHING, getting, message
from leveret.management.http.site import API

TAGS = {"management", "policymaker", "monitoring", "administrator"}
KINDS = {*TAGS, "stranger", "powerless", "untagged", "nobody"}
# A stranger has the management tag, and no permission in the vhost. The powerless have that tag,
# and empty patterns. The four tags come with full permissions.
ANYONE = TAGS | {"stranger", "powerless"}
MEMBERS = TAGS | {"powerless"}
PERMITTED = TAGS
POLICYMAKERS = {"policymaker", "administrator"}
MONITORS = {"monitoring", "administrator"}
ADMINS = {"administrator"}

# The first line that matches decides.
WHO_MAY = [
    (r"GET /(whoami|overview|version|cluster-name|extensions|health.*)", ANYONE),
    (r"GET /(feature-flags|deprecated-features.*)", ANYONE),
    (r"GET /(vhosts|vhost-limits|user-limits|(operator-)?policies)", ANYONE),
    (r"GET /(queues|queues/detailed|exchanges|bindings|connections|channels|consumers)", ANYONE),
    (r"GET /nodes.*", MONITORS),
    (r"GET /(connections|channels)/.*", MONITORS),  # those of another user
    (r"DELETE /connections/.*", ADMINS),
    (r"GET /vhosts/{vhost}/(connections|channels)", MEMBERS),
    (r"GET /(vhost-limits|(operator-)?policies|consumers|aliveness-test)/{vhost}", MEMBERS),
    (r"GET /(global-)?parameters.*", POLICYMAKERS),
    (r"\w+ /policies/{vhost}/{name}", POLICYMAKERS),
    (r"GET /(queues|exchanges)/{vhost}/{name}/(messages|tail)", PERMITTED),
    (r"GET /(queues|exchanges|bindings)/.*|POST /exchanges/.*/explain", MEMBERS),
    (r"\w+ /(queues|exchanges|bindings)/.*", PERMITTED),
    (r"\w+ /(users|user-limits|(topic-)?permissions|vhosts|vhost-limits)(/.*)?", ADMINS),
    (r"\w+ /(operator-policies|(global-)?parameters|cluster-name|definitions)(/.*)?", ADMINS),
    (r"GET /backup", ADMINS),
]

POLICY = {"pattern": "^none$", "definition": {"max-length": 1}}
# One body that suits every request of its method, as surplus keys are allowed.
PUT = EVERYTHING | POLICY | {"password_hash": "", "exchange": "amq.topic", "name": "thing"}
PUT |= {"value": 99, "arguments": {}}
POST = message("thing") | getting() | {"users": [], "queues": []}
BODIES = {
    "PUT /exchanges/{vhost}/{name}": {
        "type": "x-delayed-message",
        "arguments": {"x-delayed-type": "topic"},
    },
    "PUT /parameters/{component}/{vhost}/{name}": {"value": POLICY},
    "POST /queues/{vhost}/{name}/messages/move": {"all": True, "destination": "thing"},
    "POST /queues/{vhost}/{name}/messages/delete": {"all": True},
    "POST /queues/{vhost}/{name}/messages/redrive": {"all": True},
    "POST /exchanges/{vhost}/{name}/messages/delete": {"all": True},
    "POST /vhosts/{vhost}/move": {"node": "another"},
}
NEEDS_A_CLUSTER = {"POST /vhosts/{vhost}/move"}
ROUTES = [f"{method} {path}" for routes in API for method, path, _ in routes.table]


def who_may(route):
    for pattern, kinds in WHO_MAY:
        if re.fullmatch(pattern, route):
            return kinds
    pytest.fail(f"say who may {route}")


class Scene:
    """A vhost with one of everything, each named `thing`, and a user of each kind."""

    def __init__(self, api, vhost):
        self.api, self.vhost = api, vhost
        self.callers = {tag: vhost.user(tag) for tag in TAGS} | {
            "stranger": vhost.user(),
            "powerless": vhost.user(configure="", write="", read=""),
            "untagged": vhost.user(""),
            "nobody": api.as_user(None),
        }
        api.delete(f"permissions/{vhost}/{self.callers['stranger'].user}")
        self.subject = vhost.user().user
        self.furnish()

    def furnish(self):
        vhost, user = self.vhost, self.subject
        for path, body in {
            f"vhosts/{vhost}": {},
            f"users/{user}": {"password": "guest"},
            f"permissions/{vhost}/{user}": EVERYTHING,
            f"topic-permissions/{vhost}/{user}": PUT | {"exchange": "thing"},
            f"queues/{vhost}/thing": {},
            f"exchanges/{vhost}/thing": BODIES["PUT /exchanges/{vhost}/{name}"],
            f"policies/{vhost}/thing": POLICY,
            f"operator-policies/{vhost}/thing": POLICY,
            "global-parameters/thing": {"value": 1},
        }.items():
            if self.api.status("GET", path) == 404:
                self.api.put(path, body)
        for kind in "qe":
            self.api.post(f"bindings/{vhost}/e/thing/{kind}/thing", {"routing_key": "thing"})

    def connection(self):
        path = f"connections/username/{self.subject}"
        if not self.api.get(path):
            self.api.put(f"users/{self.subject}", {"password": "guest"})
            self.vhost.connect(self.api.as_user(self.subject, "guest"))
        return self.api.get(path)[0]["name"]

    def fill_in(self, path):
        name = "thing"
        if path.startswith(("/connections/", "/channels/")):
            name = self.connection() + (" (1)" if path.startswith("/channels") else "")
        elif path.startswith("/nodes/"):
            name = self.api.get("nodes")[0]["name"]
        elif "-limits/" in path:
            name = "max-queues"
        things = dict.fromkeys(("source", "queue", "exchange", "key"), "thing")
        checks = {"port": self.api.url.rpartition(":")[2], "protocols": "amqp"}
        others = {"within": 1, "unit": "days", "component": "operator_policy"}
        place = {"vhost": self.vhost, "user": self.subject, "name": part(name)}
        return "/api" + path.format(**things, **checks, **others, **place)

    def outcomes(self, route):
        """Those who must be refused go first, while there is still something to harm."""
        method, path = route.split()
        body, allowed = BODIES.get(route, {"PUT": PUT, "POST": POST}.get(method)), who_may(route)
        for kind in sorted(KINDS, key=allowed.__contains__):
            with closing(self.callers[kind].send(method, self.fill_in(path), body)) as connection:
                status = connection.getresponse().status
            served = status == 400 if route in NEEDS_A_CLUSTER else status // 100 == 2
            if not (served if kind in allowed else status == 401):
                yield f"{route} as {kind} gave {status}"
            if method == "DELETE" and status != 401:
                self.furnish()


@pytest.mark.parametrize("method", sorted({route.split()[0] for route in ROUTES}))
def test_each_endpoint_serves_those_who_may_use_it_and_refuses_the_rest(api, vhost, method):
    scene = Scene(api, vhost)
    # Deleting the vhost takes everyone's permissions with it.
    routes = sorted(ROUTES, key="DELETE /vhosts/{vhost}".__eq__)

    faults = [f for route in routes if route.split()[0] == method for f in scene.outcomes(route)]

    assert faults == []
