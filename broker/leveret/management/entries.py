"""A node's copy of the catalog."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from operator import attrgetter
from typing import Any

from leveret.groups import Groups
from leveret.management.pacing import paced_clear, paced_map
from leveret.storage.catalog import Change, Key

Entry = dict[str, Any]

_MOST_AT_ONCE = 2000


class Entries:
    """Indexing it with a kind gives the entries of that kind, by key."""

    def __init__(self) -> None:
        self._kinds: defaultdict[str, dict[Key, Entry]] = defaultdict(dict)
        self._by_part = Groups[tuple[str, int, str], Key]()

    def __getitem__(self, kind: str) -> Mapping[Key, Entry]:
        return self._kinds[kind]

    def count(self) -> int:
        return sum(map(len, self._kinds.values()))

    def all_keys(self) -> set[tuple[str, Key]]:
        return {(kind, key) for kind, entries in self._kinds.items() for key in entries}

    async def apply(self, changes: list[Change]) -> None:
        """They take effect at one moment. Call it again only once it has returned.

        The index is slower to change, and so lists keys a little before and after they exist.
        """
        await paced_map(self._index, changes)
        if len(changes) <= _MOST_AT_ONCE:
            for change in changes:
                _apply_to(self._kinds, change)
        else:
            await self._apply_to_copies(changes)
        await paced_map(self._unindex_if_gone, changes)

    async def _apply_to_copies(self, changes: list[Change]) -> None:
        kinds = set(await paced_map(attrgetter("kind"), changes))
        copies = {kind: self._kinds[kind].copy() for kind in kinds}
        replaced = await paced_map(partial(_apply_to, copies), changes)
        self._kinds.update(copies)
        await paced_clear(replaced)

    def _index(self, change: Change) -> None:
        for place, part in enumerate(change.key):
            self._by_part.add((change.kind, place, part), change.key)

    def _unindex_if_gone(self, change: Change) -> None:
        if change.key not in self._kinds[change.kind]:
            for place, part in enumerate(change.key):
                self._by_part.discard((change.kind, place, part), change.key)

    def matching(self, kind: str, *parts: str | None) -> dict[Key, Entry]:
        """Those whose keys begin with these parts, as they are now. None stands for any."""
        entries = self._kinds[kind]
        if parts.count(None) == len(parts):
            return entries.copy()
        given = [(kind, place, part) for place, part in enumerate(parts) if part is not None]
        fewest, *others = sorted(map(self._by_part.of, given), key=len)
        others.append(entries)
        return {key: entries[key] for key in fewest if all(key in group for group in others)}

    def removals(self, kinds: Iterable[str], *parts: str | None) -> Iterator[Change]:
        """Of the entries whose keys begin with these parts."""
        for kind in kinds:
            for key in self.matching(kind, *parts):
                yield Change(kind, key, None)


def _apply_to(kinds: Mapping[str, dict[Key, Entry]], change: Change) -> Entry | None:
    """Returns the entry that was there."""
    entries = kinds[change.kind]
    if change.value is None:
        return entries.pop(change.key, None)
    earlier, entries[change.key] = entries.get(change.key), change.value
    return earlier
