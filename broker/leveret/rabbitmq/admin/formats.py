"""rabbitmqadmin's --format."""

import json
from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import Any

from leveret.rabbitmq.tables import print_boxed, print_tabbed

NAMES = ("table", "tsv", "long", "kvp", "bash", "raw_json", "pretty_json")

_FIRST = ("vhost", "name", "type", "source", "destination", "destination_type", "routing_key")
_SHOWN_WHOLE = ("definition", "value")
_RULE = f"\n{'-' * 80}\n"

_Row = dict[str, Any]


def show(rows: list[_Row], asked: Sequence[str], usual: str, options: Namespace) -> None:
    if options.format.endswith("json"):
        if asked:
            wanted = {column.partition(".")[0] for column in asked}
            rows = [{key: row[key] for key in row if key in wanted} for row in rows]
        print(json.dumps(rows, indent=2 if options.format == "pretty_json" else None))
        return
    if not rows:
        if not options.quiet:
            print("No items")
        return
    columns = asked or (usual.split() if options.depth == 1 else [])
    depth = max((column.count(".") + 1 for column in columns), default=options.depth)
    flat = [dict(_cells(row, depth)) for row in rows]
    columns = columns or sorted({column for row in flat for column in row}, key=_order)
    _print(columns, [[row.get(column, "") for column in columns] for row in flat], options)


def _print(columns: Sequence[str], body: list[list[str]], options: Namespace) -> None:
    pairs = (zip(columns, row, strict=True) for row in body)
    match options.format:
        case "table":
            print_boxed(columns, body)
        case "tsv":
            print_tabbed(body if options.quiet else [columns, *body])
        case "kvp":
            print_tabbed([" ".join(f'{name}="{cell}"' for name, cell in row)] for row in pairs)
        case "bash":
            print_tabbed([[" ".join(dict(row).get("name", "") for row in pairs)]])
        case "long":
            width = max(map(len, columns))
            print(_RULE)
            for row in pairs:
                print_tabbed([f"{name:>{width}}: {cell}"] for name, cell in row)
                print(_RULE)


def _cells(row: _Row, depth: int, prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in row.items():
        if isinstance(value, dict) and key not in _SHOWN_WHOLE:
            if depth > 1:
                yield from _cells(value, depth - 1, f"{prefix}{key}.")
        elif isinstance(value, list) and all(isinstance(each, str) for each in value):
            yield prefix + key, " ".join(value)
        elif isinstance(value, dict | list):
            yield prefix + key, json.dumps(value)
        else:
            yield prefix + key, "" if value is None else str(value)


def _order(column: str) -> tuple[int, str]:
    return _FIRST.index(column) if column in _FIRST else len(_FIRST), column
