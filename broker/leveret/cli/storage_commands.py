"""`leveret check`, `repair`, `backup` and `restore`."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated
lazy import tempfile

import typer

from leveret.cli.folders import (
    DataDir,
    check_all,
    open_stopped,
    plain_errors,
    progress_bar,
    progress_bars,
)
from leveret.cli.target import with_api
from leveret.client.api import Api
from leveret.client.endpoints import LocalEndpoint, Unreachable, data_folder
from leveret.server.logs import printable
from leveret.storage.errors import CatalogDamage, StorageError
lazy from leveret.management.vhost_config import vhost_entry
lazy from leveret.storage.backup import restore as restore_backup
lazy from leveret.storage.backup import verify
lazy from leveret.storage.checking import Findings
lazy from leveret.storage.disk import sync_descriptor, sync_folder
lazy from leveret.storage.repair import Report
lazy from leveret.storage.stopped_folder import rebuild_catalog
lazy from leveret.vhost.stored import read_topology

app = typer.Typer()

_PANEL = "Data folder"


@app.command(rich_help_panel=_PANEL)
def check(data_dir: DataDir = None) -> None:
    """Verify a stopped broker's data folder. Exits with 1 if it is damaged."""
    with plain_errors(), open_stopped(data_folder(data_dir)) as folder:
        findings = check_all(folder)
    for vhost, found in findings.items():
        _say(f"Vhost {vhost!r}: {'DAMAGED' if found.gaps else 'intact'}")
        _list_gaps(found)
        if found.torn:
            _say("  Its last write was cut short, and had not been confirmed. That is harmless.")
    if any(found.gaps for found in findings.values()):
        _say("`leveret repair` saves what it can, and keeps the original.")
        raise typer.Exit(1)


@app.command(rich_help_panel=_PANEL)
def repair(data_dir: DataDir = None) -> None:
    """Save what can be saved of a damaged data folder. The original files are kept."""
    with plain_errors():
        path = data_folder(data_dir)
        try:
            with open_stopped(path):
                pass
        except CatalogDamage:
            _repair_catalog(path)
        with open_stopped(path) as folder:
            for vhost, found in check_all(folder).items():
                if not found.gaps:
                    _say(f"Vhost {vhost!r}: intact")
                    continue
                with progress_bar(f"Repairing {vhost!r}", sum(found.sizes.values())) as progress:
                    report, original = folder.repair(vhost, found, progress)
                _say(f"Vhost {vhost!r}: repaired")
                _list_gaps(found)
                _list_losses(report)
                _say_where(original)


@app.command(rich_help_panel=_PANEL)
@with_api
def backup(
    api: Api,
    file: Annotated[Path, typer.Argument(help="The file to write.")],
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Copy all durable data, from a running broker or a stopped one's data folder."""
    with plain_errors():
        if file.is_dir() or not file.parent.is_dir():
            raise StorageError(f"{file} must name a file in an existing folder")
        if file.exists() and not force:
            raise StorageError(f"{file} exists. Choose another name, or add --force")
        # It gets its name only once it is complete and verified.
        with tempfile.TemporaryDirectory(prefix=".leveret-", dir=file.parent) as scratch:
            draft = Path(scratch, file.name)
            draft.touch(0o600)
            with _backup_pieces(api) as pieces, draft.open("wb") as out:
                with progress_bar("Copying", None) as progress:
                    for piece in pieces:
                        progress(out.write(piece))
                out.flush()
                sync_descriptor(out.fileno())
            _verify(draft)
            draft.replace(file)
        sync_folder(file.parent)
    _say(f"Wrote {file} ({file.stat().st_size:,} bytes), and verified it")


@contextlib.contextmanager
def _backup_pieces(api: Api) -> Iterator[Iterator[bytes]]:
    with contextlib.ExitStack() as cleanup:
        try:
            pieces = cleanup.enter_context(api.stream("backup"))
        except Unreachable:
            if not isinstance(api.endpoint, LocalEndpoint):
                raise
            folder = cleanup.enter_context(open_stopped(api.endpoint.folder))
            pieces = folder.backup(check_all(folder)).pieces()
        yield pieces


@app.command(rich_help_panel=_PANEL)
def restore(
    file: Annotated[Path, typer.Argument(help="Made by `leveret backup`.")],
    data_dir: DataDir = None,
    verify_only: Annotated[
        bool, typer.Option("--verify-only", help="Check the file, and restore nothing.")
    ] = False,
) -> None:
    """Verify a backup, and fill a new data folder from it."""
    with plain_errors():
        if verify_only:
            _verify(file)
            _say(f"{file} is intact")
            return
        path = data_folder(data_dir)
        with progress_bars() as bars, bars.open(file, "rb", description="Restoring") as source:
            restore_backup(source, path)
    _say(f"Restored {file} into {path}")


def _verify(file: Path) -> None:
    with progress_bars() as bars, bars.open(file, "rb", description="Verifying") as source:
        verify(source)


def _repair_catalog(path: Path) -> None:
    saved, adopted, is_behind, original = rebuild_catalog(path, vhost_entry())
    _say(f"Catalog: rebuilt from the {len(saved)} entries that could be read")
    _say("  Look over the users, permissions and policies: any others are lost.")
    if is_behind:
        _say("  The latest changes are undone, so deleted users and old passwords may be back.")
    for vhost in adopted:
        _say(f"  A journal whose vhost's name is lost is now vhost {vhost!r}.")
    _say_where(original)


def _list_gaps(found: Findings) -> None:
    for gap in found.gaps:
        _say(f"  {gap.file}: {gap.problem}")


def _list_losses(report: Report) -> None:
    topology = read_topology(report.definitions)
    names = {backlog: f"queue {spec.name!r}" for spec, backlog in topology.queues}
    names |= {backlog: f"exchange {spec.name!r}" for spec, backlog in topology.exchanges}
    for backlog, count in report.lost.items():
        _say(f"  Lost: {count} message(s) of {names.get(backlog, 'a queue whose name is lost')}.")
    if report.unreadable_bytes:
        _say(f"  Lost: {report.unreadable_bytes:,} bytes of records.")
    if report.ends_early:
        _say("  Lost: an unknown number of the newest records.")
    if report.unreadable_bytes or report.ends_early:
        _say("  Messages and declarations in them are gone. What they acked or deleted is back.")
    elif not report.lost:
        _say("  Nothing was lost.")
    if report.homeless:
        _say(
            f"  Saved without their queue: {report.homeless} message(s), some perhaps already "
            "consumed. They will be in a queue named recovered.N."
        )


def _say_where(original: Path | None) -> None:
    if original is not None:
        _say(f"  The original is kept as {original}")


def _say(text: str) -> None:
    typer.echo(printable(text))
