"""`leveret list`."""

import fnmatch
import re
from typing import Annotated, Any

import typer

from leveret.cli import output
from leveret.cli.kinds import KINDS, OPTIONAL_FIELDS, Kind
from leveret.cli.output import Row
from leveret.cli.parameters import within
from leveret.cli.session import Session, with_session
from leveret.server.logs import printable

app = typer.Typer()

_UNDER_THE_VHOST = ("connections", "channels", "permissions", "topic-permissions")
_OUTSIDE_VHOSTS = ("vhosts", "users", "user-limits")


def _kind_named(name: str) -> str:
    for each in (name, f"{name}s", f"{name[:-1]}ies"):
        if each in KINDS:
            return each
    raise typer.BadParameter(f"{name!r} is not one of {', '.join(KINDS)}")


def _column_named(name: str) -> str:
    """Titles are shown in capitals. The keys inside a field are as a client wrote them."""
    field, dot, inside = name.partition(".")
    return field.lower() + dot + inside


@app.command("list")
@with_session(vhost="Only this one. By default, all.")
def list_things(
    session: Session,
    kind: Annotated[
        str,
        typer.Argument(
            metavar="KIND",
            help=f"One of {', '.join(KINDS)}.",
            callback=_kind_named,
            autocompletion=lambda: list(KINDS),
        ),
    ] = "queues",
    pattern: Annotated[
        str | None,
        typer.Argument(metavar="PATTERN", help="A part of the name, or a glob like 'mail.*'."),
    ] = None,
    columns: Annotated[
        str | None,
        typer.Option("--columns", "-c", metavar="A,B", help="Titles, or any fields of --json."),
    ] = None,
    sort: Annotated[
        str | None, typer.Option("--sort", "-s", metavar="COLUMN", help="Sort by it.")
    ] = None,
    reverse: Annotated[bool, typer.Option("--reverse", "-r", help="Largest first.")] = False,
    limit: Annotated[
        int | None,
        typer.Option("--limit", "-n", metavar="N", callback=within(1), help="Only the first N."),
    ] = None,
    plain: Annotated[
        bool, typer.Option("--plain", help="Tabs between values and no titles, for scripts.")
    ] = False,
) -> None:
    """List queues, exchanges, bindings, connections, users, policies and more."""
    what, sort = KINDS[kind], sort and _column_named(sort.strip())
    chosen = list(map(_column_named, (columns or "").replace(",", " ").split()))
    shown, asked = chosen or what.columns.split(), [*chosen, *([sort] if sort else [])]
    needed = None if session.as_json and not chosen else [*shown, *asked, *what.searched.split()]
    rows = _fetch(session, kind, needed)
    _check_columns(session, kind, asked, rows)
    if pattern:
        rows = _matching(rows, what, pattern)
    if sort:
        read = what.reader(sort)
        rows.sort(key=lambda row: _rank(read(row)))
    rows = (rows[::-1] if reverse else rows)[:limit]
    readers = {column: what.reader(column) for column in shown}
    if chosen or not session.as_json:
        rows = [{column: read(row) for column, read in readers.items()} for row in rows]
    if session.as_json:
        output.write_json(rows)
    elif plain:
        output.write("\t".join(map(_plain, row.values())) for row in rows)
    elif rows:
        write_rows(what, rows, tidy=not chosen)
    else:
        output.note(f"No {kind.replace('-', ' ')}" + (f" match {pattern!r}" if pattern else ""))


def write_rows(kind: Kind, rows: list[Row], tidy: bool) -> None:
    """`tidy` leaves out columns that say nothing."""
    cells = {column: [kind.shown(column, row[column]) for row in rows] for column in rows[0]}
    if tidy:
        if set(cells.get("vhost", ())) == {"/"} and next(iter(cells)) == "vhost":
            del cells["vhost"]
        cells = {name: each for name, each in cells.items() if any(map(output.as_text, each))}
    output.write_table(list(cells), list(zip(*cells.values(), strict=True)))


def write_listing(session: Session, kind: str) -> None:
    """As `leveret list KIND` would."""
    list_things.__wrapped__(session, kind)  # type: ignore[attr-defined]


def _fetch(session: Session, kind: str, columns: list[str] | None) -> list[Row]:
    vhost, path = session.given_vhost, [kind]
    if vhost and kind not in _OUTSIDE_VHOSTS:
        path = ["vhosts", vhost, kind] if kind in _UNDER_THE_VHOST else [kind, vhost]
    fields = columns and ",".join(dict.fromkeys(map(KINDS[kind].field, columns)))
    return list(session.api.get(*path, query={"columns": fields}))


def _check_columns(session: Session, kind: str, columns: list[str], rows: list[Row]) -> None:
    what = KINDS[kind]
    for column in columns:
        field = what.field(column).partition(".")[0]
        if rows and field not in OPTIONAL_FIELDS and not any(field in row for row in rows):
            fields = {name for row in _fetch(session, kind, None) for name in row}
            known = ", ".join(sorted({*what.short_names, *fields}))
            raise typer.BadParameter(f"{kind} have no column {column!r}. They have {known}")


def _matching(rows: list[Row], kind: Kind, pattern: str) -> list[Row]:
    is_glob = "*" in pattern or "?" in pattern
    glob = pattern.replace("[", "[[]")
    matches = re.compile(fnmatch.translate(glob if is_glob else f"*{glob}*"), re.IGNORECASE).match
    readers = list(map(kind.reader, kind.searched.split()))
    return [row for row in rows if any(matches(read(row) or "") for read in readers)]


def _rank(value: Any) -> tuple[float, str]:
    return (value, "") if isinstance(value, int | float) else (0, output.as_text(value))


def _plain(value: Any) -> str:
    return str(value) if type(value) in (int, float) else printable(output.as_text(value))
