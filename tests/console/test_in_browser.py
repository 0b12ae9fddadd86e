"""What an operator does, in real Chromium."""

import re

import pika
import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser
expect.set_options(timeout=30_000)

HOSTILE = "</svg><img src=x onerror=alert(1)> ../100% 큐"


def log_in(tab, address="/"):
    tab.goto(address)
    tab.get_by_label("User name").fill("guest")
    tab.get_by_label("Password").fill("guest")
    tab.keyboard.press("Enter")
    expect(tab.get_by_label("Log out")).to_be_visible()
    tab.wait_for_load_state()


def follow(tab, name):
    with tab.expect_navigation():
        tab.get_by_role("link", name=name, exact=True).first.click()


def press(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def ready_in(tab, queue):
    row = tab.get_by_role("row").filter(has=tab.get_by_role("link", name=queue, exact=True))
    return row.locator(".number").first


def test_an_operator_finds_queues_and_follows_a_consumer(tab, channel):
    channel.queue_declare("hello")
    channel.queue_declare("world")
    channel.queue_bind("hello", "amq.topic", "hello.*")
    channel.basic_publish("", "world", b"one")
    channel.basic_consume("hello", lambda *_: None, consumer_tag="greeter")

    log_in(tab)
    follow(tab, "Queues")
    expect(ready_in(tab, "hello")).to_have_text("0")
    expect(ready_in(tab, "world")).to_have_text("1")

    follow(tab, "Connections")
    expect(tab.locator("tbody tr")).to_contain_text("Pika")
    follow(tab, re.compile(r"-> 127\.0\.0\.1:\d+$"))
    follow(tab, re.compile(r"\(1\)$"))
    follow(tab, "hello")
    expect(tab.locator("#consumers")).to_contain_text("greeter")
    expect(tab.locator("#bindings tr", has_text="amq.topic")).to_contain_text("hello.*")


def test_a_dead_letter_is_found_by_search_and_redriven(tab, broker, dead_letters):
    log_in(tab)
    follow(tab, re.compile("dead holds 30 dead letters"))
    tab.get_by_role("searchbox").fill("no-27")
    with tab.expect_navigation():
        tab.keyboard.press("Enter")
    tab.locator("summary").click()
    expect(tab.locator(".deaths")).to_contain_text("rejected in orders")
    expect(tab.locator(".message pre .json-name")).to_have_count(2)
    assert tab.locator(".message pre").inner_text().splitlines()[2] == '  "id": 9007199254740993'

    tab.get_by_label("Select message").check()
    press(tab, "Redrive")
    dialog = tab.get_by_role("dialog", name="Redrive 1 message from dead?")
    press(dialog, "Redrive")

    expect(tab.locator("#toasts")).to_have_text("Redrove 1 message")
    assert [b"no-27" in each.body for each in broker.messages("orders")] == [True]
    assert len(broker.messages("dead")) == 29


def test_more_messages_join_a_selection_and_all_can_be_deleted(tab, broker, dead_letters):
    log_in(tab, "/messages?vhost=/&name=dead")
    tab.get_by_label("Select all").check()
    tab.get_by_role("link", name="Show more").click()
    expect(tab.locator("summary")).to_have_count(30)
    expect(tab.locator("#selection")).to_have_text("Selected 20 messages")

    tab.reload()
    tab.get_by_label("Select all").check()
    tab.get_by_label("All in the queue").check()
    press(tab, "Delete")
    press(tab.get_by_role("dialog", name="Delete all 30 messages from dead?"), "Delete")
    expect(tab.locator("#toasts")).to_have_text("Deleted 30 messages")
    assert broker.messages("dead") == []


def test_a_hostile_name_stays_text(tab, channel):
    channel.queue_declare(HOSTILE)
    channel.queue_bind(HOSTILE, "amq.direct", HOSTILE)
    properties = pika.BasicProperties(headers={HOSTILE: HOSTILE})
    channel.basic_publish("amq.direct", HOSTILE, f'["{HOSTILE}"]', properties)

    def shows_text_in(selector):
        expect(tab.locator(selector)).to_contain_text(HOSTILE)
        expect(tab.locator("img:not(.brand img)")).to_have_count(0)

    log_in(tab)
    shows_text_in("#attention")
    follow(tab, "Queues")
    follow(tab, HOSTILE)
    shows_text_in("h1")
    press(tab, "Delete")
    shows_text_in("#confirm")
    tab.keyboard.press("Escape")
    follow(tab, "Messages")
    tab.locator("summary").click()
    shows_text_in(".json-text")
    follow(tab, "Routing")
    shows_text_in(".box.queue")


def test_a_queue_is_declared_bound_filled_purged_and_deleted(tab, api):
    log_in(tab, "/queues")
    dialog = tab.get_by_role("dialog")
    press(tab, "Declare queue")
    dialog.get_by_label("Name").fill("..")
    press(dialog, "message-ttl")
    tab.keyboard.type("soon")
    press(dialog, "Declare")
    expect(dialog.get_by_label("Arguments")).to_have_accessible_description(re.compile("integer"))
    dialog.get_by_label("Arguments").fill("x-max-length = 5")
    with tab.expect_navigation():
        press(dialog, "Declare")

    press(tab, "Edit")
    dialog.get_by_label("Arguments").fill("x-max-length = 7")
    press(dialog, "Save")
    expect(tab.locator("#settings")).to_contain_text("7")
    press(tab, "Bind")
    dialog.get_by_label("From exchange").fill("amq.fanout")
    press(dialog, "Bind")
    press(tab, "Unbind")
    press(dialog, "Unbind")
    expect(tab.locator("#bindings")).not_to_contain_text("amq.fanout")

    press(tab, "Publish")
    press(dialog, "Publish")
    expect(tab.locator("#totals")).to_contain_text("Ready 1")
    press(dialog, "Close")
    press(tab, "Purge")
    expect(dialog).to_contain_text("This destroys its 1 message in vhost /")
    press(dialog, "Purge")
    expect(tab.locator("#totals")).to_contain_text("Ready 0")
    press(tab, "Delete")
    press(dialog, "Delete")
    expect(tab.locator("#toasts")).to_have_text("Deleted queue ..")
    assert api.get("queues") == []


def test_a_connection_is_closed_with_a_reason(tab, channel):
    log_in(tab, "/connections")
    follow(tab, re.compile("->"))
    press(tab, "Close connection")
    tab.get_by_label("Reason").fill("maintenance")
    press(tab.get_by_role("dialog"), "Close connection")
    with pytest.raises(pika.exceptions.ConnectionClosedByBroker, match="maintenance"):
        channel.connection.sleep(30)


def test_an_update_disturbs_neither_typing_nor_a_selection(tab, channel):
    for name in ("work", "other"):
        channel.queue_declare(name)
    log_in(tab, "/queues")
    tab.keyboard.type("/wo")
    expect(tab.locator("tbody tr")).to_have_count(1)
    channel.basic_publish("", "work", b"")
    expect(ready_in(tab, "work")).to_have_text("1")
    tab.keyboard.type("rk")
    expect(tab).to_have_url(re.compile(r"/queues\?q=work$"))

    follow(tab, "work")
    tab.locator("#totals strong").first.select_text()
    channel.basic_publish("", "work", b"")
    expect(tab.locator("#depths li").first).to_contain_text("Ready 2")
    assert tab.evaluate("getSelection().toString()").strip() == "1"


def test_a_typed_routing_key_lights_its_path(tab, channel):
    for name in ("eu", "us"):
        channel.queue_declare(name)
        channel.queue_bind(name, "amq.topic", f"order.{name}")
    log_in(tab, "/map")
    tab.get_by_label("Routing key").press_sequentially("order.us")
    expect(tab.locator(".box.lit title")).to_have_text(["amq.topic", "us"])
    expect(tab.locator(".wire.lit text")).to_have_text("order.us")


def test_definitions_are_imported_from_a_file(tab, api):
    log_in(tab, "/definitions")
    content = b'\xef\xbb\xbf{"queues": [{"name": "imported", "vhost": "/", "durable": true}]}'
    file = {"name": "definitions.json", "mimeType": "application/json", "buffer": content}
    tab.get_by_label("File").set_input_files(file)
    press(tab, "Import")
    expect(tab.locator("main .outcome")).to_have_text("Imported the definitions")
    assert api.get("queues/%2F/imported")["durable"]


def test_an_address_of_rabbitmq_leads_to_its_page_on_a_phone(tab, channel):
    name = "a/b " + "long" * 50
    channel.queue_declare(name)
    tab.set_viewport_size({"width": 360, "height": 740})
    tab.goto("/#/queues/%2F/" + name.replace("/", "%2F"), wait_until="commit")
    tab.wait_for_url(re.compile(r"/queue\?"))
    log_in(tab, tab.url)
    expect(tab.locator("h1")).to_contain_text(name)
    assert tab.evaluate("document.documentElement.scrollWidth") <= 360

    tab.get_by_label("Log out").click()
    expect(tab.get_by_label("Password")).to_be_visible()


def test_forms_for_editing_start_from_what_is_there(tab, api):
    api.put("users/ann", {"password": "secret", "tags": "management,custom"})
    api.put("permissions/%2F/ann", {"configure": "", "write": "^w", "read": "^r"})
    api.put("policies/%2F/short", {"pattern": "^a", "definition": {"max-length": 5}})
    log_in(tab, "/user?name=ann")
    dialog = tab.get_by_role("dialog")

    press(tab.locator("#heading"), "Edit")
    dialog.get_by_label("monitoring").check()
    press(dialog, "Save")
    press(tab.locator("#permissions"), "Edit")
    dialog.get_by_label("Read").fill("^new")
    press(dialog, "Save")
    follow(tab, "Policies")
    press(tab, "Edit")
    dialog.get_by_label("Priority").fill("3")
    press(dialog, "Save")
    expect(tab.locator("#toasts")).to_have_text("Saved policy short")

    tags = api.as_user("ann", "secret").get("whoami")["tags"]
    assert tags == ["management", "monitoring", "custom"]
    permission, policy = api.get("permissions/%2F/ann"), api.get("policies/%2F/short")
    assert [permission[each] for each in ("configure", "write", "read")] == ["", "^w", "^new"]
    assert (policy["priority"], policy["definition"]) == (3, {"max-length": 5})
