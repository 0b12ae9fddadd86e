"""`leveret publish` and `explain`."""

import base64
import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, BinaryIO

import typer

from leveret.cli import output
from leveret.cli.completion import names_of
from leveret.cli.output import Row
from leveret.cli.parameters import (
    ExchangeName,
    Headers,
    RoutingKey,
    exchange_in_path,
    not_empty,
    pairs_option,
    table_of,
    texts_of,
)
from leveret.cli.session import Session, can_ask, with_session
from leveret.client.errors import ClientError
from leveret.names import DEFAULT_EXCHANGE
from leveret.quantities import counted

app = typer.Typer()

_LARGEST_BODY = 15_000_000  # in Base64, it fits the largest request that the API takes
_NUMBERS = ("delivery_mode", "priority", "timestamp")

Properties = Annotated[
    list[str] | None,
    pairs_option("--property", "-p", "Like content_type=text/plain or priority=5."),
]


@app.command(epilog="Example: leveret publish '{\"id\": 7}' -e orders -k order.paid -H region=eu")
@with_session()
def publish(
    session: Session,
    body: Annotated[
        str | None, typer.Argument(metavar="BODY", help="By default, standard input.")
    ] = None,
    queue: Annotated[
        str | None,
        typer.Option(
            "--queue",
            "-q",
            metavar="NAME",
            help="Straight to this queue.",
            callback=not_empty,
            autocompletion=names_of("queues"),
        ),
    ] = None,
    exchange: Annotated[
        str | None,
        typer.Option(
            "--exchange",
            "-e",
            metavar="NAME",
            help="Through this exchange.",
            callback=exchange_in_path,
            autocompletion=names_of("exchanges"),
        ),
    ] = None,
    key: RoutingKey = "",
    file: Annotated[
        Path | None, typer.Option("--file", "-f", metavar="FILE", help="The body, byte for byte.")
    ] = None,
    lines: Annotated[
        bool, typer.Option("--lines", help="Each line of the file or input is a message.")
    ] = False,
    headers: Headers = None,
    properties: Properties = None,
    transient: Annotated[
        bool, typer.Option("--transient", help="It need not survive a restart.")
    ] = False,
) -> None:
    """Publish a persistent message. Exits with 1 if no queue takes it."""
    if bool(queue) == bool(exchange or key):
        raise typer.BadParameter("give either --queue, or --exchange and --key")
    if body is not None and (file or lines):
        raise typer.BadParameter("BODY cannot go with --file or --lines")
    chosen = {"delivery_mode": 1 if transient else 2} | _properties(properties, headers)
    exchange, key = exchange or DEFAULT_EXCHANGE, queue or key
    kind, name = ("queue", queue) if queue else ("exchange", exchange)
    session.look_up(kind, name)
    form = {"routing_key": key, "properties": chosen, "payload_encoding": "base64"}
    path, count = ("exchanges", session.vhost, exchange), 0
    try:
        for each in _read(file, lines) if body is None else [os.fsencode(body)]:
            payload = {"payload": base64.b64encode(each).decode()}
            if not session.api.post(*path, "publish", body=form | payload)["routed"]:
                why = session.api.post(*path, "explain", body=form)["remarks"]
                raise ClientError(": ".join(["no queue took the message", *why[-1:]]))
            count += 1
    except ClientError, KeyboardInterrupt:
        if count:
            output.note(f"Published {counted(count, 'message')} before this")
        raise
    sentence = f"Published {counted(count, 'message')} to {session.name_of(kind, name)}"
    session.done(sentence, count=count)


def _properties(pairs: list[str] | None, headers: list[str] | None) -> Row:
    properties: Row = {}
    for given, text in texts_of(pairs).items():
        name = given.replace("-", "_")
        properties[name] = int(text) if name in _NUMBERS and text.strip().isdecimal() else text
    return properties | ({"headers": table_of(headers)} if headers else {})


def _read(file: Path | None, by_line: bool) -> Iterator[bytes]:
    with _opened(file) as source:
        if not by_line:
            yield _checked(source.read(_LARGEST_BODY + 1))
            return
        line = source.readline(_LARGEST_BODY + 1)
        mark = b"\xef\xbb\xbf"
        while line:
            if body := _checked(line).removeprefix(mark).rstrip(b"\r\n"):
                yield body
            line, mark = source.readline(_LARGEST_BODY + 1), b""


def _opened(file: Path | None) -> contextlib.AbstractContextManager[BinaryIO]:
    if file is not None and str(file) != "-":
        return file.open("rb")
    if can_ask():
        output.note("Type the body, and end it with Ctrl-D on a line of its own.")
    return contextlib.nullcontext(sys.stdin.buffer)


def _checked(body: bytes) -> bytes:
    if len(body) > _LARGEST_BODY:
        raise ClientError(f"a body of over {_LARGEST_BODY:,} bytes has to be sent by AMQP")
    return body


@app.command()
@with_session()
def explain(
    session: Session,
    exchange: ExchangeName,
    key: RoutingKey = "",
    headers: Headers = None,
    properties: Properties = None,
) -> None:
    """Show where a message would go, and why. Exits with 1 if it would reach no queue."""
    form = {"routing_key": key, "properties": _properties(properties, headers)}
    session.look_up("exchange", exchange)
    route = session.api.post("exchanges", session.vhost, exchange, "explain", body=form)
    if session.as_json:
        output.write_json(route)
    else:
        reached = counted(len(route["queues"]), "queue") if route["routed"] else "no queue"
        output.heading(f"It would reach {reached}")
        output.say(*(f"  {_describe(step)}" for step in route["steps"]))
        output.say(*(f"  {remark}" for remark in route["remarks"]))
    raise typer.Exit(0 if route["routed"] else 1)


def _describe(step: Row) -> str:
    bindings = [
        f"{each['routing_key']!r} {output.as_text(each['arguments'])}".strip()
        for each in step["bindings"]
    ]
    ways = {"default": "by its name", "alternate": "as its alternate"}
    way = ways.get(step["via"]) or f"by binding {' and '.join(bindings)}"
    source = step["source"] or DEFAULT_EXCHANGE
    return f"{source} -> {step['destination_type']} {step['destination']!r}, {way}"
