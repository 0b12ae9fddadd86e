import asyncio
from types import SimpleNamespace

import pytest

from conformance.support.vhost import message
from leveret.management import pacing
from leveret.management.messages import RouteForm, explain_route
from leveret.routing.exchange import ExchangeSpec
from tests.support.rig import Rig


def explain(vhost, exchange, key="", **headers):
    route = {"routing_key": key, "properties": {"headers": headers}}
    return vhost.api.post(f"exchanges/{vhost}/{exchange}/explain", route)


@pytest.fixture
def shop(vhost):
    vhost.exchange("unrouted", "fanout")
    vhost.exchange("orders", "topic", {"alternate-exchange": "unrouted"})
    for queue in ("eu", "big", "rest"):
        vhost.queue(queue)
    for key in ("eu.*", "*.paid", "never"):
        vhost.bind("orders", "eu", key)
    vhost.api.post(f"bindings/{vhost}/e/orders/e/amq.headers", {"routing_key": "*.paid"})
    vhost.bind("amq.headers", "big", arguments={"size": "big"})
    vhost.bind("unrouted", "rest")
    return vhost


def test_each_step_names_the_bindings_that_match(shop):
    steps = explain(shop, "orders", "eu.paid", size="big")["steps"]

    assert {
        (s["source"], s["destination"]): [b["routing_key"] for b in s["bindings"]] for s in steps
    } == {
        ("orders", "eu"): ["eu.*", "*.paid"],
        ("orders", "amq.headers"): ["*.paid"],
        ("amq.headers", "big"): [""],
    }


def test_an_explanation_agrees_with_what_a_publish_does(shop):
    client = shop.connect()
    for exchange, key, headers, queues in (
        ("orders", "eu.new", {}, {"eu"}),
        ("orders", "us.paid", {"size": "big"}, {"eu", "big"}),
        ("orders", "us.new", {}, {"rest"}),
        ("orders", "us.new", {"BCC": ["eu.new"]}, {"eu"}),
        ("amq.default", "big", {"CC": ["rest"]}, {"big", "rest"}),
    ):
        assert set(explain(shop, exchange, key, **headers)["queues"]) == queues
        shop.api.post(f"exchanges/{shop}/{exchange}/publish", message(key, headers=headers))
        assert {queue for queue in ("eu", "big", "rest") if client.drain(queue)} == queues


@pytest.mark.parametrize(
    ("exchange", "why"),
    [
        ("amq.direct", "has no bindings"),
        ("amq.default", "no queue is named as the key"),
        ("amq.headers", "none of the 1 binding(s) of headers exchange 'amq.headers' matches"),
        ("amq.rabbitmq.trace", "is internal"),
    ],
)
def test_it_says_why_no_queue_would_get_the_message(shop, exchange, why):
    answer = explain(shop, exchange, "key")

    assert answer["routed"] is False
    assert why in answer["remarks"][0]


def test_a_cycle_of_exchanges_ends(vhost):
    for name in "ab":
        vhost.exchange(name, "fanout")
    for source, destination in ("ab", "ba"):
        vhost.api.post(f"bindings/{vhost}/e/{source}/e/{destination}")

    assert len(explain(vhost, "a")["steps"]) == 2


async def test_a_wide_route_is_explained_in_slices_while_the_vhost_changes(monkeypatch):
    monkeypatch.setattr(pacing, "_SLICE_SECONDS", -1)
    vhost = Rig().vhost
    inner = vhost.declare_exchange(ExchangeSpec("inner", "fanout", False, False, False, {}))
    vhost.bind("amq.fanout", inner, "", {})
    names = [f"q{number}" for number in range(20)]
    for name in names:
        vhost.bind("amq.fanout", vhost.declare_queue(name, False, False, {}, None), "", {})
    operator = SimpleNamespace(vhost=lambda name: vhost)

    explaining = asyncio.create_task(explain_route(operator, "/", "amq.fanout", RouteForm()))
    for _ in names:
        await asyncio.sleep(0)
    assert not explaining.done()
    vhost.delete_exchange("inner", False)

    assert (await explaining)["queues"] == names
