"""A request at one of the broker's doors."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from leveret.management.node import Node
from leveret.management.operator import Operator
from leveret.strangers import note_login
from leveret.web.requests import Request
from leveret.web.responses import Response

# The HTTP port, the Unix socket, the metrics port, and a link from another node.
Door = Literal["api", "owner", "metrics", "peer"]


@dataclass(slots=True)
class Arrival:
    request: Request
    node: Node
    door: Door
    path_parts: Mapping[str, str]
    operator: Operator | None = None  # once it is known
    relayed_headers: dict[str, str] = field(default_factory=dict)

    def admit(self, operator: Operator) -> Operator:
        """For one who has shown a password or a session."""
        note_login(self.request.transport)
        self.operator = operator
        return operator


Endpoint = Callable[[Arrival], Awaitable[Response]]
