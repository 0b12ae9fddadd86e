import pytest

from tests.support.console import Visitor, words_of

EVERYTHING = {"configure": ".*", "write": ".*", "read": ".*"}


@pytest.fixture
def stranger(broker):
    return Visitor(broker.http_url)


@pytest.fixture
def ann(broker, api):
    """She may manage vhost `own`, and in it the names that start with `ann`."""
    api.put("users/ann", {"password": "secret", "tags": "management"})
    api.put("vhosts/own")
    api.put("permissions/own/ann", dict.fromkeys(EVERYTHING, "^ann"))
    return Visitor(broker.http_url).log_in("ann", "secret")


def test_a_stranger_is_shown_only_the_login_form(stranger, api):
    api.put("queues/%2F/private")
    for address in ("", "queues", "definitions.json", "map"):
        assert stranger.words(address) == "Log in to Leveret User name Password Log in"
    assert stranger.attempt("delete-queue", vhost="/", name="private").status == 403


def test_the_cookie_is_hidden_from_scripts_and_other_sites(stranger):
    attributes = stranger.try_login("guest", "guest").headers["Set-Cookie"].split("; ")[1:]
    assert sorted(attributes) == ["HttpOnly", "Path=/", "SameSite=Lax"]


def test_the_cookie_is_secure_behind_an_https_proxy(stranger, ann):
    reply = stranger.try_login("ann", "secret", {"X-Forwarded-Proto": "https"})
    assert "Secure" in reply.headers["Set-Cookie"].split("; ")


def test_the_cookie_does_not_open_the_api(guest):
    assert guest.get("api/overview").status == 401


def test_pages_allow_no_inline_or_foreign_content(guest, stranger):
    for reply in (
        stranger.get(""),
        guest.get(""),
        guest.get("queue"),
        guest.get("static/logo.svg"),
    ):
        policy = reply.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy
        assert "frame-ancestors 'none'" in policy
        sources = {word for rule in policy.split("; ") for word in rule.split()[1:]}
        assert sources == {"'none'", "'self'"}


@pytest.mark.parametrize(
    ("password", "headers", "explanation"),
    [
        ("wrong", {}, "Wrong user name or password"),
        ("guest", {"X-Forwarded-For": "192.0.2.1"}, "leveret user add"),
        ("guest", {"Origin": "http://other.test"}, "another site"),
    ],
)
def test_a_refused_login_says_why(stranger, password, headers, explanation):
    reply = stranger.try_login("guest", password, headers)
    assert (reply.status, reply.headers["Set-Cookie"]) == (403, None)
    assert explanation in words_of(reply.body.decode())


def test_a_user_without_a_tag_cannot_log_in(stranger, api):
    api.put("users/app", {"password": "secret", "tags": ""})
    assert "needs the tag" in words_of(stranger.try_login("app", "secret").body.decode())


@pytest.mark.parametrize(
    ("wanted", "location"),
    [
        ("queue?vhost=/&name=a%20b", "queue?vhost=/&name=a%20b"),
        ("//other.test", "./"),
        ("https://other.test/?queues", "./"),
        ("queues?q=\r\nX: y", "queues?q=%0D%0AX:%20y"),
    ],
)
def test_login_leads_back_only_to_a_page_of_the_console(stranger, wanted, location):
    assert stranger.try_login("guest", "guest", next=wanted).headers["Location"] == location


def test_an_action_needs_the_token_of_its_own_session(guest, ann, api):
    api.put("queues/%2F/kept")
    for headers in ({"X-CSRF-Token": ""}, {"X-CSRF-Token": ann.token}, {"Origin": "http://o.test"}):
        assert guest.attempt("delete-queue", headers=headers, vhost="/", name="kept").status == 403
    assert guest.get("do/delete-queue", vhost="/", name="kept").status == 405
    assert api.get("queues/%2F/kept")["name"] == "kept"


@pytest.mark.parametrize("headers", [{"X-Forwarded-For": "192.0.2.1"}, {"Via": "1.1 proxy"}])
def test_a_session_of_guest_works_only_locally(guest, ann, headers):
    assert not guest.is_logged_in(headers)
    assert guest.is_logged_in()
    assert ann.is_logged_in(headers)


@pytest.mark.parametrize(
    "end",
    [
        lambda api, ann: ann.do("log-out"),
        lambda api, ann: api.delete("users/ann"),
        lambda api, ann: api.put("users/ann", {"password": "secret", "tags": "management"}),
        lambda api, ann: api.put("users/ann", {"tags": ""}),
    ],
    ids=["logout", "deletion", "new password", "lost tag"],
)
def test_a_session_ends(api, ann, end):
    end(api, ann)
    assert not ann.is_logged_in()


def test_a_user_sees_only_their_own_vhosts_and_connections(ann, api, channel):
    api.put("queues/own/ann-jobs")
    channel.queue_declare("payroll")
    channel.basic_publish("", "payroll", b"")

    assert "ann-jobs" in ann.words("queues")
    for address in ("", "queues", "map", "exchanges"):
        assert "payroll" not in ann.page(address)
    assert "No connections yet" in ann.words("connections")
    assert "Memory" not in ann.words("")
    for address in ("queue", "messages", "map", "queues"):
        assert ann.get(address, vhost="/", name="payroll").status == 403
    for address in ("users", "user", "vhost", "definitions", "definitions.json"):
        assert ann.get(address, name="own").status == 403


def test_a_user_does_only_what_their_permissions_allow(ann, api):
    api.put("queues/own/theirs")
    assert "Purge" not in ann.words("queue", vhost="own", name="theirs")
    assert ann.get("messages", vhost="own", name="theirs").status == 403
    assert ann.get("body", vhost="own", name="theirs", id="0-0").status == 403
    for action in ("purge-queue", "delete-queue", "change-arguments", "delete-messages"):
        assert ann.attempt(action, {"all": "1"}, vhost="own", name="theirs").status == 403
    for action in ("add-user", "add-vhost", "delete-vhost", "import-definitions", "change-user"):
        fields = {"name": "new", "password": "x"}
        assert ann.attempt(action, fields, name="own").status == 403
    ann.do("declare-queue", {"vhost": "own", "name": "ann-jobs"})
    assert "Purge" in ann.words("queue", vhost="own", name="ann-jobs")
