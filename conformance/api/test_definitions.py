from conformance.support.rules import differs, endpoint

pytestmark = endpoint("/definitions")

SECTIONS = ("queues", "exchanges", "bindings", "policies")
NEW_QUEUE = {"name": "new", "durable": True, "auto_delete": False, "arguments": {}}


def exported(api, vhost):
    document = api.get(f"definitions/{vhost}")
    return {section: document[section] for section in SECTIONS}


def test_an_export_of_a_vhost_imports_into_another_repeatedly(api, new_vhost):
    old, new = new_vhost(), new_vhost()
    old.queue("jobs", {"x-max-length": 5})
    old.exchange("events")
    old.bind("events", "jobs", "a.#")
    old.policy({"message-ttl": 60_000})
    document = api.get(f"definitions/{old}")

    assert [api.status("POST", f"definitions/{new}", document) for _ in range(2)] == [204, 204]

    assert exported(api, new) == exported(api, old)
    assert [len(rows) for rows in exported(api, new).values()] == [1, 1, 1, 1]
    assert "vhost" not in document["queues"][0]


def test_an_export_leaves_out_what_is_built_in_or_exclusive(api, vhost):
    vhost.connect().queue(exclusive=True)

    assert exported(api, vhost) == {section: [] for section in SECTIONS}


def test_a_whole_export_holds_users_permissions_and_limits(api, vhost):
    user = vhost.user().user
    api.put(f"vhost-limits/{vhost}/max-queues", {"value": 9})

    document = api.get("definitions")

    assert user in [each["name"] for each in document["users"]]
    assert (user, vhost.name) in [(each["user"], each["vhost"]) for each in document["permissions"]]
    limits = {"component": "vhost-limits", "name": "limits", "value": {"max-queues": 9}}
    assert limits | {"vhost": vhost.name} in document["parameters"]


def test_what_is_not_json_is_refused(api, vhost):
    assert api.status("POST", f"definitions/{vhost}", b'{"queues": [') == 400


@differs("RabbitMQ keeps what came before the fault")
def test_a_faulty_import_changes_nothing(api, vhost):
    faulty = {"name": "p", "pattern": "", "definition": {"max-lenght": 1}}
    document = {"exchanges": [NEW_QUEUE | {"type": "topic"}], "policies": [faulty]}

    assert api.status("POST", f"definitions/{vhost}", document) == 400

    assert exported(api, vhost) == {section: [] for section in SECTIONS}


@differs("RabbitMQ skips it without a word")
def test_a_conflicting_queue_is_refused(api, vhost):
    vhost.queue("new", {"x-max-length": 1})

    assert api.status("POST", f"definitions/{vhost}", {"queues": [NEW_QUEUE]}) == 400
