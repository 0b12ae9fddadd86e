"""How long a bystander's round trip gets while another client does its worst."""

import json
import random
import socket
import ssl
import time
from contextlib import ExitStack, suppress
from itertools import pairwise

from pamqp.commands import Basic, Channel, Exchange, Queue, Tx

from benchmarks.bystanders import HEADING, Watch, bystanders
from benchmarks.link import (
    NO_PROPERTIES,
    PERSISTENT,
    Link,
    ack,
    crowd,
    disperse,
    message,
    method,
    numbered,
    reject,
)
from benchmarks.target import Target
from leveret.client.url import parse_url

MESSAGES = 5_000_000
OBJECTS = 100_000
CONNECTIONS = 15_000

ADMINISTRATION = {
    "List them and their bindings over HTTP": [
        "api/overview",
        "api/queues?sort=messages&page=1",
        "api/queues",
        "api/bindings",
        "api/consumers",
    ],
    "Export their definitions": ["api/definitions"],
    "Scrape their metrics": ["metrics", "metrics/per-object"],
    "Open the console's pages on them": [
        "",
        "queues?sort=-messages_ready",
        "exchange?vhost={vhost}&name=amq.fanout",
        "map?vhost={vhost}",
    ],
}


def flood(target: Target, link: Link, watch: Watch) -> None:
    link.declare("q")
    with watch(f"Flood a queue with {MESSAGES:,} messages"):
        link.fill("q", MESSAGES)
    with Link(target) as hoarder:
        with watch("Take them all without an ack"):
            hoarder.call(Basic.Consume, queue="q")
            hoarder.deliveries(MESSAGES)
        with watch("Requeue them by closing the channel"):
            hoarder.call(Channel.Close, reply_code=200)
    with watch("Drain them"):
        link.call(Basic.Consume, queue="q", no_ack=True)
        link.deliveries(MESSAGES)


def removal(target: Target, link: Link, watch: Watch) -> None:
    for kind in (Queue.Purge, Queue.Delete):
        link.declare("q")
        link.fill("q", MESSAGES, properties=PERSISTENT)
        with watch(f"{kind.__name__} {MESSAGES:,} persistent messages"):
            link.call(kind, queue="q")


def sparse_purge(target: Target, link: Link, watch: Watch) -> None:
    link.declare("q")
    link.fill("q", 2_000_000, properties=PERSISTENT)
    link.call(Basic.Consume, queue="q", consumer_tag="c")
    link.deliveries(2_000_000)
    link.call(Basic.Cancel, consumer_tag="c")
    link.send(b"".join(reject(tag) for tag in range(1, 2_000_000) if tag % 500))
    link.count("q")
    with watch("Purge 2,000,000 messages, of which one in 500 is unacked"):
        link.call(Queue.Purge, queue="q")


def expiry(target: Target, link: Link, watch: Watch) -> None:
    link.declare("q", message_ttl=5000)
    link.repeat(message("q"), MESSAGES)
    with watch(f"Expire {MESSAGES:,} messages"):
        link.await_count("q", 0)
    ttls = random.Random(0).choices(range(1000, 4000), k=10_000)
    shuffled = b"".join(message("q", properties=b"\x01\x00\x04%d" % ttl) for ttl in ttls)
    with watch("Expire 1,000,000 messages with TTLs in no order"):
        link.repeat(shuffled, 100)
        link.await_count("q", 0)


def compaction(target: Target, link: Link, watch: Watch) -> None:
    link.declare("kept")
    link.declare("passing")
    kept, passing = (message(name, 1000, properties=PERSISTENT) for name in ("kept", "passing"))
    link.repeat(kept + passing * 4, 100_000)
    with watch("Compact a journal of 500 MB, of which a fifth is live"):
        link.call(Queue.Delete, queue="passing")
        time.sleep(3)


def commit(target: Target, link: Link, watch: Watch) -> None:
    link.declare("q")
    link.call(Tx.Select)
    with watch("Commit 500,000 persistent messages"):
        link.repeat(message("q", properties=PERSISTENT), 500_000)
        link.send(method(Tx.Commit))
        link.await_count("q", 500_000)


def rollback(target: Target, link: Link, watch: Watch) -> None:
    link.declare("q")
    link.fill("q", 1_000_000)
    link.call(Tx.Select)
    link.call(Basic.Consume, queue="q")
    link.deliveries(1_000_000)
    acks = b"".join(map(ack, random.Random(0).sample(range(1, 1_000_001), 1_000_000)))
    with watch("Ack 1,000,000 messages in no order, and roll that back"):
        link.send(acks)
        link.count("q")
        link.call(Tx.Rollback)


def long_bodies(target: Target, link: Link, watch: Watch) -> None:
    link.declare("q")
    for kind, properties in (("transient", NO_PROPERTIES), ("persistent", PERSISTENT)):
        huge = message("q", 128 << 20, properties=properties)
        with watch(f"Queue three {kind} messages of 128 MiB, and take them"), Link(target) as taker:
            link.repeat(huge, 3)
            link.await_count("q", 3)
            taker.call(Basic.Consume, queue="q", no_ack=True)
            taker.deliveries(3)


def bindings(target: Target, link: Link, watch: Watch) -> None:
    bind = method(Queue.Bind, queue="q", exchange="x", routing_key="NNNNNNN.*", nowait=True)
    for kind, names in ((Queue.Delete, {"queue": "q"}), (Exchange.Delete, {"exchange": "x"})):
        link.declare("q")
        link.call(Exchange.Declare, exchange="x", exchange_type="topic", durable=True)
        with watch(f"Make {OBJECTS:,} durable bindings, and delete their {next(iter(names))}"):
            link.send(b"".join(numbered(bind, range(OBJECTS))))
            link.call(kind, **names)


def queues(target: Target, link: Link, watch: Watch) -> None:
    declare = method(Queue.Declare, queue="NNNNNNN", exclusive=True)
    bind = method(Queue.Bind, queue="NNNNNNN", exchange="amq.fanout")
    with Link(target) as owner:
        with watch(f"Declare and bind {OBJECTS:,} queues"):
            owner.ask_all(numbered(declare, range(OBJECTS)) + numbered(bind, range(OBJECTS)))
        with watch("Fan 10 messages out to them all"):
            owner.repeat(message("", exchange="amq.fanout"), 10)
            owner.await_count(f"{OBJECTS - 1:07}", 10)
        owner.declare("dying", message_ttl=0, dead_letter_exchange="amq.fanout")
        with watch("Send 5 dead letters to them all"):
            owner.repeat(message("dying"), 5)
            owner.await_count(f"{OBJECTS - 1:07}", 15)
        with watch("Keep them for 6 s"):
            time.sleep(6)
    with watch("Drop the connection that owns them"):
        time.sleep(2)


def connections(target: Target, link: Link, watch: Watch) -> None:
    with watch(f"Open {CONNECTIONS:,} connections, 1,000 at once"):
        links = crowd(target, CONNECTIONS, 1000)
    with watch("Keep them for 6 s"):
        time.sleep(6)
    with watch("Drop them all at once"):
        disperse(links)
        time.sleep(1)


def channels(target: Target, link: Link, watch: Watch) -> None:
    links = crowd(target, OBJECTS // 2000, 50)
    openings = b"".join(method(Channel.Open, number) for number in range(2, 2002))
    with watch(f"Open {OBJECTS:,} channels, list them, and drop them"):
        for each in links:
            each.ask(openings, 2000)
        target.api().get("channels", query={"page": 1})
        disperse(links)
        time.sleep(1)


def fan_out(target: Target, link: Link, watch: Watch) -> None:
    consumers = crowd(target, 500, 500)
    for each in consumers:
        each.call(Queue.Declare, exclusive=True)
        each.call(Queue.Bind, exchange="amq.fanout")
        each.call(Basic.Consume, no_ack=True)
    with watch("Fan 1 MB, and 20 messages of 10 KB, out to 500 connections"):
        link.send(message("", 1_000_000, "amq.fanout") + message("", 10_000, "amq.fanout") * 20)
        for each in consumers:
            each.deliveries(21)
    disperse(consumers)


def tls_storm(target: Target, link: Link, watch: Watch) -> None:
    if not target.amqps:
        return
    url, hello = parse_url(target.url(tls=True)), ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        url.tls.wrap_bio(ssl.MemoryBIO(), hello, server_hostname=url.host).do_handshake()
    with watch("Begin 2,000 TLS handshakes at once"), ExitStack() as stack:
        address, greeting = (url.host, url.port), hello.read()
        sockets = [stack.enter_context(socket.create_connection(address)) for _ in range(2000)]
        for each in sockets:
            each.sendall(greeting)
        for each in sockets:
            each.recv(1)


def chains(target: Target, link: Link, watch: Watch) -> None:
    link.declare("end")
    names = [f"x{number}" for number in range(10_000)]
    link.ask_all(method(Exchange.Declare, exchange=x, exchange_type="headers") for x in names)
    link.ask_all(method(Exchange.Bind, source=a, destination=b) for a, b in pairwise(names))
    link.call(Queue.Bind, queue="end", exchange=names[-1])
    with watch("Route 200 messages through a chain of 10,000 exchanges"):
        link.repeat(message("", exchange="x0"), 200)
        link.await_count("end", 200)
    for name, onward in pairwise([*names[:300], "end"]):
        link.declare(name, max_length=0, dead_letter_exchange="", dead_letter_routing_key=onward)
    with watch("Send 10 messages down a chain of 300 dead-letter queues"):
        link.repeat(message("x0"), 10)
        link.await_count("end", 210)


def wildcards(target: Target, link: Link, watch: Watch) -> None:
    link.declare("q")
    chance = random.Random(0)
    patterns = (".".join(chance.choices("#*a", k=40)) + ".#" for _ in range(10_000))
    link.ask_all(
        method(Queue.Bind, queue="q", exchange="amq.topic", routing_key=key) for key in patterns
    )
    with watch("Match 20 keys of 100 words with 10,000 patterns full of `#`"):
        link.send(b"".join(message(f"{'a.' * 99}{n}", exchange="amq.topic") for n in range(20)))
        link.await_count("q", 20)


def definitions(target: Target, link: Link, watch: Watch) -> None:
    shared = {"vhost": target.vhost, "arguments": {}}
    queue = shared | {"durable": True, "auto_delete": False}
    binding = shared | {"source": "amq.topic", "destination_type": "queue"}
    names = [f"q{number}" for number in range(OBJECTS)]
    document = {
        "queues": [queue | {"name": name} for name in names],
        "bindings": [binding | {"destination": name, "routing_key": name} for name in names],
    }
    body = json.dumps(document).encode()
    with watch(f"Import definitions of {OBJECTS:,} queues and their bindings, twice"):
        for _ in range(2):
            target.api().post("definitions", body=body)


def users(target: Target, link: Link, watch: Watch) -> None:
    names = [
        f"{target.vhost}-{number}" for number in random.Random(0).sample(range(20_000), 20_000)
    ]
    granted = {"vhost": target.vhost, "configure": "", "write": "", "read": ""}
    document = {
        "users": [{"name": name, "password_hash": "", "tags": []} for name in names],
        "permissions": [granted | {"user": name} for name in names],
    }
    body, browser = json.dumps(document).encode(), target.browser()
    with watch("Import 20,000 users, list and export them, and delete them"):
        target.api().post("definitions", body=body)
        for path in ("api/users", "api/permissions", "api/definitions", "users"):
            browser.get(path)
        target.api().post("users", "bulk-delete", body={"users": names})


def administration(target: Target, link: Link, watch: Watch) -> None:
    numbers = random.Random(0).sample(range(OBJECTS), OBJECTS)
    declare = method(Queue.Declare, queue="NNNNNNN", durable=True, nowait=True)
    bind = method(Queue.Bind, queue="NNNNNNN", exchange="amq.fanout", nowait=True)
    with ExitStack() as stack:
        crowded = stack.enter_context(target.own_vhost())
        with watch(f"Declare and bind {OBJECTS:,} durable queues"), Link(crowded) as filler:
            filler.send(b"".join(numbered(declare + bind, numbers)))
            filler.send(message("", exchange="amq.fanout"))
            filler.await_count(f"{numbers[-1]:07}", 1)
        browser = target.browser()
        for what, paths in ADMINISTRATION.items():
            with watch(what):
                for path in paths:
                    browser.get(path.format(vhost=crowded.vhost))
        with watch("Delete their vhost"):
            stack.close()


CASES = [flood, removal, sparse_purge, expiry, compaction, commit, rollback, long_bodies, bindings]
CASES += [queues, connections, channels, fan_out, tls_storm, chains, wildcards, definitions, users]
CASES += [administration]


def run(cases: list, target: Target) -> None:
    print(HEADING)
    for case in cases:
        with target.own_vhost() as own, Link(own) as link, bystanders(own) as watch:
            case(own, link, watch)
