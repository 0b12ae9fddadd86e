"""`leveret migrate`."""

from dataclasses import asdict
from typing import Annotated
lazy import asyncio

import typer

from leveret.cli.output import say, write_json
from leveret.client.errors import ClientError
from leveret.migration.report import Report
from leveret.quantities import counted
lazy from leveret.migration import launch

app = typer.Typer()

_URL_HELP = "The {} broker, with an administrator's login. A vhost in the URL {}."
_HTTP_HELP = "Its HTTP API, if that is not at the AMQP port plus 10000."


@app.command()
def migrate(
    source: Annotated[
        str,
        typer.Option(
            "--from",
            metavar="URL",
            envvar="LEVERET_MIGRATE_FROM",
            help=_URL_HELP.format("old", "is the only one moved"),
        ),
    ],
    target: Annotated[
        str,
        typer.Option(
            "--to",
            metavar="URL",
            envvar="LEVERET_MIGRATE_TO",
            help=_URL_HELP.format("new", "renames the one moved"),
        ),
    ],
    from_http: Annotated[str | None, typer.Option(metavar="URL", help=_HTTP_HELP)] = None,
    to_http: Annotated[str | None, typer.Option(metavar="URL", help=_HTTP_HELP)] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would move.")] = False,
    follow: Annotated[bool, typer.Option("--follow", help="Go on moving until Ctrl-C.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Copy definitions and move queued messages from one running broker to another."""
    if dry_run and follow:
        raise typer.BadParameter("--dry-run has nothing to --follow")
    report = Report()
    request = launch.Request(source, target, from_http, to_http, dry_run, follow)
    try:
        asyncio.run(launch.migrate(request, report))
    except (ClientError, KeyboardInterrupt) as error:
        if not report.queues and not report.definitions:
            raise
        report.problem("the rest of the migration", str(error) or "interrupted")
    if as_json:
        write_json(_as_data(report))
    else:
        say(*_as_lines(report, dry_run))
    raise typer.Exit(1 if report.problems() else 0)


def _as_data(report: Report) -> dict[str, object]:
    return {
        "definitions": report.definitions,
        "queues": [asdict(row) for row in report.queues.values()],
        "notes": report.notes,
        "not_carried": report.problems(),
    }


def _as_lines(report: Report, dry_run: bool) -> list[str]:
    counts = (f"{kind.replace('_', ' ')} {count:,}" for kind, count in report.definitions.items())
    lines = [f"Definitions {'to add' if dry_run else 'added'}: {', '.join(counts) or 'none'}", ""]
    lines.append(f"{'Found':>12}{'Moved':>12}{'Left':>12}  Queue")
    for row in report.queues.values():
        left = "(copied)" if row.type == "stream" else f"{row.left:,}"
        lines.append(f"{row.found:12,}{row.moved:12,}{left:>12}  {row.name} in {row.vhost}")
    for heading, entries in (("Notes", report.notes), ("Not carried", report.problems())):
        if entries:
            lines += ["", f"{heading}:", *(f"  - {entry}" for entry in entries)]
    moved = f"Moved {counted(report.moved(), 'message')}."
    return [*lines, "", "Dry run: nothing was changed." if dry_run else moved]
