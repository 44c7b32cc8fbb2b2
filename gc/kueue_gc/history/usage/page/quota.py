"""Works out the charts of what each queue held against its quota.

Kueue lends quota within a cohort and one flavor at a time, so the charts are grouped by those two. Their amounts are
averages, such as GPUs, and not hours, because an admin sets quota in those units.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from kueue_gc.history.usage.calendar import Calendar, Window
from kueue_gc.history.usage.page.figures import has_tick, period_label
from kueue_gc.history.usage.result import QueueSeries, QuotaStep, Usage

POOL_KEYS = ("cluster", "clusterQueue", "flavor")  # The rows by these keys have the waits of each chart's queue.
MOST_CHARTS = 60
_LEAST_MARK_DISTANCE = 0.22  # Two numbers on a chart's axis are at least this part of its height apart.


class Amounts(NamedTuple):
    quota: float
    held: float
    borrowed: float
    unused: float


@dataclass(frozen=True)
class QuotaColumn:
    place: int  # This is its place on the time axis, which all the charts share.
    label: str
    amounts: Amounts
    is_mostly_unrecorded: bool


@dataclass(frozen=True)
class QueueChart:
    name: str
    average: Amounts
    columns: list[QuotaColumn]
    long_wait: int | None

    @property
    def top(self) -> float:
        """Borrowed amounts are drawn above the quota, even in a column in which some quota was also unused."""
        return max(each.amounts.quota + each.amounts.borrowed for each in self.columns)

    @property
    def marks(self) -> list[float]:
        """Gives the amounts that are written on the axis, of which the quota matters most."""
        marks: list[float] = []
        for amount in (self.columns[0].amounts.quota, self.top, 0):
            if all(abs(amount - each) >= _LEAST_MARK_DISTANCE * self.top for each in marks):
                marks.append(amount)
        return marks

    @property
    def has_gaps(self) -> bool:
        return any(each.is_mostly_unrecorded for each in self.columns)

    @property
    def times_borrowed(self) -> int:
        return sum(each.amounts.borrowed > 0 for each in self.columns)

    @property
    def fullest(self) -> QuotaColumn:
        return min(self.columns, key=lambda each: each.amounts.unused)


@dataclass(frozen=True)
class CohortCharts:
    cluster: str | None
    cohort: str | None
    flavor: str
    queues: list[QueueChart]  # Those that borrowed come first, and those that left the most unused come last.

    @property
    def borrower(self) -> QueueChart | None:
        """Picks the queue that borrowed the most, among those that borrowed more than they left unused."""
        short = (each for each in self.queues if each.average.borrowed > each.average.unused)
        return max(short, key=lambda each: each.average.borrowed, default=None)

    @property
    def idlest(self) -> QueueChart | None:
        """Picks the queue with the most to spare even when it was fullest. An average alone would hide its bursts."""
        spare = (each for each in self.queues if each.average.unused > each.average.borrowed)
        return max(spare, key=lambda each: (each.fullest.amounts.unused, each.average.unused), default=None)


@dataclass(frozen=True)
class QuotaCharts:
    cohorts: list[CohortCharts]
    places: int
    ticks: list[tuple[int, str]]  # Each has a place on the time axis, and its name.
    left_out: int


def quota_charts(usage: Usage) -> QuotaCharts | None:
    """Of very many queues, those that were furthest from their quota are kept.

    It returns None if no queue has figures, or if nothing was recorded, since every queue would then seem idle.
    """
    every = [each for each in usage.series if any(step.quota or step.held for step in each.steps)]
    if not any(step.recorded_seconds or step.held for each in every for step in each.steps):
        return None
    every.sort(key=lambda each: -sum(step.borrowed + step.unused for step in each.steps))
    shown, calendar = every[:MOST_CHARTS], Calendar(usage.zone, usage.series_unit)
    since, until = min(each.steps[0].since for each in shown), max(each.steps[-1].until for each in shown)
    windows = [calendar.window_of(part.start) for part in calendar.split(since, until)]
    axis = {window.start: (place, _label(window, usage)) for place, window in enumerate(windows)}
    waits = {row.key: row.figures["wait_p95_seconds"] for row in usage.grouped(*POOL_KEYS)}

    def column(step: QuotaStep) -> QuotaColumn:
        place, label = axis[calendar.window_of(step.since).start]
        return QuotaColumn(place, label, _average([step]), step.recorded_seconds < (step.until - step.since) / 2)

    def chart(series: QueueSeries) -> QueueChart:
        wait = waits.get((series.cluster, series.cluster_queue, series.flavor))
        return QueueChart(series.cluster_queue, _average(series.steps), list(map(column, series.steps)), wait)

    groups: dict[tuple[str | None, str | None, str], list[QueueChart]] = defaultdict(list)
    for each in shown:
        groups[each.cluster, each.cohort, each.flavor].append(chart(each))
    cohorts = [
        CohortCharts(*key, sorted(charts, key=lambda each: (each.average.unused - each.average.borrowed, each.name)))
        for key, charts in groups.items()
    ]
    ticks = [(place, label) for place, label in axis.values() if has_tick(place, len(axis))]
    return QuotaCharts(cohorts, len(axis), ticks, len(every) - len(shown))


def amount_text(amount: float) -> str:
    if 0 < amount < 0.05:
        return "<0.1"
    return f"{amount:,.0f}" if amount >= 100 else f"{round(amount, 1):g}"


def _average(steps: Sequence[QuotaStep]) -> Amounts:
    hours = sum(step.until - step.since for step in steps) / 3600
    return Amounts(*(sum(getattr(step, name) for step in steps) / hours for name in Amounts._fields))


def _label(window: Window, usage: Usage) -> str:
    if usage.series_unit == "hour":
        return f"{period_label(window.date)} {datetime.fromtimestamp(window.start, usage.zone):%H:%M}"
    return period_label(window.date[:7] if usage.series_unit == "month" else window.date)
