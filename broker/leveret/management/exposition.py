"""Prometheus's text format."""

from collections.abc import Iterable

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector


def help_for(name: str) -> str:
    return name.removesuffix("_total").partition("_")[2].replace("_", " ").capitalize()


def family(name: str, *labels: str) -> CounterMetricFamily | GaugeMetricFamily:
    """It is of counters if its name ends in `_total`, and otherwise of gauges."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    return kind(name, help_for(name), labels=labels)


def single(name: str, value: float, **labels: str) -> Metric:
    made = family(name, *labels)
    made.add_metric(list(labels.values()), value)
    return made


class _Ready(Collector):
    def __init__(self, families: Iterable[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        return self._families


def render(families: Iterable[Metric]) -> bytes:
    return generate_latest(_Ready(families))
