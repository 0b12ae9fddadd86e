"""Line charts of the sampler's history, in a box of 100 by 100 that the page stretches."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from leveret.management.sampling import READY, SECONDS_BETWEEN_ROUNDS, UNACKED, Sample, Usage
from leveret.management.views.stats import ACKED, DELIVERED, PUBLISHED
from leveret.quantities import unit_of_size

_SPANS = (60, 120, 240, 600)  # in seconds; a young broker gets a shorter one
_ROUND_TOPS = (1, 2, 4, 6, 8, 10)


class Line(NamedTuple):
    label: str
    points: list[tuple[float, float]]  # x and y
    values: list[float]


class Chart(NamedTuple):
    lines: list[Line]
    top: float
    seconds: int
    unit: str


def depth_chart(history: list[Sample]) -> Chart:
    series = {
        "Ready": [sample.reading[READY] for sample in history],
        "Unacked": [sample.reading[UNACKED] for sample in history],
    }
    return _chart([sample.time for sample in history], series)


def rate_chart(history: list[Sample]) -> Chart:
    if len(history) > 2 and history[-1].time - history[-2].time < SECONDS_BETWEEN_ROUNDS / 2:
        history = [*history[:-2], history[-1]]  # so short a step would make a spike
    series: dict[str, list[float]] = {"Published": [], "Delivered": [], "Acked": []}
    for before, after in pairwise(history):
        seconds = max(after.time - before.time, 1)
        rates = [
            max(b - a, 0) / seconds for a, b in zip(before.reading, after.reading, strict=True)
        ]
        series["Published"].append(rates[PUBLISHED])
        series["Delivered"].append(sum(rates[DELIVERED]))
        series["Acked"].append(rates[ACKED])
    padded = {label: (values[:1] or [0]) + values for label, values in series.items()}
    return _chart([sample.time for sample in history], padded, "/s")


def memory_chart(history: list[tuple[float, Usage]]) -> Chart:
    return _size_chart("Used", {time: usage.memory_used for time, usage in history})


def disk_chart(history: list[tuple[float, Usage]]) -> Chart:
    return _size_chart("Free", {time: usage.disk_free for time, usage in history})


def _size_chart(label: str, sizes: dict[float, int]) -> Chart:
    scale, unit = unit_of_size(max(sizes.values()))
    return _chart(list(sizes), {label: [size / scale for size in sizes.values()]}, f" {unit}")


def _chart(times: list[float], series: Mapping[str, Sequence[float]], unit: str = "") -> Chart:
    span = next((each for each in _SPANS if each >= times[-1] - times[0]), _SPANS[-1])
    top = _round_up(max(max(values) for values in series.values()))
    xs = [round(max(100 - 100 * (times[-1] - time) / span, 0), 2) for time in times]
    lines = []
    for label, values in series.items():
        ys = [round(100 - 100 * value / top, 2) for value in values]
        points = list(zip(xs, ys, strict=True))
        lines.append(Line(label, points, [round(value, 1) for value in values]))
    return Chart(lines, top, span, unit)


def _round_up(value: float) -> float:
    """To a number whose half is round too, with some room above the line."""
    wanted = max(value * 1.05, 2)
    unit = 10.0 ** math.floor(math.log10(wanted))
    return next(step * unit for step in _ROUND_TOPS if step * unit >= wanted)
