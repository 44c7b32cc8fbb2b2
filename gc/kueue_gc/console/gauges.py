"""This has the names of the metrics, and a gauge for figures that are computed together."""

from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

PREFIX = "kueue_gc"


class ReplaceableGauge(Collector):
    """This gauge's series are replaced all at once, so none outlives its subject and no scrape sees half."""

    def __init__(self, registry: CollectorRegistry, name: str, documentation: str, labels: list[str]) -> None:
        self._name, self._documentation, self._labels = f"{PREFIX}_{name}", documentation, labels
        self._series: Mapping[tuple[str, ...], float] = {}
        registry.register(self)

    def replace(self, series: Mapping[tuple[str, ...], float]) -> None:
        self._series = series

    def collect(self) -> Iterator[GaugeMetricFamily]:
        family = GaugeMetricFamily(self._name, self._documentation, labels=self._labels)
        for labels, value in self._series.items():
            family.add_metric(labels, value)
        yield family
