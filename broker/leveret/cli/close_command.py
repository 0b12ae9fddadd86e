"""`leveret close`."""

import contextlib
from typing import Annotated

import typer

from leveret.cli.completion import names_of
from leveret.cli.output import Row, some_of
from leveret.cli.parameters import name_argument, not_empty
from leveret.cli.session import Session, with_session
from leveret.client.api import NotFound
from leveret.quantities import counted
from leveret.server.logs import printable

app = typer.Typer()


@app.command()
@with_session(vhost="Only in this one. By default, all.", asks=True)
def close(
    session: Session,
    connection: Annotated[
        str | None,
        name_argument("CONNECTION", text="Its name, or the client's own name or HOST:PORT."),
    ] = None,
    of_user: Annotated[
        str | None,
        typer.Option(
            metavar="USER",
            help="This user's.",
            callback=not_empty,
            autocompletion=names_of("users"),
        ),
    ] = None,
    everyone: Annotated[bool, typer.Option("--all", help="Every connection.")] = False,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="The client is told this.")] = "",
) -> None:
    """Close client connections. Their unacked messages go back to their queues."""
    if not (connection or of_user or everyone):
        raise typer.BadParameter("give CONNECTION, --of-user or --all")
    query = {"columns": "name,user,vhost,user_provided_name"}
    names = [
        row["name"]
        for row in session.api.get("connections", query=query)
        if connection is None or connection in _names_of(row)
        if of_user in (None, row["user"]) and session.given_vhost in (None, row["vhost"])
    ]
    if connection and not names:
        raise NotFound(f"no connection {connection!r}. `leveret list connections` shows them")
    if names:
        session.confirm(f"close {counted(len(names), 'connection')}: {some_of(names)}")
    # A header carries bytes, which http.client takes as Latin-1.
    headers = {"X-Reason": printable(reason).encode().decode("latin-1")} if reason else {}
    for name in names:
        with contextlib.suppress(NotFound):  # it has left by itself
            session.api.call("DELETE", "connections", name, headers=headers)
    session.done(f"Closed {counted(len(names), 'connection')}", closed=names)


def _names_of(row: Row) -> tuple[str | None, ...]:
    return row["name"], row["name"].partition(" -> ")[0], row.get("user_provided_name")
