import os
import shutil

import pika
import pytest

from conformance.support.api import Api
from leveret.testing import EmbeddedBroker
from tests.support.console import Visitor


@pytest.fixture
def broker():
    with EmbeddedBroker() as broker:
        yield broker


@pytest.fixture
def api(broker):
    return Api(broker.http_url)


@pytest.fixture
def guest(broker):
    return Visitor(broker.http_url).log_in()


@pytest.fixture
def channel(broker):
    connection = pika.BlockingConnection(pika.URLParameters(broker.url))
    channel = connection.channel()
    channel.confirm_delivery()
    yield channel
    if connection.is_open:
        connection.close()


@pytest.fixture
def dead_letters(channel):
    """Queue `dead` holds 30 orders that were rejected in queue `orders`."""
    channel.queue_declare("dead", durable=True)
    to_dead = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}
    channel.queue_declare("orders", durable=True, arguments=to_dead)
    for number in range(30):
        channel.basic_publish("", "orders", f'{{"order":"no-{number}","id":9007199254740993}}')
        channel.basic_reject(channel.basic_get("orders")[0].delivery_tag, requeue=False)
    assert channel.queue_declare("dead", passive=True).method.message_count == 30


@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, f"chromium is not on the PATH: {os.environ['PATH']}"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def tab(chromium, broker):
    """Fails the test on a script error, a breach of the content policy or a foreign request."""
    context = chromium.new_context(base_url=broker.http_url)
    tab, problems = context.new_page(), []
    tab.on("pageerror", problems.append)
    tab.on("dialog", problems.append)
    tab.on("console", lambda line: "Content Security" in line.text and problems.append(line.text))
    tab.on("request", lambda sent: sent.url.startswith(broker.http_url) or problems.append(sent))
    yield tab
    context.close()
    assert problems == []
