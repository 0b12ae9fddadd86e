import os
import time
from types import SimpleNamespace

import pytest
from pika.exceptions import UnroutableError
from prometheus_client.parser import text_string_to_metric_families

from conformance.support.api import Api
from conformance.support.vhost import message
from leveret.management import sampling
from leveret.management.sampling import Sampler, reading_of
from tests.support.api import failing_journal, vhost_in
from tests.support.process import BrokerProcess, free_port, wait_until

# What RabbitMQ's own Grafana dashboard asks for.
DASHBOARD = """
    identity_info build_info erlang_uptime_seconds connections channels queues global_consumers
    global_publishers queue_messages_ready queue_messages_unacked connections_opened_total
    connections_closed_total channels_opened_total channels_closed_total queues_declared_total
    queues_created_total queues_deleted_total message_size_bytes_bucket
    process_resident_memory_bytes resident_memory_limit_bytes disk_space_available_bytes
    disk_space_available_limit_bytes process_open_fds process_max_fds
"""
TRAFFIC = {
    "received": 7,
    "received_confirm": 7,
    "routed": 5,
    "confirmed": 7,
    "unroutable_dropped": 1,
    "unroutable_returned": 1,
    "delivered": 6,
    "delivered_consume_auto_ack": 1,
    "delivered_consume_manual_ack": 2,
    "delivered_get_auto_ack": 1,
    "delivered_get_manual_ack": 2,
    "get_empty": 1,
    "redelivered": 1,
    "acknowledged": 3,
}
QUEUE_TRAFFIC = {
    "messages_published": 4,
    "get": 1,
    "get_ack": 2,
    "get_empty": 1,
    "messages_delivered": 0,
    "messages_delivered_ack": 2,
    "messages_redelivered": 1,
    "messages_acked": 3,
}
SUMS = {
    "rabbitmq_queue_messages_published_total": 5,
    "rabbitmq_queue_messages_delivered_total": 1,
    "rabbitmq_channel_messages_published_total": 7,
    "rabbitmq_channel_messages_unroutable_dropped_total": 1,
}


def scrape(api, path="/metrics"):
    reply = api.call("GET", path)
    assert reply.status == 200
    families = list(text_string_to_metric_families(reply.body.decode()))
    assert len({family.name for family in families}) == len(families)
    return [sample for family in families for sample in family.samples]


def values(api):
    return {sample.name: sample.value for sample in scrape(api.as_user(None))}


def probes(broker):
    nobody = Api(broker.http_url, None)
    return nobody.status("GET", "/healthz"), nobody.status("GET", "/readyz")


def test_while_the_broker_starts_it_is_alive_but_not_ready(tmp_path):
    os.mkfifo(pipe := tmp_path / "definitions.json")  # the start waits for what is written to it
    broker = BrokerProcess(tmp_path, ["--definitions", pipe])
    broker.http_port = free_port()
    broker.launch()
    try:
        with pipe.open("w") as definitions:
            assert probes(broker) == (200, 503)
            assert Api(broker.http_url).status("GET", "overview") == 503
            definitions.write('{"queues": []}')
        wait_until(lambda: probes(broker) == (200, 200))
    finally:
        broker.kill()


def test_an_alarm_fails_its_check_but_neither_probe(start_broker):
    broker = start_broker("--memory-limit", "1MiB")
    api = Api(broker.http_url)

    assert probes(broker) == (200, 200)
    assert api.call("GET", "health/checks/alarms").reason == "the broker is low on memory"
    assert api.get("nodes")[0]["mem_alarm"] is True
    assert values(api)["rabbitmq_alarms_memory_used_watermark"] == 1
    assert api.status("POST", "exchanges/%2F/amq.topic/publish", message("key")) == 503


def test_after_a_storage_failure_the_broker_is_not_ready_until_the_disk_works(broker):
    vhost = vhost_in(broker)
    api = vhost.api

    with failing_journal(broker, vhost):
        assert api.status("PUT", f"queues/{vhost}/jobs", {"durable": True}) == 503
        wait_until(lambda: probes(broker) == (200, 503))
        assert api.status("GET", "health/checks/virtual-hosts") == 503
        assert values(api)["leveret_vhosts_down"] == 1
        assert "problem" in api.get(f"vhosts/{vhost}")
        assert api.status("POST", f"definitions/{vhost}", {"queues": [{"name": "new"}]}) == 503

    wait_until(lambda: probes(broker) == (200, 200))


def test_totals_need_no_login_carry_rabbitmqs_names_and_name_nothing(api, vhost):
    vhost.connect().queue(name="private", holding="a")

    samples = {sample.name: sample for sample in scrape(api.as_user(None))}

    assert {f"rabbitmq_{name}" for name in DASHBOARD.split()} <= samples.keys()
    identity = samples["rabbitmq_identity_info"].labels
    assert identity.keys() == {"rabbitmq_cluster", "rabbitmq_node", "rabbitmq_endpoint"}
    assert identity["rabbitmq_endpoint"] == "aggregated"
    assert samples["leveret_sync_duration_seconds_count"].value > 0
    assert samples["leveret_event_loop_lag_seconds"].value >= 0
    assert not any(name in str(samples) for name in ("private", vhost.name))


def test_traffic_is_counted_exactly_and_outlives_its_vhost(api, vhost):
    before, client = values(api), vhost.connect()
    queue, other = client.queue(holding="abcd"), client.queue(holding="e")
    client.publish("nowhere")
    with pytest.raises(UnroutableError):
        client.publish("nowhere", mandatory=True)
    client.get(queue, auto_ack=True)
    client.requeue_next(queue)
    client.get(queue)
    client.channel.basic_ack(client.consume(queue).take(2)[-1].tag, multiple=True)
    client.consume(other, auto_ack=True).next()
    client.poll(queue)

    def counted():
        now, name = values(api), "rabbitmq_global_messages_{}_total".format
        return {each: now[name(each)] - before[name(each)] for each in TRAFFIC}

    assert counted() == TRAFFIC
    of_queue = {
        each.name.removeprefix("rabbitmq_queue_").removesuffix("_total"): each.value
        for each in scrape(api, "/metrics/per-object")
        if each.labels.get("queue") == queue and each.name.endswith("_total")
    }
    assert of_queue == QUEUE_TRAFFIC
    after = values(api)
    assert {name: after[name] - before[name] for name in SUMS} == SUMS
    api.delete(f"vhosts/{vhost}")
    assert counted() == TRAFFIC


def test_metrics_of_each_queue_are_for_those_who_may_monitor_its_vhost(api, vhost):
    awkward, outsider = 'a "quoted\\" name', vhost.user()
    api.post(f"definitions/{vhost}", {"queues": [{"name": f"q{n}"} for n in range(150)]})
    vhost.connect().queue(name=awkward, holding="ab")
    api.delete(f"permissions/{vhost}/{outsider.user}")
    detailed = f"/metrics/detailed?family=queue_coarse_metrics&vhost={vhost}"

    def of_queue(caller, path):
        labels = {"vhost": vhost.name, "queue": awkward}
        return {each.name: each.value for each in scrape(caller, path) if each.labels == labels}

    assert of_queue(api, "/metrics/per-object")["rabbitmq_queue_messages_ready"] == 2
    assert of_queue(api, detailed)["rabbitmq_detailed_queue_messages"] == 2
    assert of_queue(outsider, "/metrics/per-object") == of_queue(outsider, detailed) == {}
    for path in ("/metrics/per-object", detailed):
        assert api.as_user(None).status("GET", path) == 401


def test_the_metrics_port_serves_all_metrics_and_nothing_else(start_broker):
    broker = start_broker("--metrics-port", port := free_port())

    Api(broker.http_url).put("queues/%2F/jobs")
    scraper = Api(f"http://127.0.0.1:{port}", None)

    assert "jobs" in [each.labels.get("queue") for each in scrape(scraper, "/metrics/per-object")]
    assert [scraper.status("GET", path) for path in ("users", "definitions", "/")] == [404] * 3


def test_the_age_of_the_oldest_message_grows_and_ends_with_it(api, vhost):
    client, began = vhost.connect(), time.time()
    queue = client.queue(holding="a")
    client.let_pass(50)
    path = f"queues/{vhost}/{queue}"

    assert 0.049 <= api.get(path)["oldest_message_age"] <= time.time() - began + 0.01
    assert values(api)["leveret_queue_oldest_message_age_seconds"] >= 0.049
    client.drain(queue)
    assert api.get(path)["oldest_message_age"] is None


def test_a_stream_does_not_pass_for_a_queue_that_is_stuck(start_broker):
    api = Api(start_broker().http_url)
    api.put("queues/%2F/events", {"durable": True, "arguments": {"x-queue-type": "stream"}})
    api.post("exchanges/%2F/amq.default/publish", {"routing_key": "events", "payload": "a"})
    wait_until(lambda: api.get("queues/%2F/events")["oldest_message_age"])

    assert values(api)["leveret_queue_oldest_message_age_seconds"] == 0


def test_a_queue_shows_its_counts_and_rates_at_once(api, vhost):
    client = vhost.connect()
    queue = client.queue(holding="abc" * 10)
    for _ in range(10):
        client.get(queue)

    shown = api.get(f"queues/{vhost}/{queue}")

    counts = [shown[f"messages{kind}"] for kind in ("", "_ready", "_unacknowledged")]
    assert counts == [30, 20, 10]
    stats = shown["message_stats"]
    assert (stats["publish"], stats["deliver_get"]) == (30, 10)
    assert stats["publish_details"]["rate"] > stats["deliver_get_details"]["rate"] > 0


async def test_a_rate_is_the_change_over_the_last_few_seconds(monkeypatch):
    clock = SimpleNamespace(now=100.0)
    monkeypatch.setattr(sampling, "time", SimpleNamespace(monotonic=lambda: clock.now))
    names = ("connections_opened", "connections_closed", "channels_opened", "channels_closed")
    census = SimpleNamespace(**dict.fromkeys(names, 0))
    sampler = Sampler(SimpleNamespace(all_running=list), {}, census, tuple)

    async def rate_after(seconds, connections):
        clock.now += seconds
        census.connections_opened += connections
        await sampler.take_round()
        return sampler.rates(sampler.churn, reading_of(sampler.churn))[0]

    rates = [await rate_after(5, connections) for connections in (50, 50, 500, 0)]

    assert rates == [10, 10, 100, 0]
