"""`leveret policy`."""

from typing import Annotated, Literal

import typer

from leveret.cli import output
from leveret.cli.list_command import write_listing
from leveret.cli.output import Row
from leveret.cli.parameters import name_argument, table_of
from leveret.cli.session import Session, with_session
from leveret.cli.topology_commands import discarding
from leveret.quantities import counted

policies = typer.Typer(no_args_is_help=True, help="Give settings to all queues that match a name.")
app = typer.Typer()
app.add_typer(policies, name="policy")

_QUEUE_TYPES = {"classic_queues": "classic", "quorum_queues": "quorum", "streams": "stream"}

PolicyName = Annotated[str, name_argument("NAME", "policies")]
Operator = Annotated[
    bool, typer.Option("--operator", help="An operator policy, which users cannot override.")
]


@policies.command("set", epilog="Example: leveret policy set short '^mail\\.' max-length=1000")
@with_session(asks=True)
def set_policy(
    session: Session,
    name: PolicyName,
    pattern: Annotated[
        str, typer.Argument(metavar="REGEX", help="Found anywhere in a name, unless anchored.")
    ],
    definition: Annotated[
        list[str], typer.Argument(metavar="KEY=VALUE...", help="Like arguments, without x-.")
    ],
    apply_to: Annotated[
        Literal["all", "queues", "exchanges", "classic_queues", "quorum_queues", "streams"] | None,
        typer.Option(
            metavar="KIND", help="all, queues, exchanges, classic_queues, quorum_queues or streams."
        ),
    ] = None,
    priority: Annotated[
        int, typer.Option(metavar="N", help="Of those that match, only the highest applies.")
    ] = 0,
    operator: Operator = False,
) -> None:
    """Add or replace a policy. Existing queues follow it at once."""
    table, path = table_of(definition), (_kind(operator), session.vhost, name)
    scope = apply_to or ("queues" if operator else "all")
    described, deeds = _describe(session, name, operator), []
    body = {"pattern": pattern, "definition": table, "apply-to": scope, "priority": priority}
    if session.asks:
        if (old := session.api.find(*path)) and not body.items() <= old.items():
            deeds.append(f"replace {described}, which sets {output.as_text(old['definition'])}")
        if (limits := discarding(table)) and (names := _filled_queues(session, pattern, scope)):
            deeds.append(f"apply {limits} to {output.some_of(names)}, which may discard messages")
    if deeds:
        session.confirm(", and ".join(deeds))
    created = session.api.put(*path, body=body)
    governed = _governed(session, name, operator)
    session.done(f"Set {described}, which applies to {governed}", created=created)


@policies.command("list")
@with_session(vhost="Only this one. By default, all.")
def list_policies(session: Session, operator: Operator = False) -> None:
    """List the policies."""
    write_listing(session, _kind(operator))


@policies.command()
@with_session(asks=True)
def delete(session: Session, name: PolicyName, operator: Operator = False) -> None:
    """Delete a policy."""
    path, described = (_kind(operator), session.vhost, name), _describe(session, name, operator)
    settings = output.as_text(session.api.get(*path)["definition"])
    session.confirm(
        f"delete {described}, which sets {settings} on {_governed(session, name, operator)}"
    )
    session.api.delete(*path)
    session.done(f"Deleted {described}")


def _kind(operator: bool) -> str:
    return "operator-policies" if operator else "policies"


def _describe(session: Session, name: str, operator: bool) -> str:
    return session.name_of("operator policy" if operator else "policy", name)


def _filled_queues(session: Session, pattern: str, scope: str) -> list[str]:
    if scope == "exchanges":
        return []
    # The API's filter ignores case, and a policy does not.
    query = {"name": f"(?-i:{pattern})", "use_regex": True, "columns": "name,type,messages"}
    rows: list[Row] = session.api.get("queues", session.vhost, query=query)
    return [
        row["name"]
        for row in rows
        if row.get("messages") and row["type"] == _QUEUE_TYPES.get(scope, row["type"])
    ]


def _governed(session: Session, name: str, operator: bool) -> str:
    field = "operator_policy" if operator else "policy"

    def count(kind: str) -> int:
        rows = session.api.get(kind, session.vhost, query={"columns": field})
        return sum(row.get(field) == name for row in rows)

    queues, exchanges = counted(count("queues"), "queue"), count("exchanges")
    return f"{queues} and {counted(exchanges, 'exchange')}" if exchanges else queues
