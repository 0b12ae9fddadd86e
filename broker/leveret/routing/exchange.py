from collections.abc import Callable
from typing import Final, NamedTuple, final

from mypy_extensions import i64

from leveret.routing.bindings import Binding, BindingId, Matcher
from leveret.routing.hashing import HashMatcher
from leveret.routing.headers import HeadersMatcher
from leveret.routing.simple import DirectMatcher, FanoutMatcher
from leveret.routing.topic import TopicMatcher
from leveret.wire.errors import PreconditionFailed
from leveret.wire.tables import Table, as_text

DELAYED: Final = "x-delayed-message"
EXCHANGE_TYPES: Final = ("direct", "fanout", "topic", "headers", "x-consistent-hash", DELAYED)


class ExchangeSpec(NamedTuple):
    """An exchange as it is declared."""

    name: str
    type: str
    durable: bool
    auto_delete: bool
    internal: bool
    arguments: Table


def make_matcher(exchange_type: str, arguments: Table) -> Matcher:
    if exchange_type == DELAYED:
        field = arguments.get("x-delayed-type")
        exchange_type = ((field and as_text(field)) or b"").decode(errors="replace")
        if exchange_type == DELAYED or exchange_type not in EXCHANGE_TYPES:
            raise PreconditionFailed(
                "Invalid argument, 'x-delayed-type' must be an existing exchange type"
            )
    match exchange_type:
        case "direct":
            return DirectMatcher()
        case "fanout":
            return FanoutMatcher()
        case "topic":
            return TopicMatcher()
        case "headers":
            return HeadersMatcher()
        case "x-consistent-hash":
            return HashMatcher(arguments)
    problem = "unknown" if exchange_type.startswith("x-") else "invalid"
    raise PreconditionFailed(f"{problem} exchange type '{exchange_type}'")


@final
class Exchange:
    def __init__(self, spec: ExchangeSpec, matcher: Matcher) -> None:
        self.spec = spec
        self.name = spec.name
        self.internal = spec.internal
        self.matcher = matcher
        self.bindings: dict[BindingId, Binding] = {}
        self.inbound: dict[Binding, None] = {}  # the bindings that lead to it
        self.exchange_bindings: i64 = 0
        self.alternate: str | None = None
        self.delay_line: object = None  # where its delayed messages wait
        self.taps: list[Callable[[object], None]] = []  # each is shown every message routed here
        self.published_in: i64 = 0
        self.published_out: i64 = 0

    def routes_by_topic(self) -> bool:
        return isinstance(self.matcher, TopicMatcher)

    def add(self, binding: Binding) -> None:
        self.matcher.add(binding)
        self.bindings[binding.identity()] = binding
        self.exchange_bindings += binding.to_exchange

    def remove(self, binding: Binding) -> None:
        self.matcher.remove(binding)
        del self.bindings[binding.identity()]
        self.exchange_bindings -= binding.to_exchange
