"""A node's copy of the catalog."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from leveret.groups import Groups
from leveret.management.pacing import paced_clear, paced_map
from leveret.storage.catalog import Change, Key

Entry = dict[str, Any]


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
        removed = []
        for kind, key, value in changes:
            if value is None:
                removed.append(self._kinds[kind].pop(key, None))
            else:
                self._kinds[kind][key] = value
        await paced_map(self._unindex_if_gone, changes)
        await paced_clear(removed)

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
