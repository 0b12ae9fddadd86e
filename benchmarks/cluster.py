"""Measures a cluster that it starts itself: `python -m benchmarks.cluster`.

Two nodes share a PostgreSQL primary that has one synchronous standby. Three RabbitMQ nodes stand
beside them. Installing PostgreSQL and RabbitMQ needs micromamba.
"""

import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pamqp.commands import Basic

from benchmarks import table
from benchmarks.link import PERSISTENT, Link
from benchmarks.scenarios import median_rates
from benchmarks.target import PATIENCE_SECONDS, Target
from conformance import reference
from tests.support.cluster import Cluster
from tests.support.postgres import Postgres
from tests.support.process import BrokerProcess

BACKLOGS = [(100_000, 1024), (3_000_000, 16), (3_000_000, 512)]  # messages, and bytes in each


@contextmanager
def two_nodes() -> Iterator[Cluster]:
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        primary = Postgres()
        stack.callback(primary.remove)
        stack.callback(primary.add_standby().remove)
        url = primary.url(primary.new_database())
        cluster = Cluster(url, lambda: Path(tempfile.mkdtemp(dir=folder)))
        stack.callback(cluster.close)
        cluster.add()
        cluster.add()
        yield cluster


def throughput() -> None:
    with two_nodes() as cluster, reference.started(3) as rabbits:
        watcher = Target(*rabbits[0])
        if len(watcher.api().get("nodes")) != len(rabbits):
            raise RuntimeError("RabbitMQ's nodes did not form a cluster")
        urls = [cluster.owner().url, cluster.other().url, watcher.amqp]
        owner, other, theirs = median_rates("quorum", urls, seconds=5)
    table.head("Confirmed 1 KB tasks a second")
    table.row("Through the owner", [owner, theirs])
    table.row("Through another node", [other, theirs])


def _link_to(node: BrokerProcess) -> Link:
    return Link(Target(node.url, node.http_url, vhost="%2F"))


def takeover(count: int, size: int) -> float:
    """Seconds from the owner's death until a new connection has the first message."""
    with two_nodes() as cluster:
        owner, other = cluster.owner(), cluster.other()
        with _link_to(owner) as link:
            link.declare("q")
            link.fill("q", count, size, PERSISTENT)
            link.declare("synced")  # its reply follows a commit of all that came before
        killed = time.perf_counter()
        owner.kill()
        while True:
            with suppress(ConnectionError), _link_to(other) as link:
                left = link.call(Basic.Get, queue="q").message_count
                seconds = time.perf_counter() - killed
                if left != count - 1:
                    raise RuntimeError(f"{left + 1:,} of {count:,} messages are there")
                return seconds
            if time.perf_counter() - killed > PATIENCE_SECONDS:
                raise TimeoutError("no node took the vhost over")


def main() -> None:
    throughput()
    print("\n| Queued when the owner is killed | Seconds to the next delivery |\n|---|--:|")
    for count, size in BACKLOGS:
        print(f"| {count:,} of {size:,} bytes | {takeover(count, size):.1f} |", flush=True)


if __name__ == "__main__":
    main()
