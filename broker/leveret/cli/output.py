"""All that the commands print. Whatever it holds, it cannot drive a terminal or forge a line."""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

lazy from rich.cells import cell_len

from leveret.quantities import relative
from leveret.server.logs import printable

Row = dict[str, Any]

_WIDEST_PADDING = 60  # one long name should not push every row off the screen


def say(*lines: str) -> None:
    write(map(printable, lines))


def heading(line: str) -> None:
    is_styled = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    write([f"\x1b[1m{printable(line)}\x1b[0m" if is_styled else printable(line)])


def note(line: str) -> None:
    """For the person, and not for the program that reads the output."""
    print(printable(line), file=sys.stderr, flush=True)


def write(lines: Iterable[str]) -> None:
    """The lines must be printable already."""
    sys.stdout.writelines(f"{line}\n" for line in lines)
    sys.stdout.flush()


def write_json(value: object) -> None:
    """In ASCII, which escapes every control code. A list has a line for each item."""
    if isinstance(value, list) and value:
        write(["[", ",\n".join(map(json.dumps, value)), "]"])
    else:
        write([json.dumps(value)])


def write_table(titles: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Rich's tables would take seconds over ten thousand rows."""
    columns = [_column(title, [row[i] for row in rows]) for i, title in enumerate(titles)]
    top, *lines = ("  ".join(cells).rstrip() for cells in zip(*columns, strict=True))
    heading(top)
    write(lines)


def _column(title: str, values: list[object]) -> list[str]:
    cells = [printable(text) for text in (title.upper(), *map(as_text, values))]
    widths = list(map(_width, cells))
    widest = min(max(widths), _WIDEST_PADDING)
    gaps = [" " * (widest - width) for width in widths]
    if any(type(value) in (int, float) for value in values):
        return [gap + cell for gap, cell in zip(gaps, cells, strict=True)]
    return [cell + gap for gap, cell in zip(gaps, cells, strict=True)]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return cell_len(text)


def write_facts(facts: dict[str, object], indent: str = "  ") -> None:
    """Leaves out those that are empty."""
    shown = {name: text for name, value in facts.items() if (text := as_text(value))}
    widest = max(map(len, shown), default=0)
    say(*(f"{indent}{name:{widest}}  {text}" for name, text in shown.items()))


def as_text(value: object) -> str:
    match value:
        case str():
            return value
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:,.1f}" if round(value, 1) == value else f"{value:,}"
        case list():
            return ", ".join(map(as_text, value))
        case dict():
            return " ".join(f"{name}={as_typed(each)}" for name, each in value.items())
    return str(value)


def as_typed(value: object) -> str:
    """As it would be given after `NAME=`."""
    is_word = isinstance(value, str) and value and " " not in value and not value.isdigit()
    return str(value) if is_word else json.dumps(value, ensure_ascii=False)


def some_of(names: Sequence[str], most: int = 5) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + rest


def moment_of(milliseconds: int) -> str:
    """In local time, and in relation to now."""
    try:
        when = datetime.fromtimestamp(milliseconds / 1000)
    except ValueError, OverflowError, OSError:
        return "in the far future"
    return f"{when:%Y-%m-%d %H:%M:%S} ({relative(milliseconds)})"
