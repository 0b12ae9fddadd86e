import logging
from functools import partial

import pytest

from tests.support.cluster import Cluster
from tests.support.postgres import Postgres


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.remove()


@pytest.fixture
def own_servers():
    """A list for the servers that a test starts for itself."""
    servers = []
    yield servers
    for server in servers:
        server.remove()


@pytest.fixture
def make_cluster(tmp_path_factory, own_servers):
    logging.getLogger("aiormq").setLevel(logging.CRITICAL)
    clusters = []

    def make(url):
        clusters.append(Cluster(url, partial(tmp_path_factory.mktemp, "node")))
        return clusters[-1]

    yield make
    for cluster in clusters:
        cluster.close()


@pytest.fixture
def empty_cluster(postgres, make_cluster):
    database = postgres.new_database()
    cluster = make_cluster(postgres.url(database))
    cluster.sql = partial(postgres.sql, database=database)
    return cluster


@pytest.fixture
def cluster(empty_cluster):
    """Two nodes."""
    empty_cluster.add()
    empty_cluster.add()
    return empty_cluster
