"""`leveret browse`, `search`, `tail` and `get`."""

import json
from collections.abc import Iterator
from typing import Annotated

import typer

from leveret.cli import output
from leveret.cli.choosing import Body, Delayed, Header, Key, Limit, Source, Text, search_for
from leveret.cli.message_view import Full, MessagePrinter, Raw
from leveret.cli.output import Row
from leveret.cli.parameters import ExchangeName, QueueName, name_argument, within
from leveret.cli.session import Session, with_session
from leveret.client.errors import ClientError
from leveret.quantities import counted

app = typer.Typer()

_SCREENFUL = 20
_TAKEN_AT_ONCE = 100  # what a closed pipe or Ctrl-C could lose

Start = Annotated[str | None, typer.Option(metavar="ID", help="Begin at this message.")]


@app.command()
@with_session()
def browse(
    session: Session,
    name: QueueName,
    key: Key = None,
    header: Header = None,
    body: Body = None,
    text: Text = None,
    limit: Limit = None,
    delayed: Delayed = False,
    everything: Annotated[
        bool, typer.Option("--all", help=f"Do not stop after {_SCREENFUL}.")
    ] = False,
    start: Start = None,
    full: Full = False,
    raw: Raw = False,
) -> None:
    """Look at a queue's messages, without consuming or reordering them."""
    printer, search = (
        MessagePrinter(session.as_json, full, raw),
        search_for(key, header, body, text),
    )
    most = limit or (None if everything else _SCREENFUL)
    _print_found(Source(session, name, delayed), printer, search, most, start)


@app.command()
@with_session()
def search(
    session: Session,
    name: QueueName,
    text: Annotated[str | None, name_argument("TEXT", text="Anywhere in the message.")] = None,
    key: Key = None,
    header: Header = None,
    body: Body = None,
    limit: Limit = None,
    delayed: Delayed = False,
    start: Start = None,
    full: Full = False,
    raw: Raw = False,
) -> None:
    """Find messages in a queue, however long. Exits with 1 if there are none."""
    wanted = search_for(key, header, body, [text] if text else None)
    if not wanted:
        raise typer.BadParameter("give TEXT, --key, --header or --body")
    printer = MessagePrinter(session.as_json, full, raw)
    _print_found(Source(session, name, delayed), printer, wanted, limit, start)
    raise typer.Exit(0 if printer.count else 1)


def _print_found(
    source: Source, printer: MessagePrinter, search: Row, most: int | None, start: str | None
) -> None:
    for message in source.messages(search, most, printer.truncate, start):
        printer.print(message)
    summary = f"{printer.count:,} of {counted(source.total, 'message')} in {source.described}"
    if source.next and any(source.messages({}, 1, 0, following := source.next)):
        output.note(f"{summary}. Go on with --start {following}")
    elif not source.session.as_json:
        output.note(summary)


@app.command()
@with_session()
def tail(
    session: Session,
    name: ExchangeName,
    key: Key = None,
    header: Header = None,
    body: Body = None,
    text: Text = None,
    limit: Limit = None,
    full: Full = False,
    raw: Raw = False,
) -> None:
    """Watch what passes through an exchange, without affecting delivery."""
    printer = MessagePrinter(session.as_json, full, raw)
    query = search_for(key, header, body, text) | {"truncate": printer.truncate}
    session.look_up("exchange", name)
    with session.api.stream("exchanges", session.vhost, name, "tail", query=query) as pieces:
        output.note(f"Watching {session.name_of('exchange', name)}. Ctrl-C stops.")
        for event in _events(pieces):
            if "error" in event:
                raise ClientError(event["error"])
            if "missed" in event:
                output.note(f"Missed {counted(event['missed'], 'message')}, which came too fast")
                continue
            printer.print(event)
            if printer.count == limit:
                return
    raise ClientError("the broker has stopped")


def _events(pieces: Iterator[bytes]) -> Iterator[Row]:
    unfinished: list[bytes] = []
    for piece in pieces:
        *ends, rest = piece.split(b"\n")
        for end in ends:
            if line := b"".join([*unfinished, end]):
                yield json.loads(line)
            unfinished.clear()
        unfinished.append(rest)


@app.command()
@with_session(asks=True)
def get(
    session: Session,
    name: QueueName,
    count: Annotated[
        int, typer.Option("--count", "-n", metavar="N", callback=within(1), help="How many.")
    ] = 1,
    remove: Annotated[bool, typer.Option("--remove", help="Take them for good.")] = False,
    raw: Raw = False,
) -> None:
    """Get messages as a consumer would. They go back, unless you --remove them.

    Exits with 1 if none is ready. `leveret browse` looks without marking them as redelivered.
    """
    printer = MessagePrinter(session.as_json, full=True, raw=raw)
    found, described = session.look_up("queue", name), session.name_of("queue", name)
    if remove:
        ready = found.get("messages_ready", 0)
        taken = f"up to {counted(count, 'message')}"
        session.confirm(f"take {taken} out of {described}, which has {ready:,} ready")
    while left := count - printer.count:
        body = {
            "ackmode": "ack_requeue_false" if remove else "ack_requeue_true",
            "count": min(left, _TAKEN_AT_ONCE) if remove else left,
            "encoding": "auto",
        }
        messages = session.api.post("queues", session.vhost, name, "get", body=body)
        for message in messages:
            printer.print(message)
        if not messages or not remove:
            break
    if not printer.count:
        raise ClientError(f"no message is ready in {described}")
    if not remove and not session.as_json and not raw:
        output.note(f"Put {counted(printer.count, 'message')} back. --remove takes them for good")
