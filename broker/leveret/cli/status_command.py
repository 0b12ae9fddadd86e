"""`leveret status`."""

import typer

from leveret import quantities
from leveret.addresses import authority
from leveret.cli import output
from leveret.cli.output import Row
from leveret.cli.session import Session, with_session
from leveret.client.api import Api, ApiError
from leveret.quantities import counted

app = typer.Typer()

_CHECKS = ("alarms", "is-in-service")
_UNHEALTHY = 503
_MAY_SEE_NODE = {"monitoring", "administrator"}


@app.command()
@with_session(vhost=None)
def status(session: Session) -> None:
    """Show how the broker is doing. Exits with 1 if it has an alarm or a failure."""
    api = session.api
    overview = api.get("overview")
    may_see_node = _MAY_SEE_NODE & set(api.get("whoami")["tags"])
    node = api.get("nodes", overview["node"]) if may_see_node else None
    problems = [problem for check in _CHECKS if (problem := _problem(api, check))]
    if session.as_json:
        output.write_json({"problems": problems, "overview": overview, "node": node})
    else:
        product = f"{overview['product_name']} {overview['product_version']}"
        output.heading(f"{product} on {overview['node']} is {'UNWELL' if problems else 'healthy'}")
        output.write_facts({"Problem": "; ".join(problems)} | _facts(overview) | _node_facts(node))
    raise typer.Exit(1 if problems else 0)


def _problem(api: Api, check: str) -> str | None:
    try:
        api.get("health", "checks", check)
    except ApiError as error:
        if error.status != _UNHEALTHY:
            raise
        return error.reason
    return None


def _facts(overview: Row) -> Row:
    def counts(*kinds: str) -> list[str]:
        return [counted(overview["object_totals"][f"{kind}s"], kind) for kind in kinds]

    return {
        "Listening": list(map(_address, overview.get("listeners", ()))),
        "Clients": counts("connection", "channel", "consumer"),
        "Topology": counts("queue", "exchange"),
        "Messages": depths_of(overview["queue_totals"]),
        "Per second": rates_of(overview),
    }


def _address(listener: Row) -> str:
    return f"{listener['protocol']} {authority(listener['ip_address'], listener['port'])}"


def _node_facts(node: Row | None) -> Row:
    if node is None:
        return {}
    reserve = quantities.size(node["disk_free_limit"])
    return {
        "Memory": f"{quantities.size(node['mem_used'])} of {quantities.size(node['mem_limit'])}",
        "Disk": f"{quantities.size(node['disk_free'])} free, of which {reserve} is kept in reserve",
        "Data folder": node["db_dir"],
        "Process": f"{node['os_pid']}, up for {quantities.duration(node['uptime'] / 1000)}",
    }


def depths_of(row: Row) -> str:
    ready, unacked = row.get("messages_ready", 0), row.get("messages_unacknowledged", 0)
    waiting = f", {row['messages_waiting']:,} waiting" if row.get("messages_waiting") else ""
    return f"{ready:,} ready, {unacked:,} unacked{waiting}"


def rates_of(row: Row) -> list[str]:
    stats = row.get("message_stats", {})
    return [
        f"{stats.get(f'{name}_details', {}).get('rate', 0):,.1f} {word}"
        for name, word in (("publish", "published"), ("deliver_get", "delivered"), ("ack", "acked"))
    ]
