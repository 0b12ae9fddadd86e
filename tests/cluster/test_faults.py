"""Faults under confirmed load. CLUSTER_FAULTS says how many; by default each kind happens once."""

import itertools
import os
import random
import shutil
import signal
import time

import pytest

from tests.cluster.network import Network
from tests.support.cluster import call
from tests.support.ledger import ConfirmedLoad
from tests.support.postgres import Postgres
from tests.support.process import wait_until

pytestmark = pytest.mark.postgres


@pytest.fixture
def network():
    network = Network()
    yield network
    network.remove()


class Site:
    """Two nodes on hosts of their own, and a primary with a synchronous standby."""

    def __init__(self, network, servers, make_cluster):
        self.network, self.servers = network, servers
        servers.append(Postgres(network.host))
        servers.append(servers[0].add_standby())
        self.cluster = make_cluster(servers[0].url("postgres", servers[1]))
        for _ in range(2):
            host, prefix = network.add_host()
            options = ["--host", host, "--guest-networks", network.subnet]
            self.cluster.add(*options, host=host, prefix=prefix)
        self.load = ConfirmedLoad(self.cluster.urls)

    def wait_until_whole(self):
        def sees_both(node):
            status, nodes = call(node, "GET", "/api/nodes")
            return status == 200 and len(nodes) == 2

        wait_until(lambda: all(map(sees_both, self.cluster.nodes)), "both nodes")
        self.load.wait_for_progress()

    def restart(self, node):
        assert "Traceback" not in node.log(), node.log()
        node.start()

    def kill_the_owner_and_lose_its_disk(self):
        owner = self.cluster.owner()
        owner.kill()
        shutil.rmtree(owner.data_dir)
        self.load.wait_for_progress()
        self.restart(owner)

    def freeze_the_owner(self):
        owner = self.cluster.owner()
        owner.process.send_signal(signal.SIGSTOP)
        self.load.wait_for_progress()
        owner.process.send_signal(signal.SIGCONT)

    def cut_the_owner_off(self):
        owner = self.cluster.owner()
        self.network.cut(owner.host, [server.port for server in self.servers])
        wait_until(lambda: call(owner, "GET", "/readyz")[0] == 503, "the lease to lapse")
        self.load.wait_for_progress()
        self.network.heal(owner.host)

    def lose_the_primary(self):
        primary, standby = self.servers
        primary.kill()
        standby.promote()
        self.load.wait_for_progress()
        primary.remove()
        self.servers[:] = [standby]
        self.servers.append(standby.add_standby(port=primary.port))

    def restart_each_in_turn(self):
        for node in self.cluster.nodes:
            assert node.stop() == 0
            self.load.wait_for_progress()
            self.restart(node)


FAULTS = [
    Site.kill_the_owner_and_lose_its_disk,
    Site.freeze_the_owner,
    Site.cut_the_owner_off,
    Site.lose_the_primary,
    Site.restart_each_in_turn,
]
COUNT = int(os.environ.get("CLUSTER_FAULTS") or len(FAULTS))


@pytest.mark.timeout(60 * COUNT)
def test_no_fault_loses_a_confirmed_message(network, own_servers, make_cluster):
    site, chance = Site(network, own_servers, make_cluster), random.Random(0)
    with site.load:
        for fault in itertools.islice(itertools.cycle(FAULTS), COUNT):
            site.wait_until_whole()
            time.sleep(chance.random() / 2)  # varies where in a lease and a batch it strikes
            fault(site)
        site.wait_until_whole()
        site.load.finish()
    print(f"{COUNT} faults, {site.load.ledger.confirmed:,} messages confirmed, none lost")
