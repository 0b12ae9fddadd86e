"""Checks, repairs and copies a data folder that no broker is using."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from leveret.storage.backup import Backup, JournalCopy
from leveret.storage.catalog import LOG_ENDING, SIDE_FILES, VHOST, Change, SqliteCatalog, remains_of
from leveret.storage.checking import Findings, Progress, check_journal
from leveret.storage.data_folder import CATALOG_FILE, DataFolder
from leveret.storage.disk import make_folder, sync_folder
from leveret.storage.errors import Damage, StorageError
from leveret.storage.repair import Report, repair_journal
from leveret.storage.witness import Witness


class StoppedFolder:
    """Holds the folder's lock until it is closed."""

    def __init__(self, path: Path) -> None:
        if not (path / CATALOG_FILE).exists() and not any(path.glob("journals/*")):
            raise StorageError(f"{path} is not a Leveret data folder. Name one with --data-dir")
        self._folder = DataFolder(path)
        self._vhosts = {key[0]: entry for key, entry in self._folder.catalog.entries(VHOST).items()}

    def vhosts(self) -> Iterator[tuple[str, int]]:
        """The name of each, and the size of its journal."""
        for name, entry in self._vhosts.items():
            yield name, sum(self._folder.layout(entry["journal"]).journal.sizes().values())

    def check(self, vhost: str, progress: Progress) -> Findings:
        return check_journal(self._folder.layout(self._vhosts[vhost]["journal"]), progress)

    def repair(
        self, vhost: str, findings: Findings, progress: Progress
    ) -> tuple[Report, Path | None]:
        """Also returns where the original now is. One change to the catalog makes the switch."""
        folder, entry = self._folder, self._vhosts[vhost]
        old_id, new_id = entry["journal"], folder.make_journal_folder()
        try:
            report = repair_journal(
                folder.layout(old_id), findings, folder.layout(new_id), progress
            )
        except BaseException:
            folder.remove_journal(new_id)
            raise
        self._vhosts[vhost] = {**entry, "journal": new_id}
        folder.catalog.apply([Change(VHOST, (vhost,), self._vhosts[vhost])])
        return report, _set_aside(folder.path, folder.journal_path(old_id))

    def backup(self, findings: dict[str, Findings]) -> Backup:
        journals = []
        for vhost, (sizes, end, gaps, _) in findings.items():
            if gaps:
                raise Damage(gaps[0].file, gaps[0].problem)
            journal_id = self._vhosts[vhost]["journal"]
            segments = self._folder.layout(journal_id).journal
            journals.append(JournalCopy(journal_id, segments, list(sizes), end))
        return Backup(self._folder.catalog.everything(), journals)

    def close(self) -> None:
        self._folder.close()


class Rebuilt(NamedTuple):
    saved: list[Change]
    adopted: list[str]  # the vhosts made for journals that had none
    is_behind: bool  # its latest changes are undone
    original: Path | None


def rebuild_catalog(path: Path, new_vhost: dict[str, Any]) -> Rebuilt:
    changes, _, saved = remains_of(path / CATALOG_FILE)
    is_behind = max(changes, 0) < Witness(path / CATALOG_FILE).count()
    known = {(value or {}).get("journal") for kind, _, value in saved if kind == VHOST}
    unclaimed = sorted({entry.name for entry in path.glob("journals/*")} - known)
    adopted = [
        Change(VHOST, (f"recovered-{name}",), {**new_vhost, "journal": name}) for name in unclaimed
    ]
    draft = path / f"{CATALOG_FILE}.new"
    draft.unlink(missing_ok=True)
    draft.touch(0o600)
    catalog = SqliteCatalog(draft)
    catalog.apply(saved + adopted)
    catalog.close()
    if Path(f"{draft}{LOG_ENDING}").exists():
        raise StorageError(f"cannot finish writing {draft}. Is the disk full?")
    original = _set_aside(path, path / CATALOG_FILE, SIDE_FILES)
    draft.rename(path / CATALOG_FILE)
    sync_folder(path)
    return Rebuilt(saved, [change.key[0] for change in adopted], is_behind, original)


def _set_aside(data_dir: Path, original: Path, endings: Iterable[str] = ()) -> Path | None:
    """Files that add one of `endings` to its name go with it, even if it is missing itself."""
    kept = data_dir / "damaged" / f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}-{original.name}"
    for ending in ("", *endings):
        if (file := Path(f"{original}{ending}")).exists():
            make_folder(kept.parent)
            file.rename(f"{kept}{ending}")
            sync_folder(kept.parent)
            sync_folder(original.parent)
    return kept if kept.exists() else None
