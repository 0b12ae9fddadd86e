"""Prints messages: for a person, as a line of JSON each, or as bare bodies."""

import base64
import sys
from typing import Annotated

import typer

from leveret import quantities
from leveret.cli import output
from leveret.cli.output import Row
from leveret.names import DEFAULT_EXCHANGE

_GLIMPSE = 1000  # bytes of a body
_WHOLE = 1 << 40
_SAID_OTHERWISE = ("headers", "delivery_mode")
_PERSISTENT = 2

Full = Annotated[bool, typer.Option("--full", help="Show long bodies whole, as --json does.")]
Raw = Annotated[bool, typer.Option("--raw", help="Print only the bodies, exactly.")]


class MessagePrinter:
    def __init__(self, as_json: bool, full: bool, raw: bool) -> None:
        if as_json and raw:
            raise typer.BadParameter("give --json or --raw, not both")
        self.count = 0
        self.truncate = _WHOLE if as_json or full or raw else _GLIMPSE
        self._as_json = as_json
        self._raw = raw

    def print(self, message: Row) -> None:
        if self._as_json:
            output.write_json(message)
        elif self._raw and sys.stdout.isatty():
            output.say(*_body_lines(message))
        elif self._raw:
            sys.stdout.buffer.write((b"\n" if self.count else b"") + _body(message))
            sys.stdout.buffer.flush()
        else:
            output.say(*([""] if self.count else []))
            output.heading("  ".join(_headline(message)))
            output.write_facts(_facts(message))
            output.say(*(f"  | {line}" for line in _body_lines(message)))
        self.count += 1


def _headline(message: Row) -> list[str]:
    parts = [message[field] for field in ("id", "status") if field in message]
    parts.append(f"{message['exchange'] or DEFAULT_EXCHANGE} -> {message['routing_key']!r}")
    parts.append(quantities.size(message["payload_bytes"]))
    if message["payload_encoding"] != "string":
        parts.append("binary")
    if dict(message["properties"]).get("delivery_mode") == _PERSISTENT:
        parts.append("persistent")
    return [*parts, "redelivered"] if message.get("redelivered") else parts


def _facts(message: Row) -> Row:
    properties, due, expiry = (
        dict(message["properties"]),
        message.get("due"),
        message.get("expires_at"),
    )
    headers = dict(properties.get("headers", {}))
    deaths = headers.pop("x-death") if _are_deaths(headers.get("x-death")) else []
    if deaths:  # these repeat it
        repeats = ("x-first-death-", "x-last-death-")
        headers = {name: each for name, each in headers.items() if not name.startswith(repeats)}
    return {
        "due": due and output.moment_of(due),
        "expires": expiry and output.moment_of(expiry),
        "failures": message.get("delivery_count") or None,
        "died": [f"{each['reason']} in {each['queue']!r} x{each['count']}" for each in deaths],
        "properties": {k: each for k, each in properties.items() if k not in _SAID_OTHERWISE},
        "headers": headers,
    }


def _are_deaths(header: object) -> bool:
    """A client can put anything in x-death."""
    return isinstance(header, list) and all(
        isinstance(each, dict) and each.keys() >= {"reason", "queue", "count"} for each in header
    )


def _body(message: Row) -> bytes:
    payload: str = message["payload"]
    return (
        payload.encode() if message["payload_encoding"] == "string" else base64.b64decode(payload)
    )


def _body_lines(message: Row) -> list[str]:
    body = _body(message)
    if message["payload_encoding"] == "string":
        lines = message["payload"].removesuffix("\n").split("\n") if body else []
    else:
        lines = [body[at : at + 32].hex(" ", -4) for at in range(0, len(body), 32)]
    if missing := message["payload_bytes"] - len(body):
        lines.append(f"... and {missing:,} more bytes, which --full shows")
    return lines
