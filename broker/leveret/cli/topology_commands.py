"""`leveret declare`, `bind`, `unbind` and `alter`."""

from typing import Annotated, Literal

import typer

from leveret.cli import output
from leveret.cli.output import Row
from leveret.cli.parameters import (
    ExchangeName,
    NewName,
    Pairs,
    QueueName,
    RoutingKey,
    pairs_option,
    table_of,
)
from leveret.cli.session import Session, with_session
from leveret.client.api import ApiError, NotFound
from leveret.client.errors import ClientError
from leveret.quantities import counted

declare = typer.Typer(no_args_is_help=True, help="Create a queue or an exchange.")
app = typer.Typer()
app.add_typer(declare, name="declare")

_DISCARDING = ("max-length", "max-length-bytes", "message-ttl", "max-age", "expires")

Transient = Annotated[bool, typer.Option("--transient", help="Do not keep it over a restart.")]
ToExchange = Annotated[bool, typer.Option("--to-exchange", help="QUEUE is really an exchange.")]
BindingArguments = Annotated[
    list[str] | None, pairs_option("--arg", "-a", "For a headers exchange, like x-match=any.")
]


@declare.command()
@with_session()
def queue(
    session: Session,
    name: NewName,
    kind: Annotated[
        Literal["classic", "quorum", "stream"] | None,
        typer.Option("--type", "-t", help="By default, the vhost's."),
    ] = None,
    arguments: Annotated[
        list[str] | None, pairs_option("--arg", "-a", "Like x-message-ttl=60000.")
    ] = None,
    transient: Transient = False,
    auto_delete: Annotated[
        bool, typer.Option("--auto-delete", help="Delete it when its last consumer leaves.")
    ] = False,
) -> None:
    """Create a durable queue, unless it is there already."""
    table = table_of(arguments) | ({"x-queue-type": kind} if kind else {})
    _note_unknown(table)
    body = {"durable": not transient, "auto_delete": auto_delete, "arguments": table}
    try:
        _declare(session, "queue", name, body)
    except ApiError as error:
        if "inequivalent arg 'x-" not in error.reason or "x-queue-type" in error.reason:
            raise
        advice = "`leveret alter` changes a queue's arguments"
        raise ClientError(f"{error}. {advice}") from None


@declare.command()
@with_session()
def exchange(
    session: Session,
    name: NewName,
    kind: Annotated[
        str,
        typer.Option(
            "--type",
            "-t",
            metavar="TYPE",
            help="direct, topic, fanout, headers, x-consistent-hash or x-delayed-message.",
        ),
    ] = "direct",
    arguments: Annotated[
        list[str] | None, pairs_option("--arg", "-a", "Like alternate-exchange=strays.")
    ] = None,
    transient: Transient = False,
    auto_delete: Annotated[
        bool, typer.Option("--auto-delete", help="Delete it when its last binding goes.")
    ] = False,
    internal: Annotated[
        bool, typer.Option("--internal", help="Only other exchanges may publish to it.")
    ] = False,
) -> None:
    """Create a durable exchange, unless it is there already."""
    flags = {"durable": not transient, "auto_delete": auto_delete, "internal": internal}
    _declare(session, "exchange", name, {"type": kind, "arguments": table_of(arguments)} | flags)


def _note_unknown(arguments: Row) -> None:
    for name in arguments:
        if not name.startswith("x-"):
            output.note(f"The argument {name!r} does nothing. Those that do begin with x-")


def _declare(session: Session, kind: str, name: str, body: Row) -> None:
    created = session.api.put(f"{kind}s", session.vhost, name, body=body)
    outcome = "Declared" if created else "There already is"
    session.done(f"{outcome} {session.name_of(kind, name)}", created=created)


@app.command()
@with_session()
def bind(
    session: Session,
    source: ExchangeName,
    destination: QueueName,
    key: RoutingKey = "",
    arguments: BindingArguments = None,
    to_exchange: ToExchange = False,
) -> None:
    """Have an exchange route messages to a queue."""
    body = {"routing_key": key, "arguments": table_of(arguments)}
    path, ends = _between(session, source, destination, to_exchange)
    session.api.post(*path, body=body)
    session.done(f"Bound {ends} {_describe(body)}")


@app.command()
@with_session(asks=True)
def unbind(
    session: Session,
    source: ExchangeName,
    destination: QueueName,
    key: RoutingKey = "",
    arguments: BindingArguments = None,
    to_exchange: ToExchange = False,
) -> None:
    """Remove a binding."""
    wanted = {"routing_key": key, "arguments": table_of(arguments)}
    path, ends = _between(session, source, destination, to_exchange)
    bindings = session.api.get(*path)
    for binding in bindings:
        if wanted.items() <= binding.items():
            session.confirm(f"remove the binding of {ends} {_describe(binding)}")
            session.api.delete(*path, binding["properties_key"])
            return session.done(f"Unbound {ends} {_describe(binding)}")
    problem = f"there is no binding of {ends} {_describe(wanted)}"
    others = f". There is one {', and one '.join(map(_describe, bindings[:5]))}" if bindings else ""
    raise NotFound(problem + others)


def _between(
    session: Session, source: str, destination: str, to_exchange: bool
) -> tuple[list[str], str]:
    """The path of the bindings, and their ends in words."""
    kind = "exchange" if to_exchange else "queue"
    session.look_up("exchange", source)
    session.look_up(kind, destination)
    path = ["bindings", session.vhost, "e", source, kind[0], destination]
    return path, f"exchange {source!r} to {session.name_of(kind, destination)}"


def _describe(binding: Row) -> str:
    arguments = f" and {output.as_text(binding['arguments'])}" if binding["arguments"] else ""
    return f"with key {binding['routing_key']!r}{arguments}"


@app.command(epilog="Example: leveret alter jobs x-max-length=10000 --unset x-message-ttl")
@with_session(asks=True)
def alter(
    session: Session,
    name: QueueName,
    arguments: Pairs = None,
    unset: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Remove one. May be repeated.")
    ] = None,
) -> None:
    """Change a queue's arguments in place, keeping its messages.

    Arguments that you do not name stay. Clients that declare the earlier ones still succeed.
    """
    if not arguments and not unset:
        raise typer.BadParameter("give NAME=VALUE or --unset NAME")
    changes, found = table_of(arguments), session.look_up("queue", name)
    _note_unknown(changes)
    kept, described = dict(found["arguments"]), session.name_of("queue", name)
    for each in dict.fromkeys(unset or ()):
        if each not in kept:
            problem = f"{described} has no argument {each!r}"
            raise NotFound(f"{problem}. It has {output.some_of(list(kept), 20)}")
        del kept[each]
    if (limits := discarding(changes)) and (count := messages_in(found)):
        held = counted(count, "message")
        session.confirm(f"apply {limits} to {described}, which may discard some of its {held}")
    session.api.put("queues", session.vhost, name, "arguments", body={"arguments": kept | changes})
    now = session.look_up("queue", name)["arguments"]
    session.done(f"The arguments of {described} are now {output.as_text(now)}", arguments=now)


def messages_in(queue: Row) -> int:
    return int(queue.get("messages", 0) + queue.get("messages_waiting", 0))


def discarding(settings: Row) -> str:
    """Those of a queue's arguments, or of a policy's keys, that make it drop messages."""
    found = {key: each for key, each in settings.items() if key.removeprefix("x-") in _DISCARDING}
    return output.as_text(found)
