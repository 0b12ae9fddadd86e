"""What nodes do about outages of the database and of their own disks."""

import shutil
import signal

import pytest

from tests.support.cluster import call, get
from tests.support.postgres import Postgres
from tests.support.process import wait_until

pytestmark = pytest.mark.postgres


def owners(node):
    status, vhosts = call(node, "GET", "/api/vhosts")
    running = status == 200 and all("running" in v["cluster_state"].values() for v in vhosts)
    return running and {vhost["name"]: vhost["node"] for vhost in vhosts}


def wait_for_lapse(cluster):
    for node in cluster.nodes:
        wait_until(lambda node=node: call(node, "GET", "/readyz")[0] == 503, "the lease to lapse")


def test_after_an_outage_nodes_have_their_own_vhosts_and_the_databases_catalog(
    own_servers, make_cluster
):
    own_servers.append(server := Postgres())
    cluster = make_cluster(server.url("postgres"))
    first, _ = cluster.add(), cluster.add()
    for vhost in "abc":
        call(first, "PUT", f"/api/vhosts/{vhost}")
    call(first, "PUT", "/api/users/ada", {"password": "x", "tags": "management"})
    before = wait_until(lambda: owners(first), "every vhost to run")
    # As when a failover undoes a change, and another then gets the same version.
    server.sql("""UPDATE leveret.entries SET key = '["eve"]' WHERE key = '["ada"]'""")

    server.kill()
    wait_for_lapse(cluster)
    server.start()

    assert wait_until(lambda: owners(first), "every vhost to run again") == before
    assert [user["name"] for user in get(first, "/api/users")] == ["eve", "guest"]


def test_calls_that_wait_for_a_missing_standby_do_not_pile_up(own_servers, make_cluster):
    own_servers.append(primary := Postgres())
    own_servers.append(standby := primary.add_standby())
    make_cluster(primary.url("postgres")).add()
    seen = set()

    def leases_with_connections():
        names = "SELECT application_name FROM pg_stat_activity WHERE application_name ~ 'leveret .'"
        seen.update(found := set(primary.sql(names).splitlines()))
        return found

    [first] = leases_with_connections()
    standby.signal_all(signal.SIGSTOP)

    wait_until(lambda: len(leases_with_connections()) == 1 and len(seen) > 2, "two more tries")
    assert first not in leases_with_connections()


def test_a_vhost_leaves_a_node_whose_disk_has_failed(cluster):
    owner, other = cluster.owner(), cluster.other()
    shutil.rmtree(other.data_dir / "cache", ignore_errors=True)
    (other.data_dir / "cache").write_text("not a folder")

    call(owner, "POST", "/api/vhosts/%2F/move", {"node": other.name})

    wait_until(lambda: "disk is failing" in other.log(), "the node to give up")
    wait_until(lambda: owners(owner) == {"/": owner.name}, "the vhost to come back")


def test_a_node_takes_over_more_vhosts_than_it_starts_at_once(cluster):
    first, second = cluster.nodes
    vhosts = [{"name": f"v{number}"} for number in range(30)]
    assert call(first, "POST", "/api/definitions", {"vhosts": vhosts})[0] == 204

    assert second.stop() == 0

    taken = [first.name] * 31
    wait_until(lambda: list((owners(first) or {}).values()) == taken, "every vhost to run")


def test_an_import_into_a_vhost_that_has_gone_is_discarded(empty_cluster):
    empty_cluster.add()
    empty_cluster.sql("""UPDATE leveret.cluster SET catalog_version = catalog_version + 1;
        INSERT INTO leveret.entries SELECT 'pending_import', '["gone", "1"]', '{"lines": ""}',
            catalog_version FROM leveret.cluster""")

    pending = "SELECT count(*) FROM leveret.entries WHERE kind = 'pending_import'"
    wait_until(lambda: empty_cluster.sql(pending) == "0", "the import to be discarded")
