"""`leveret cluster`."""

import contextlib
from importlib.util import find_spec
from typing import Annotated

import typer

from leveret import quantities
from leveret.cli import output
from leveret.cli.folders import (
    DataDir,
    check_all,
    open_stopped,
    plain_errors,
    progress_bar,
)
from leveret.cli.parameters import VhostName
from leveret.cli.session import Session, with_session
from leveret.client.endpoints import data_folder
from leveret.client.errors import ClientError
lazy from leveret.cluster import transfer
lazy from leveret.cluster.database import Database

cluster = typer.Typer(no_args_is_help=True, help="See a cluster, and move data in, out and about.")
app = typer.Typer()
app.add_typer(cluster, name="cluster")

Url = Annotated[
    str,
    typer.Option(
        "--cluster", envvar="LEVERET_CLUSTER", metavar="URL", help="As for `leveret serve`."
    ),
]
ProviderReplicates = Annotated[
    bool,
    typer.Option(
        "--cluster-provider-replicates",
        envvar="LEVERET_CLUSTER_PROVIDER_REPLICATES",
        help="As for `leveret serve`.",
    ),
]


@cluster.command()
@with_session(vhost=None)
def status(session: Session) -> None:
    """Show the nodes, and which owns each vhost."""
    nodes, vhosts = session.api.get("nodes"), session.api.get("vhosts")
    if session.as_json:
        output.write_json({"nodes": nodes, "vhosts": vhosts})
        return
    output.write_table(
        ["node", "vhosts", "memory", "up for"],
        [
            [
                node["name"],
                len(node["vhosts"]),
                quantities.size(node["mem_used"]),
                quantities.duration(node["uptime"] / 1000),
            ]
            for node in nodes
        ],
    )
    output.say("")
    output.write_table(
        ["vhost", "owner", "state", "messages"],
        [
            [vhost["name"], vhost["node"], *vhost["cluster_state"].values(), vhost["messages"]]
            for vhost in vhosts
        ],
    )


@cluster.command()
@with_session(vhost=None, asks=True)
def move(
    session: Session,
    vhost: VhostName,
    node: Annotated[str, typer.Argument(help="As `leveret cluster status` names it.")],
) -> None:
    """Hand a vhost over to another node."""
    name = node if "@" in node else f"leveret@{node}"
    if session.look_up("vhost", vhost)["node"] != name:
        session.confirm(
            f"close the connections of vhost {vhost!r}, and drop its transient messages"
        )
        session.api.post("vhosts", vhost, "move", body={"node": name})
    session.done(f"Vhost {vhost!r} is on {name}", vhost=vhost, node=name)


@cluster.command("import")
def copy_in(url: Url, data_dir: DataDir = None, replicates: ProviderReplicates = False) -> None:
    """Copy a stopped broker's data folder into an empty database. The folder stays as it is."""
    path = data_folder(data_dir)
    with plain_errors(), _database(url, replicates) as database, open_stopped(path) as folder:
        backup = folder.backup(check_all(folder))
        with progress_bar("Copying", sum(size for _, size in folder.vhosts())) as progress:
            transfer.copy_in(backup, database, progress)
    output.say(f"Copied {path} into the database. Start each node with a new --data-dir")


@cluster.command("export")
def copy_out(url: Url, data_dir: DataDir = None, replicates: ProviderReplicates = False) -> None:
    """Copy a stopped cluster's data into a new data folder. The database stays as it is."""
    path = data_folder(data_dir)
    with (
        plain_errors(),
        _database(url, replicates) as database,
        progress_bar("Copying", None) as progress,
    ):
        transfer.copy_out(database, path, progress)
    output.say(f"Copied the cluster's data into {path}")


def _database(url: str, provider_replicates: bool) -> contextlib.closing[Database]:
    if find_spec("asyncpg") is None:
        raise ClientError("this needs Leveret's cluster extra: pip install '.[cluster]'")
    return contextlib.closing(Database(url, provider_replicates))
