import re

import pika
import pytest
from hypothesis import given
from hypothesis import strategies as st

from leveret.management.console.fields import format_pairs, parse_pairs
from tests.support.console import Visitor, links_of, words_of
from tests.support.process import wait_until

ODD_NAMES = ["..", "a/b c%2F+&#?", "주문 큐", "\"'><img src=x onerror=alert(1)></svg>"]


def rows_of(page):
    return re.findall(r'<th scope="row"><a [^>]*>(.*?)</a>', page)


def lit_boxes(page):
    return set(re.findall(r'class="box \w+ lit[^>]*>\s*<title>(.*?)</title>', page))


@pytest.mark.parametrize("name", ODD_NAMES)
def test_every_link_works_and_names_stay_text(guest, broker, name):
    guest.do("add-vhost", {"name": name, "description": name, "tags": name})
    guest.do("add-user", {"name": name, "password": "secret", "tags": name, "vhost": name})
    policy = {"pattern": ".", "apply_to": "queues", "definition": "max-length = 9"}
    guest.do("put-policy", policy | {"vhost": name, "name": name})
    where = pika.URLParameters(broker.url)
    where.virtual_host, where.client_properties = name, {"connection_name": name, name: name}
    with pika.BlockingConnection(where) as connection:
        channel = connection.channel()
        channel.exchange_declare(name, "topic")
        channel.queue_declare(name, arguments={name: name})
        channel.queue_bind(name, name, name, {name: name})
        headers = {name: name, "x-death": [{"queue": name, "reason": name, "time": name}]}
        channel.basic_publish(name, name, name, pika.BasicProperties(name, headers=headers))
        channel.basic_consume(name, lambda *_: None, consumer_tag=name)

        addresses = [""]
        for address in addresses:
            page = guest.page(address)
            assert "<img src=x" not in page or address.startswith("body")
            for link in links_of(page):
                if link not in addresses and not re.search(r"sort=|=amq\.[^d]|^\./", link):
                    addresses.append(link)
        visited = {address.partition("?")[0] for address in addresses}
        assert visited >= {"queue", "exchange", "connection", "channel", "body", "user", "vhost"}


def test_lists_are_searched_sorted_and_paged_by_their_address(guest, channel):
    names = [f"q{number:03}" for number in range(60)]
    for name in names:
        channel.queue_declare(name)
    channel.basic_publish("", "q017", b"")

    assert rows_of(guest.page("queues")) == names[:50]
    assert rows_of(guest.page("queues", page=2)) == names[50:]
    assert rows_of(guest.page("queues", page=9)) == names[:50]
    assert rows_of(guest.page("queues", q="Q05")) == names[50:]
    assert rows_of(guest.page("queues", q="^q0[12]0$", regex=1)) == ["q010", "q020"]
    assert rows_of(guest.page("queues", sort="-messages_ready"))[0] == "q017"
    assert 'class="error"' in guest.page("queues", q="(", regex=1)


def test_an_empty_broker_shows_how_to_send_a_message(guest, broker):
    for address in ("", "queues", "connections", "channels", "map"):
        assert f"@127.0.0.1:{broker.port}/%2F" in guest.words(address)


def test_a_missing_object_is_named(guest):
    reply = guest.get("queue", vhost="/", name="gone")
    assert reply.status == 404
    assert "No queue 'gone'" in words_of(reply.body.decode())


def test_the_overview_names_what_needs_attention(guest, channel, dead_letters):
    channel.queue_declare("forgotten")
    channel.basic_publish("", "forgotten", b"")
    channel.basic_publish("amq.direct", "nowhere", b"")

    words = guest.words("")
    assert "forgotten is growing, and has no consumers" in words
    assert "dead holds 30 dead letters" in words
    assert "dead is growing" not in words
    assert "1 unroutable message in vhost /" in words
    assert "Check the bindings of amq.direct" in words


def test_the_overview_names_a_consumer_that_sits_on_messages(guest, channel):
    channel.queue_declare("slow", arguments={"x-consumer-timeout": 15_000})
    channel.basic_consume("slow", lambda *_: None)
    assert "No queue or consumer needs attention" in guest.words("")
    channel.basic_publish("", "slow", b"")
    wait_until(lambda: "slow has a consumer sitting on 1 unacked message" in guest.words(""))


def test_an_alarm_is_on_every_page(guest, broker):
    with broker.block_publishers():
        assert "Publishers are blocked" in guest.words("users")
    assert "Publishers are blocked" not in guest.words("users")


def test_the_browser_shows_any_body_and_any_death_header(guest, channel):
    channel.queue_declare("q")
    for death in ("text", [1], [{}], [{"count": [], "time": 1 << 62, "queue": 3}]):
        properties = pika.BasicProperties(headers={"x-death": death})
        channel.basic_publish("", "q", b"\xff\x00AB" * 20_000, properties)

    page = guest.page("messages", vhost="/", name="q")
    assert page.count("0000  ff 00 41 42 ff 00") == 4
    download = guest.get(next(link for link in links_of(page) if link.startswith("body")))
    assert download.body == b"\xff\x00AB" * 20_000
    assert download.headers["Content-Type"] == "application/octet-stream"


def test_the_map_lights_the_way_through_a_cycle_of_exchanges(guest, channel):
    for name in ("a", "b"):
        channel.exchange_declare(name, "topic")
    channel.exchange_bind("b", "a", "x.#")
    channel.exchange_bind("a", "b", "#")
    for name in ("hit", "missed"):
        channel.queue_declare(name)
        channel.queue_bind(name, "b", f"*.{name}")

    assert lit_boxes(guest.page("map?from=a&key=x.hit")) == {"a", "b", "hit"}
    assert "No queue would get it" in guest.words("map?from=a&key=y.hit")


def test_the_map_of_a_large_vhost_shows_a_neighbourhood_and_the_route(guest, channel):
    for number in range(100):
        channel.queue_declare(f"q{number}")
        channel.queue_bind(f"q{number}", "amq.direct", f"k{number}")

    page = guest.page("map?from=amq.direct&key=k99")
    assert page.count('class="box ') == 40
    assert lit_boxes(page) == {"amq.direct", "q99"}
    assert guest.page("map", queue="q70").count('class="box ') == 2


@pytest.mark.parametrize(
    ("action", "fields", "field"),
    [
        ("declare-queue", {"name": "amq.arg"}, "name"),
        ("declare-queue", {"arguments": "x-message-ttl = soon"}, "arguments"),
        ("declare-queue", {"arguments": "no sign"}, "arguments"),
        ("declare-exchange", {"type": "x-delayed-message"}, "arguments"),
        ("bind", {"other": "no key"}, "other"),
        ("bind", {"other": "q", "routing_key": "k" * 256}, "routing_key"),
        ("publish", {"payload": "!", "base64": "1"}, "payload"),
        ("publish", {"properties": "colour = red"}, "properties"),
        ("add-user", {"name": "guest", "password": "x"}, "name"),
        ("add-vhost", {"name": "/"}, "name"),
        ("grant", {"user": "guest", "write": "("}, "write"),
        ("put-policy", {"pattern": "(", "definition": "max-length = 1"}, "pattern"),
        ("put-policy", {"pattern": ".", "definition": "colour = red"}, "definition"),
        ("put-policy", {"pattern": ".", "priority": "high"}, "priority"),
    ],
)
def test_an_error_names_its_field(guest, action, fields, field):
    fields = {"vhost": "/", "name": "new", "apply_to": "all"} | fields
    reply = guest.attempt(action, fields, vhost="/", name="amq.topic", source="amq.topic")
    assert reply.json["field"] == field, reply.json


def test_messages_are_moved_and_deleted_only_as_chosen(guest, broker, dead_letters):
    dead = {"vhost": "/", "name": "dead"}
    assert guest.do("delete-messages", {"ids": ""}, **dead)["message"] == "Deleted 0 messages"
    guest.do("delete-messages", {"all": "1"}, **dead, q="no-1")
    guest.do("move-messages", {"all": "1", "destination": "orders"}, **dead, q="no-2")
    assert (len(broker.messages("dead")), len(broker.messages("orders"))) == (8, 11)


def test_an_administrator_manages_users_policies_and_definitions(guest, api):
    guest.do("add-user", {"name": " ann ", "password": " pw ", "tags": "management,monitoring"})
    guest.do("change-user", {"password": "", "tags": "policymaker"}, name="ann")
    guest.do("grant", {"vhost": "/", "configure": "", "write": "^a", "read": ".*"}, user="ann")
    guest.do("limit-user", {"max-channels": "3"}, name="ann")
    policy = {"pattern": "^a", "apply_to": "queues", "definition": "max-length = 5"}
    guest.do("put-policy", policy | {"vhost": "/", "name": "short"})
    assert api.get("users/ann")["limits"] == {"max-channels": 3}
    exported = guest.get("definitions.json").body

    guest.do("delete-policy", vhost="/", name="short")
    guest.do("revoke", user="ann", vhost="/")
    guest.do("delete-user", name="ann")
    assert api.get("policies") == []
    guest.do("import-definitions", exported)

    assert api.as_user("ann", " pw ").get("whoami")["tags"] == ["policymaker"]
    assert api.get("permissions/%2F/ann")["write"] == "^a"
    assert api.get("policies/%2F/short")["definition"] == {"max-length": 5}


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.text() | st.just("12"),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=5,
)


@given(st.dictionaries(st.text(), VALUES))
def test_a_table_survives_being_edited(table):
    assert parse_pairs(format_pairs(table).replace("\n", " \r\n")) == table


def test_publishing_to_nowhere_says_why(guest):
    done = guest.do("publish", {"routing_key": "k"}, vhost="/", name="amq.direct")
    assert done["caveats"] == ["Exchange 'amq.direct' has no bindings."]


def test_delayed_messages_are_browsed_and_deleted(guest, broker):
    later = {"vhost": "/", "name": "later"}
    kind = {"type": "x-delayed-message", "arguments": "x-delayed-type = direct"}
    guest.do("declare-exchange", later | kind)
    guest.do("publish", {"payload": "wake up", "headers": "x-delay = 3600000"}, **later)
    assert "wake up" in guest.words("messages", delayed=1, **later)

    guest.do("delete-messages", {"all": "1"}, delayed=1, **later)
    assert broker.delayed_messages("later") == []
    guest.do("delete-exchange", **later)
    assert "later" not in guest.words("exchanges")


def test_memory_and_disk_are_charted_for_those_who_may_see_nodes(guest, broker, api):
    api.put("users/ann", {"password": "secret", "tags": "management"})
    ann = Visitor(broker.http_url).log_in("ann", "secret")

    assert re.search(r"Memory Used [\d,.]+ [MG]iB .* Disk Free [\d,.]+ .iB", guest.words(""))
    assert "Memory" not in ann.words("")


def test_a_search_for_spaces_is_not_offered_as_a_narrower_choice(guest, dead_letters):
    assert 'data-search=""' in guest.page("messages", vhost="/", name="dead", q=" ")


def test_a_value_stays_text_if_a_number_would_lose_some_of_it():
    typed = "version = 1.10\nagent = 007\ncode = 1e5\nshare = 0.5\ncount = 5"

    assert list(parse_pairs(typed).values()) == ["1.10", "007", "1e5", 0.5, 5]
