"""Headers exchanges. Bindings are indexed by their criteria, so a message meets few of them."""

from typing import Final, final

from mypy_extensions import i64

from leveret.routing.bindings import Binding, Destinations, Matcher
from leveret.wire.errors import PreconditionFailed
from leveret.wire.properties import Properties
from leveret.wire.tables import VOID, Table, as_text, comparable, type_name

_MODES: Final = (b"all", b"any", b"all-with-x", b"any-with-x")


@final
class Rule:
    def __init__(self, binding: Binding) -> None:
        mode = _mode(binding)
        self.destination = binding.destination
        self.needs_all = mode.startswith(b"all")
        # A void value asks only that the header be present.
        self.criteria = [
            (name, comparable(field))
            for name, field in binding.arguments.items()
            if name != "x-match" and (mode.endswith(b"-with-x") or not name.startswith("x-"))
        ]
        self.listed_under = self.criteria

    def all_met(self, headers: Table) -> bool:
        for name, wanted in self.criteria:
            field = headers.get(name)
            if field is None or (wanted != VOID and comparable(field) != wanted):
                return False
        return True


def _mode(binding: Binding) -> bytes:
    field = binding.arguments.get("x-match")
    if field is None:
        return b"all"
    mode = as_text(field)
    if mode is None:
        raise PreconditionFailed(f"Invalid x-match field type {type_name(field)}; expected longstr")
    if mode not in _MODES:
        raise PreconditionFailed(
            f"Invalid x-match field value '{mode.decode(errors='replace')}'; "
            "expected all, any, all-with-x, or any-with-x"
        )
    return mode


@final
class HeadersMatcher(Matcher):
    def __init__(self) -> None:
        self._rules: dict[Binding, Rule] = {}
        self._unconditional: dict[Rule, None] = {}
        self._index: dict[str, dict[bytes, dict[Rule, None]]] = {}

    def reads_key(self) -> bool:
        return False

    def reads_properties(self) -> bool:
        return True

    def check(self, binding: Binding) -> None:
        _mode(binding)

    def add(self, binding: Binding) -> None:
        rule = self._rules[binding] = Rule(binding)
        if rule.needs_all and rule.criteria:
            # Any one of its criteria will find it, and the rarest does so least often in vain.
            rule.listed_under = [min(rule.criteria, key=self._popularity)]
        elif rule.needs_all:
            self._unconditional[rule] = None
        for name, value in rule.listed_under:
            self._index.setdefault(name, {}).setdefault(value, {})[rule] = None

    def _popularity(self, criterion: tuple[str, bytes]) -> int:
        return len(self._index.get(criterion[0], {}).get(criterion[1], {}))

    def remove(self, binding: Binding) -> None:
        rule = self._rules.pop(binding)
        self._unconditional.pop(rule, None)
        for name, value in rule.listed_under:
            by_value = self._index[name]
            del by_value[value][rule]
            if not by_value[value]:
                del by_value[value]
            if not by_value:
                del self._index[name]

    def match(self, key: bytes, properties: Properties) -> Destinations:
        headers = properties.headers()
        found: dict[object, None] = {}
        tried = _collect(self._unconditional, headers, found)
        for name, field in headers.items():
            by_value = self._index.get(name)
            if by_value is not None:
                tried += _collect(by_value.get(comparable(field)), headers, found)
                tried += _collect(by_value.get(VOID), headers, found)
        self.effort = len(headers) + tried
        return list(found)


def _collect(rules: dict[Rule, None] | None, headers: Table, found: dict[object, None]) -> i64:
    """Returns how many rules it tried."""
    if not rules:
        return 0
    for rule in rules:
        if not rule.needs_all or rule.all_met(headers):
            found[rule.destination] = None
    return len(rules)
