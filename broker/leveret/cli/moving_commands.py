"""`leveret move` and `redrive`."""

from typing import Annotated

import typer

from leveret.cli.choosing import (
    Body,
    Choice,
    Header,
    Ids,
    Key,
    Limit,
    Source,
    Text,
    search_for,
    take,
)
from leveret.cli.parameters import QueueName, name_argument
from leveret.cli.session import Session, with_session

app = typer.Typer()


@app.command()
@with_session(asks=True)
def move(
    session: Session,
    source: Annotated[str, name_argument("FROM", "queues", "A queue.")],
    destination: Annotated[str, name_argument("TO", "queues", "Another.")],
    ids: Ids = None,
    key: Key = None,
    header: Header = None,
    body: Body = None,
    text: Text = None,
    limit: Limit = None,
) -> None:
    """Move all or chosen messages to another queue. None is lost or doubled."""
    choice = Choice(search_for(key, header, body, text), ids, limit)
    origin = Source(session, source)
    session.look_up("queue", destination)
    take(origin, choice, "move", f" to {destination!r}", destination=destination)


@app.command()
@with_session(asks=True)
def redrive(
    session: Session,
    name: QueueName,
    ids: Ids = None,
    key: Key = None,
    header: Header = None,
    body: Body = None,
    text: Text = None,
    limit: Limit = None,
) -> None:
    """Send all or chosen dead letters back to the queues that they died in."""
    choice = Choice(search_for(key, header, body, text), ids, limit)
    take(Source(session, name), choice, "redrive", " to where they died")
