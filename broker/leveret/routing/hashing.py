"""Consistent-hash exchanges, by weighted rendezvous hashing.

Each binding draws a score from the hashed value and its own destination's name, and the best one
wins. So a change of bindings moves only the share that must move, and a restart moves nothing.
"""

import math
import zlib
from typing import Final, final

from librt.vecs import append, pop, vec
from mypy_extensions import i64

from leveret.routing.bindings import NOWHERE, Binding, Destinations, Matcher
from leveret.wire import properties as property_flags
from leveret.wire.errors import PreconditionFailed
from leveret.wire.properties import Properties
from leveret.wire.tables import Table, as_text, comparable

_PROPERTIES: Final = {
    b"message_id": property_flags.MESSAGE_ID,
    b"correlation_id": property_flags.CORRELATION_ID,
    b"timestamp": property_flags.TIMESTAMP,
}
_MASK: Final = 0xFFFFFFFF


@final
class Heat:
    """The bindings of one weight. Among them, the highest draw has the best score."""

    def __init__(self, weight: float) -> None:
        self.weight = weight
        self.bindings: list[Binding] = []
        self.leader: i64 = 0  # the place of the one that won the last `run`
        self._places: dict[Binding, int] = {}
        self._seeds = vec[i64]()

    def add(self, binding: Binding) -> None:
        self._places[binding] = len(self.bindings)
        self.bindings.append(binding)
        name_hash = zlib.crc32(binding.destination_name.encode(), binding.to_exchange)
        self._seeds = append(self._seeds, _mix(name_hash))

    def remove(self, binding: Binding) -> None:
        place, last = self._places.pop(binding), self.bindings.pop()
        self._seeds, last_seed = pop(self._seeds)
        if last is not binding:
            self._places[last], self.bindings[place], self._seeds[place] = place, last, last_seed

    def run(self, hashed: i64) -> float:
        """Returns the winner's score."""
        seeds = self._seeds
        highest: i64 = -1
        for place in range(len(seeds)):
            draw = _mix(hashed ^ seeds[place])
            if draw > highest:
                highest, self.leader = draw, place
        return math.log((float(highest) + 0.5) / (_MASK + 1)) / self.weight


def _mix(number: i64) -> i64:
    """Scrambles 32 bits. No product overflows, so compiled and interpreted code agree."""
    for _round in range(3):  # compiled, a plain `_` would be boxed
        number = ((number ^ (number >> 16)) * 0x2C1B3C6D) & _MASK
    return number


@final
class HashMatcher(Matcher):
    def __init__(self, arguments: Table) -> None:
        self._heats: dict[float, Heat] = {}
        self._count: i64 = 0
        self._header: bytes | None = None
        self._property = 0
        if "hash-header" in arguments and "hash-property" in arguments:
            raise PreconditionFailed("hash-header and hash-property are mutually exclusive")
        if "hash-header" in arguments:
            self._header = as_text(arguments["hash-header"])
            if self._header is None:
                raise PreconditionFailed("hash-header must be a string")
        if "hash-property" in arguments:
            name = as_text(arguments["hash-property"]) or b""
            if name not in _PROPERTIES:
                raise PreconditionFailed(
                    f"Unsupported property: {name.decode(errors='replace')}; "
                    "expected message_id, correlation_id or timestamp"
                )
            self._property = _PROPERTIES[name]

    def reads_properties(self) -> bool:
        return self._header is not None or self._property != 0

    def check(self, binding: Binding) -> None:
        if not binding.key.encode().removeprefix(b"-").isdigit():
            raise PreconditionFailed(f"The binding key must be an integer: '{binding.key}'")
        if int(binding.key) <= 0:
            raise PreconditionFailed("The binding key must be greater than 0")

    def add(self, binding: Binding) -> None:
        weight = float(binding.key)
        if weight not in self._heats:
            self._heats[weight] = Heat(weight)
        self._heats[weight].add(binding)
        self._count += 1

    def remove(self, binding: Binding) -> None:
        heat = self._heats[float(binding.key)]
        heat.remove(binding)
        self._count -= 1
        if not heat.bindings:
            del self._heats[heat.weight]

    def match(self, key: bytes, properties: Properties) -> Destinations:
        if self._header is not None:
            field = properties.header(self._header)
            key = b"" if field is None else comparable(field)
        elif self._property:
            key = properties.encoded(self._property)
        hashed = _mix(zlib.crc32(key))
        winner: Heat | None = None
        best = -math.inf
        for heat in self._heats.values():
            score = heat.run(hashed)
            if score > best:
                winner, best = heat, score
        self.effort = (len(self._heats) >> 3) + (self._count >> 7)
        return NOWHERE if winner is None else [winner.bindings[winner.leader].destination]
