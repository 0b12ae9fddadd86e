"""Finding messages where they wait, and taking out the chosen ones."""

import sys
from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple

import typer

from leveret.cli import output
from leveret.cli.output import Row
from leveret.cli.parameters import not_empty, within
from leveret.cli.session import Session
from leveret.client.api import Api
from leveret.quantities import counted

_PANEL = "Which messages"
_LARGEST_PAGE = 1000
_SECONDS_A_PAGE = 0.5  # so that matches show as they are found
_SECONDS_TO_TAKE = 24 * 3600  # the broker answers only when it has been through the queue
_PAST = {"delete": "Deleted", "move": "Moved", "redrive": "Redrove"}


def _at_most_one(values: list[str] | None) -> list[str] | None:
    """Else the last would win in silence, and choose more than was meant."""
    if values and len(values) > 1:
        raise typer.BadParameter("it can be given only once")
    not_empty(values)
    return values


def _search_option(*flags: str, metavar: str, text: str) -> Any:
    return typer.Option(
        *flags, metavar=metavar, help=text, callback=_at_most_one, rich_help_panel=_PANEL
    )


Part = list[str] | None
Key = Annotated[Part, _search_option("--key", "-k", metavar="TEXT", text="In the routing key.")]
Header = Annotated[
    Part,
    _search_option("--header", "-H", metavar="NAME[=TEXT]", text="A header, with this in it."),
]
Body = Annotated[Part, _search_option("--body", "-b", metavar="TEXT", text="In the body.")]
Text = Annotated[Part, _search_option("--text", metavar="TEXT", text="Anywhere in the message.")]
Ids = Annotated[
    Part,
    typer.Option(
        "--id",
        metavar="ID",
        help="As `leveret browse` shows. May be repeated.",
        callback=not_empty,
        rich_help_panel=_PANEL,
    ),
]
Limit = Annotated[
    int | None,
    typer.Option(
        "--limit", "-n", metavar="N", callback=within(1), help="At most N.", rich_help_panel=_PANEL
    ),
]
Delayed = Annotated[
    bool,
    typer.Option("--delayed", help="QUEUE is really a delaying exchange.", rich_help_panel=_PANEL),
]


def search_for(key: Part, header: Part, body: Part, text: Part) -> Row:
    if header and header[0].startswith("="):
        raise typer.BadParameter("the header's name is empty", param_hint="--header")
    parts = {"routing_key": key, "header": header, "body": body, "text": text}
    return {name: given[0] for name, given in parts.items() if given}


class Source:
    """A queue, or the messages that an exchange is delaying."""

    def __init__(self, session: Session, name: str, delayed: bool = False) -> None:
        kind = "exchange" if delayed else "queue"
        session.look_up(kind, name)
        self.session = session
        self.described = session.name_of(kind, name)
        self.path = (f"{kind}s", session.vhost, name, "messages")
        self.total = 0
        self.next: str | None = None  # where to go on from, after the last message yielded

    def messages(
        self, search: Row, most: int | None, truncate: int, start: str | None = None
    ) -> Iterator[Row]:
        left, scanned, self.next = most or sys.maxsize, 0, start
        query = search | {"truncate": truncate, "seconds": _SECONDS_A_PAGE}
        while left:
            paging = {"start": self.next, "count": min(left, _LARGEST_PAGE)}
            try:
                page = self.session.api.get(*self.path, query=query | paging)
            finally:
                _show_progress("")
            self.total, self.next = page["total"], page["next"]
            yield from page["items"]
            left, scanned = left - len(page["items"]), scanned + page["scanned"]
            if self.next is None:
                return
            if left and search:
                _show_progress(f"Searched {scanned:,} of {self.total:,}")


def _show_progress(line: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)


class Choice(NamedTuple):
    search: Row
    ids: list[str] | None
    limit: int | None

    def is_everything(self) -> bool:
        return not (self.search or self.ids or self.limit)

    def in_words(self, source: Source) -> str:
        if self.ids:
            return f"{'message' if len(self.ids) == 1 else 'messages'} {output.some_of(self.ids)}"
        most = min(self.limit or _LARGEST_PAGE, _LARGEST_PAGE) if self.search else 1
        found = sum(1 for _ in source.messages(self.search, most, truncate=0))
        if not self.search:
            if self.limit and self.limit < source.total:
                return f"the first {counted(self.limit, 'message')}"
            return f"all messages ({source.total:,} now)"
        more = "at least " if found == _LARGEST_PAGE != self.limit else ""
        return f"{more}{counted(found, 'message')} matching {output.as_text(self.search)}"


def take(source: Source, choice: Choice, verb: str, whither: str = "", **extra: str) -> None:
    """Exits with 1 if any of the chosen had to stay."""
    session = source.session
    if session.asks:
        session.confirm(f"{verb} {choice.in_words(source)} from {source.described}{whither}")
    body = choice.search | {"ids": choice.ids or None, "limit": choice.limit} | extra
    patient = Api(session.api.endpoint, _SECONDS_TO_TAKE)
    outcome = patient.post(*source.path, verb, body=body | {"all": choice.is_everything()})
    taken = counted(outcome["count"], "message")
    session.done(f"{_PAST[verb]} {taken} from {source.described}{whither}", **outcome)
    for reason, count in outcome["skipped"].items():
        output.note(f"Skipped {count:,}: {reason}")
    raise typer.Exit(1 if outcome["skipped"] else 0)
