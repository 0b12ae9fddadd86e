"""`leveret show`."""

import typer

from leveret import quantities
from leveret.cli import output
from leveret.cli.kinds import KINDS
from leveret.cli.list_command import write_rows
from leveret.cli.output import Row
from leveret.cli.parameters import ExchangeName, QueueName, UserName
from leveret.cli.session import Session, with_session
from leveret.cli.status_command import depths_of, rates_of

show = typer.Typer(no_args_is_help=True, help="Show a queue, an exchange or a user in full.")
app = typer.Typer()
app.add_typer(show, name="show")

_FLAGS = ("durable", "auto_delete", "exclusive", "internal")


@show.command()
@with_session()
def queue(session: Session, name: QueueName) -> None:
    """Show a queue's counts, settings, bindings and consumers."""
    found = session.look_up("queue", name)
    bindings = session.api.get("queues", session.vhost, name, "bindings")
    if session.as_json:
        return output.write_json(found | {"bindings": bindings})
    age = found.get("oldest_message_age")
    output.heading(session.name_of("Queue", name))
    output.write_facts(
        {
            "Type": _nature(found),
            "Messages": depths_of(found),
            "Size": f"{quantities.size(found.get('message_bytes_ready', 0))} ready",
            "Oldest": None if age is None else f"ready for {quantities.duration(age)}",
            "Per second": rates_of(found),
            "Consumers": found.get("consumers"),
            "Arguments": KINDS["queues"].shown("arguments", found["arguments"]),
            "Policy": found.get("policy"),
            "Operator policy": found.get("operator_policy"),
            "Set by policy": found.get("effective_policy_definition"),
        }
    )
    _section("bindings", [each for each in bindings if each["source"]], "source key arguments")
    _section("consumers", found.get("consumer_details", []), "tag status prefetch unacked channel")


@show.command()
@with_session()
def exchange(session: Session, name: ExchangeName) -> None:
    """Show an exchange's settings and bindings."""
    found = session.look_up("exchange", name)
    path = ("exchanges", session.vhost, name, "bindings")
    bindings = session.api.get(*path, "source")
    bindings += [row for row in session.api.get(*path, "destination") if row["source"] != name]
    if session.as_json:
        return output.write_json(found | {"bindings": bindings})
    output.heading(session.name_of("Exchange", name))
    output.write_facts(
        {
            "Type": _nature(found),
            "Published": found.get("message_stats", {}).get("publish_in", 0),
            "Delayed": found.get("messages_delayed"),
            "Arguments": found["arguments"],
            "Policy": found.get("policy"),
        }
    )
    _section("bindings", bindings, "source key to destination arguments")


@show.command()
@with_session(vhost=None)
def user(session: Session, name: UserName) -> None:
    """Show a user's tags, limits and permissions."""
    found = session.look_up("user", name)
    permissions = session.api.get("users", name, "permissions")
    topics = session.api.get("users", name, "topic-permissions")
    if session.as_json:
        facts = {field: found[field] for field in ("name", "tags", "limits")}
        return output.write_json(facts | {"permissions": permissions, "topic_permissions": topics})
    output.heading(f"User {name!r}")
    output.write_facts(
        {
            "Tags": found["tags"] or "none",
            "Password": "set" if found["password_hash"] else "none",
            "Limits": found["limits"],
            "Vhosts": [each["vhost"] for each in permissions] or "none",
        }
    )
    _section("permissions", permissions, "configure write read vhost")
    _section("topic-permissions", topics, "exchange write read vhost")


def _nature(found: Row) -> list[str]:
    return [found["type"], *(flag.replace("_", "-") for flag in _FLAGS if found.get(flag))]


def _section(kind: str, rows: list[Row], columns: str) -> None:
    if rows:
        readers = {column: KINDS[kind].reader(column) for column in columns.split()}
        output.say("", f"{kind.replace('-', ' ').capitalize()}:")
        cells = [{column: read(row) for column, read in readers.items()} for row in rows]
        write_rows(KINDS[kind], cells, tidy=True)
