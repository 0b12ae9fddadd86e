"""A node's copy of the catalog."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from leveret.groups import Groups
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

    def apply(self, change: Change) -> None:
        kind, key, value = change
        entries = self._kinds[kind]
        if (key in entries) == (value is None):
            update = self._by_part.remove if value is None else self._by_part.add
            for place, part in enumerate(key):
                update((kind, place, part), key)
        if value is None:
            entries.pop(key, None)
        else:
            entries[key] = value

    def matching(self, kind: str, *parts: str | None) -> dict[Key, Entry]:
        """Those whose keys begin with these parts, as they are now. None stands for any."""
        entries = self._kinds[kind]
        given = [(kind, place, part) for place, part in enumerate(parts) if part is not None]
        if not given:
            return entries.copy()
        fewest, *others = sorted(map(self._by_part.of, given), key=len)
        return {key: entries[key] for key in fewest if all(key in group for group in others)}
