"""Durable topology, as keys and values that mean nothing to storage."""

from typing import final

from mypy_extensions import mypyc_attr

from leveret.storage.journal import Journal
from leveret.storage.records import definition_size


@final
@mypyc_attr(acyclic=True)
class Definition:
    def __init__(self, value: bytes, location: int) -> None:
        self.value = value
        self.location = location


@final
class Definitions:
    def __init__(self, journal: Journal) -> None:
        self.entries: dict[bytes, Definition] = {}  # oldest first
        self.total_bytes = 0
        self._journal = journal

    def set(self, key: bytes, value: bytes) -> None:
        location = self._journal.end()
        self._journal.define(key, value)
        self.apply(key, value, location)

    def forget(self, key: bytes) -> None:
        self.set(key, b"")

    def apply(self, key: bytes, value: bytes, location: int) -> None:
        earlier = self.entries.pop(key, None)
        if earlier is not None:
            self.total_bytes -= definition_size(key, earlier.value)
        if value:
            self.entries[key] = Definition(value, location)
            self.total_bytes += definition_size(key, value)

    def keys_before(self, position: int) -> list[bytes]:
        keys = []
        for key, definition in self.entries.items():
            if definition.location >= position:
                break
            keys.append(key)
        return keys

    def sort(self) -> None:
        """Restores their order, which a checkpoint taken during changes does not keep."""
        self.entries = dict(sorted(self.entries.items(), key=lambda entry: entry[1].location))
