"""`leveret delete` and `purge`."""

from typing import Annotated

import typer

from leveret.cli import choosing
from leveret.cli.choosing import Body, Choice, Delayed, Header, Ids, Key, Limit, Source, Text
from leveret.cli.parameters import ExchangeName, QueueName
from leveret.cli.session import Session, with_session
from leveret.cli.topology_commands import messages_in
from leveret.quantities import counted

delete = typer.Typer(no_args_is_help=True, help="Delete a queue, an exchange or chosen messages.")
app = typer.Typer()
app.add_typer(delete, name="delete")


@delete.command()
@with_session(asks=True)
def queue(
    session: Session,
    name: QueueName,
    if_empty: Annotated[bool, typer.Option("--if-empty", help="Unless it has messages.")] = False,
    if_unused: Annotated[
        bool, typer.Option("--if-unused", help="Unless it has consumers.")
    ] = False,
) -> None:
    """Delete a queue, with its messages and bindings."""
    found, described = session.look_up("queue", name), session.name_of("queue", name)
    held = counted(messages_in(found), "message")
    consumers = counted(found.get("consumers", 0), "consumer")
    session.confirm(f"delete {described}, which has {held} and {consumers}")
    conditions = {"if-empty": if_empty, "if-unused": if_unused}
    session.api.delete("queues", session.vhost, name, query=conditions)
    session.done(f"Deleted {described}")


@delete.command()
@with_session(asks=True)
def exchange(
    session: Session,
    name: ExchangeName,
    if_unused: Annotated[bool, typer.Option("--if-unused", help="Unless it has bindings.")] = False,
) -> None:
    """Delete an exchange, with its bindings."""
    found, described = session.look_up("exchange", name), session.name_of("exchange", name)
    path = ("exchanges", session.vhost, name)
    ends = ("source", "destination")
    lost = counted(sum(len(session.api.get(*path, "bindings", end)) for end in ends), "binding")
    if delayed := found.get("messages_delayed"):
        lost += f" and {counted(delayed, 'delayed message')}"
    session.confirm(f"delete {described}, which has {lost}")
    session.api.delete(*path, query={"if-unused": if_unused})
    session.done(f"Deleted {described}")


@delete.command()
@with_session(asks=True)
def messages(
    session: Session,
    name: QueueName,
    ids: Ids = None,
    key: Key = None,
    header: Header = None,
    body: Body = None,
    text: Text = None,
    limit: Limit = None,
    everything: Annotated[bool, typer.Option("--all", help="Every message.")] = False,
    delayed: Delayed = False,
) -> None:
    """Delete chosen messages from a queue, and leave the rest in order."""
    choice = Choice(choosing.search_for(key, header, body, text), ids, limit)
    if choice.is_everything() and not everything:
        raise typer.BadParameter("choose with --id, --key, --header, --body, --text or --limit")
    choosing.take(Source(session, name, delayed), choice, "delete")


@app.command()
@with_session(asks=True)
def purge(session: Session, name: QueueName) -> None:
    """Delete all of a queue's messages, but for those that consumers hold."""
    found, described = session.look_up("queue", name), session.name_of("queue", name)
    held = found.get("messages_ready", 0) + found.get("messages_waiting", 0)
    session.confirm(f"delete {counted(held, 'message')} from {described}")
    answer = session.api.call("DELETE", "queues", session.vhost, name, "contents")
    count = int(answer.headers.get("X-Message-Count", held))
    session.done(f"Purged {counted(count, 'message')} from {described}", count=count)
