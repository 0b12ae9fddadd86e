"""Bindings, and the sets of destinations that matchers keep them in."""

from typing import Final, final

from mypy_extensions import i64

from leveret.wire.properties import Properties
from leveret.wire.tables import Table, comparable, join_table

# A destination is an Exchange, or else a queue, of which routing knows nothing. Lists of them are
# shared, so they are replaced rather than changed.
Destinations = list[object]
NOWHERE: Final[Destinations] = []

# Whether the destination is an exchange, its name, the key, and the arguments in a normal form.
BindingId = tuple[bool, str, str, bytes]


def binding_id(to_exchange: bool, destination: str, key: str, arguments: Table) -> BindingId:
    normal = {name: comparable(arguments[name]) for name in sorted(arguments)}
    return to_exchange, destination, key, join_table(normal)


@final
class Binding:
    def __init__(self, source: str, destination: object, identity: BindingId, arguments: Table):
        self.source = source
        self.destination = destination
        self.to_exchange, self.destination_name, self.key, self._normal_arguments = identity
        self.arguments = arguments

    def identity(self) -> BindingId:
        return self.to_exchange, self.destination_name, self.key, self._normal_arguments


@final
class Bucket:
    """Destinations, each listed once however many bindings lead to it."""

    def __init__(self) -> None:
        self._counts: dict[object, int] = {}
        self._listed: Destinations | None = None

    def add(self, destination: object) -> None:
        self._counts[destination] = self._counts.get(destination, 0) + 1
        self._listed = None

    def remove(self, destination: object) -> None:
        self._counts[destination] -= 1
        if not self._counts[destination]:
            del self._counts[destination]
        self._listed = None

    def is_empty(self) -> bool:
        return not self._counts

    def destinations(self) -> Destinations:
        if self._listed is None:
            self._listed = list(self._counts)
        return self._listed


class Matcher:
    """What makes one type of exchange differ from another."""

    effort: i64 = 0  # the turn's budget that the last match took, where that can be much

    def reads_key(self) -> bool:
        return True

    def reads_properties(self) -> bool:
        return False

    def check(self, binding: Binding) -> None:
        """Raises if this type of exchange cannot have the binding."""

    def add(self, binding: Binding) -> None:
        raise NotImplementedError

    def remove(self, binding: Binding) -> None:
        raise NotImplementedError

    def match(self, key: bytes, properties: Properties) -> Destinations:
        """Each destination once."""
        raise NotImplementedError

    def match_quickly(self, key: bytes, properties: Properties) -> Destinations | None:
        """None if it would take more than a turn."""
        return self.match(key, properties)
