"""What one user may do in one vhost."""

from collections.abc import Callable, Mapping

lazy import regex

from leveret.access.patterns import Pattern
from leveret.names import DEFAULT_EXCHANGE

CONFIGURE = "configure"
WRITE = "write"
READ = "read"


class Grants:
    """Open connections keep it, so it is changed in place."""

    def __init__(self, user: str, vhost: str, charge: Callable[[int], object]) -> None:
        self.admitted = False
        self._variables = {"{username}": user, "{vhost}": vhost}
        self._charge = charge
        self._resources: dict[str, Pattern] = {}
        self._topics: dict[str, dict[str, Pattern]] = {}

    def allows(self, action: str, name: str) -> bool:
        pattern = self._resources.get(action)
        return pattern is not None and pattern.matches(name or DEFAULT_EXCHANGE)

    def restricts_topics(self, exchange: str) -> bool:
        return exchange in self._topics

    def allows_topic(self, action: str, exchange: str, key: str) -> bool:
        if exchange not in self._topics:
            return True
        pattern = self._topics[exchange].get(action)
        return pattern is not None and pattern.matches(key)

    def set_resources(self, patterns: Mapping[str, str] | None) -> None:
        self.admitted = patterns is not None
        self._resources = self._compiled(patterns or {})

    def set_topics(self, exchange: str, patterns: Mapping[str, str] | None) -> None:
        if patterns is None:
            self._topics.pop(exchange, None)
        else:
            expanded = {action: self._expand(text) for action, text in patterns.items()}
            self._topics[exchange] = self._compiled(expanded)

    def _expand(self, text: str) -> str:
        for variable, value in self._variables.items():
            text = text.replace(variable, regex.escape(value))
        return text

    def _compiled(self, patterns: Mapping[str, str]) -> dict[str, Pattern]:
        """An empty pattern grants nothing, and neither does one that expanding has spoilt."""
        compiled = {}
        for action, text in patterns.items():
            try:
                if text:
                    compiled[action] = Pattern(text, self._charge)
            except ValueError:
                continue
        return compiled
