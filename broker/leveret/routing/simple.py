"""Direct and fanout exchanges."""

from typing import Any, final

from leveret.routing.bindings import NOWHERE, Binding, Bucket, Destinations, Matcher
from leveret.wire.properties import Properties


@final
class DirectMatcher(Matcher):
    def __init__(self) -> None:
        self._by_key: dict[bytes, Bucket] = {}

    def add(self, binding: Binding) -> None:
        self._by_key.setdefault(binding.key.encode(), Bucket()).add(binding.destination)

    def remove(self, binding: Binding) -> None:
        key = binding.key.encode()
        self._by_key[key].remove(binding.destination)
        if self._by_key[key].is_empty():
            del self._by_key[key]

    def match(self, key: bytes, properties: Properties) -> Destinations:
        bucket = self._by_key.get(key)
        return NOWHERE if bucket is None else bucket.destinations()


@final
class NameMatcher(Matcher):
    """The default exchange, to which every queue is bound by its name."""

    def __init__(self, listed: dict[str, Any], unlisted: dict[str, Any]) -> None:
        self._listed = listed
        self._unlisted = unlisted

    def match(self, key: bytes, properties: Properties) -> Destinations:
        name = key.decode("utf-8", "surrogateescape")
        queue: object = self._listed.get(name)
        if queue is None:
            queue = self._unlisted.get(name)
        return NOWHERE if queue is None else [queue]


@final
class FanoutMatcher(Matcher):
    def __init__(self) -> None:
        self._all = Bucket()

    def add(self, binding: Binding) -> None:
        self._all.add(binding.destination)

    def remove(self, binding: Binding) -> None:
        self._all.remove(binding.destination)

    def match(self, key: bytes, properties: Properties) -> Destinations:
        return self._all.destinations()
