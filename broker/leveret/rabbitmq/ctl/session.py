"""What a command has to work with, and how it reports."""

import csv
import json
import sys
from argparse import Namespace
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from leveret.client.api import Api
from leveret.rabbitmq.tables import print_boxed, print_tabbed
from leveret.server.logs import printable

# RabbitMQ's exit statuses.
USAGE, BAD_DATA, UNAVAILABLE, FAILED = 64, 65, 69, 70


class Session:
    def __init__(self, api: Api, options: Namespace) -> None:
        self.api = api
        self.options = options
        self.vhost: str = options.vhost

    def say(self, line: str) -> None:
        if not (self.options.quiet or self.options.silent or self.options.formatter == "json"):
            print(printable(line), flush=True)

    def result(self, lines: Iterable[str], value: object) -> None:
        """`value` is the same in JSON."""
        if self.options.formatter == "json":
            print(json.dumps(value))
        elif not self.options.silent:
            print(*map(printable, lines), sep="\n")

    def table(self, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
        options = self.options
        if options.formatter == "json":
            print(json.dumps([{column: row.get(column) for column in columns} for row in rows]))
            return
        body = [[_text(row.get(column)) for column in columns] for row in rows]
        heading = [columns] if body and not (options.silent or options.no_table_headers) else []
        if options.formatter == "csv":
            writer = csv.writer(sys.stdout, quoting=csv.QUOTE_ALL, lineterminator="\n")
            writer.writerows(map(printable, row) for row in (*heading, *body))
        elif options.formatter == "pretty_table":
            print_boxed(columns, body)
        else:
            print_tabbed([*heading, *body])


def _text(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(str, value))}]"
    return value if isinstance(value, str) else "" if value is None else _erlang(value)


def _erlang(value: object) -> str:
    if isinstance(value, dict):
        return _erlang([(key, each) for key, each in sorted(value.items())])
    if isinstance(value, list | tuple):
        items = ",".join(map(_erlang, value))
        return f"[{items}]" if isinstance(value, list) else f"{{{items}}}"
    return json.dumps(value, ensure_ascii=False)
