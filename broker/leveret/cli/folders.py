"""What the commands that work on a data folder share."""

import contextlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
lazy from rich import progress
lazy from rich.console import Console
lazy from rich.progress import Progress as Bars

from leveret.server.logs import printable
from leveret.storage.errors import StorageError
lazy from leveret.storage.checking import Findings, Progress
lazy from leveret.storage.stopped_folder import StoppedFolder

DataDir = Annotated[
    Path | None,
    typer.Option(metavar="FOLDER", help="By default, the one that `leveret serve` would use."),
]


def check_all(folder: StoppedFolder) -> dict[str, Findings]:
    findings = {}
    for vhost, size in folder.vhosts():
        with progress_bar(f"Checking {vhost!r}", size) as progress:
            findings[vhost] = folder.check(vhost, progress)
    return findings


def open_stopped(path: Path) -> contextlib.closing[StoppedFolder]:
    return contextlib.closing(StoppedFolder(path))


def progress_bars() -> Bars:
    console = Console(stderr=True)
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )


@contextlib.contextmanager
def progress_bar(title: str, size: int | None) -> Iterator[Progress]:
    with progress_bars() as bars:
        yield partial(bars.advance, bars.add_task(title, total=size))


@contextlib.contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except (StorageError, OSError) as error:
        typer.echo(f"leveret: {printable(str(error))}", err=True)
        raise typer.Exit(1) from None
