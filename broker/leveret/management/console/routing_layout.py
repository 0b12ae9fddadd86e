"""Arranges a routing graph from left to right: exchanges in columns, then queues, then consumers.

Each arrow has a port of its own on the left of the box that it serves, where its label goes.
"""

import unicodedata
from dataclasses import dataclass, field
from statistics import mean
from typing import NamedTuple

from leveret.management.console.routing_graph import Arrow, Graph, Place
from leveret.queues.queue import Queue
from leveret.routing.exchange import Exchange

BOX_WIDTH = 168
_BOX_HEIGHT = 48
_PORT_HEIGHT = 20
_ROW_GAP = 16
_CURVE = 56  # the part of a gap between columns in which lines bend
_LABEL = 124  # and the part in which they run straight
_COLUMN = BOX_WIDTH + _CURVE + _LABEL
CONSUMER_GAP = 36
_MARGIN = 4
_MOST_EXCHANGE_COLUMNS = 4
_MOST_PORTS_PER_PAIR = 3


class Port(NamedTuple):
    """Of one arrow, or of those that are too many to draw."""

    arrow: Arrow
    is_lit: bool


@dataclass
class Box:
    place: Place
    column: int
    is_lit: bool = False
    ports: list[Port] = field(default_factory=list)
    y: float = 0

    @property
    def kind(self) -> str:
        return "queue" if isinstance(self.place, Queue) else "exchange"

    @property
    def x(self) -> int:
        return _MARGIN + self.column * _COLUMN

    @property
    def height(self) -> int:
        return max(_BOX_HEIGHT, len(self.ports) * _PORT_HEIGHT + 8)

    @property
    def middle(self) -> float:
        return self.y + self.height / 2


class Wire(NamedTuple):
    kind: str
    label: str
    is_lit: bool
    path: str
    head: str
    x: float  # of the label's end
    y: float


class Drawing(NamedTuple):
    boxes: list[Box]
    wires: list[Wire]
    width: int
    height: int


def draw(graph: Graph) -> Drawing:
    columns = _columns(graph)
    boxes = {place: Box(place, columns[place]) for place in graph.places}
    for arrow in graph.lit:
        for end in arrow[:2]:
            if end in boxes:
                boxes[end].is_lit = True
    _add_ports(graph, boxes)
    _stack(graph, boxes)
    wires = [wire for box in boxes.values() for wire in _wires(box, boxes)]
    width = max((box.x for box in boxes.values()), default=0) + BOX_WIDTH + _MARGIN
    if any(isinstance(place, Queue) and place.consumers for place in boxes):
        width += CONSUMER_GAP + BOX_WIDTH
    height = max((box.y + box.height for box in boxes.values()), default=0) + _MARGIN
    wires.sort(key=lambda wire: wire.is_lit)
    return Drawing(list(boxes.values()), wires, width, round(height))


def _columns(graph: Graph) -> dict[Place, int]:
    """An exchange stands to the right of those that feed it, as far as cycles allow."""
    columns = dict.fromkeys(graph.places, 0)
    feeds = [a for a in graph.arrows if isinstance(a.target, Exchange) and a.kind != "dead"]
    pairs = list(dict.fromkeys(arrow[:2] for arrow in feeds))
    forward = [(a, b) for i, (a, b) in enumerate(pairs) if a is not b and (b, a) not in pairs[:i]]
    for _ in range(_MOST_EXCHANGE_COLUMNS):
        for source, target in forward:
            further = min(columns[source] + 1, _MOST_EXCHANGE_COLUMNS - 1)
            columns[target] = max(columns[target], further)
    ranks = sorted({column for place, column in columns.items() if isinstance(place, Exchange)})
    return {
        place: len(ranks) if isinstance(place, Queue) else ranks.index(column)
        for place, column in columns.items()
    }


def _ends(arrow: Arrow) -> tuple[Place, Place]:
    """The left one first. Dead letters go against the flow."""
    return (arrow.target, arrow.source) if arrow.kind == "dead" else (arrow.source, arrow.target)


def _add_ports(graph: Graph, boxes: dict[Place, Box]) -> None:
    parallel: dict[tuple[Place, Place], list[Arrow]] = {}
    for arrow in graph.arrows:  # those that are lit come first
        parallel.setdefault(_ends(arrow), []).append(arrow)
    for (_, right), arrows in parallel.items():
        ports = [Port(arrow, arrow in graph.lit) for arrow in arrows]
        if len(ports) > _MOST_PORTS_PER_PAIR:
            ports, rest = ports[: _MOST_PORTS_PER_PAIR - 1], ports[_MOST_PORTS_PER_PAIR - 1 :]
            ports.append(Port(rest[0].arrow._replace(label="and more"), rest[0].is_lit))
        boxes[right].ports += ports


def _stack(graph: Graph, boxes: dict[Place, Box]) -> None:
    """Gives each box that leads nowhere a row, in the order of a walk, and centres the others."""
    onward: dict[Place, dict[Place, None]] = {place: {} for place in boxes}
    for arrow in sorted(graph.arrows, key=lambda arrow: arrow.target.name):
        if boxes[arrow.source].column < boxes[arrow.target].column:
            onward[arrow.source][arrow.target] = None
    pending = sorted(boxes, key=lambda p: (boxes[p].column, not p.name, p.name), reverse=True)
    owned: dict[Place, list[Box]] = {}
    bottom: float = _MARGIN + _PORT_HEIGHT / 2
    while pending:
        if (place := pending.pop()) not in owned:
            fresh = [other for other in onward[place] if other not in owned]
            owned[place] = [boxes[other] for other in fresh]
            pending += reversed(fresh)
            if not fresh:
                boxes[place].y = bottom
                bottom += boxes[place].height + _ROW_GAP
    for column in sorted({box.column for box in boxes.values()}, reverse=True):
        stack = [box for box in boxes.values() if box.column == column]
        for box in stack:
            if owned[box.place]:
                box.y = round(mean(each.middle for each in owned[box.place]) - box.height / 2)
        floor: float = _MARGIN
        for box in sorted(stack, key=lambda box: box.y):
            box.y = max(box.y, floor)
            floor = box.y + box.height + _ROW_GAP


def _wires(box: Box, boxes: dict[Place, Box]) -> list[Wire]:
    ports = sorted(box.ports, key=lambda p: (boxes[_ends(p.arrow)[0]].y, p.arrow.label))
    wires = []
    for index, (arrow, is_lit) in enumerate(ports):
        left = boxes[_ends(arrow)[0]]
        y = box.middle + (index - (len(ports) - 1) / 2) * _PORT_HEIGHT
        x, start = left.x + BOX_WIDTH, left.middle + (12 if arrow.kind == "dead" else 0)
        if left.column < box.column:
            bend = x + _CURVE / 2
            path = f"M{x} {start}h6C{bend} {start} {bend} {y} {x + _CURVE} {y}H{box.x}"
        else:  # part of a cycle: it goes round below its source
            below, back = left.y + left.height + _ROW_GAP / 2, max(box.x - _LABEL, 1)
            path = f"M{x} {start}h12V{below}H{back}V{y}H{box.x}"
        head = f"M{x + 1} {start}l7-4v8z" if arrow.kind == "dead" else f"M{box.x - 1} {y}l-7-4v8z"
        wires.append(Wire(arrow.kind, arrow.label, is_lit, path, head, box.x - 12, y - 5))
    return wires


def fit(text: str, width: int) -> str:
    """SVG cannot cut text short itself. `width` counts narrow letters."""
    used = 0
    for index, letter in enumerate(text):
        used += 2 if unicodedata.east_asian_width(letter) in "WF" else 1
        if used > width:
            return text[: index - 1] + "…"
    return text
