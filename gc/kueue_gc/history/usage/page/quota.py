"""Works out the charts of what each queue held against its quota.

Kueue lends quota within a cohort and one flavor at a time, so the charts are grouped by those two. Their amounts are
averages, such as GPUs, and not hours, because an admin sets quota in those units. They average only the recorded time.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from kueue_gc.history.usage.calendar import Calendar, Unit
from kueue_gc.history.usage.page.figures import has_tick, period_label
from kueue_gc.history.usage.result import QueueSeries, QuotaStep, Usage

POOL_KEYS = ("cluster", "clusterQueue", "flavor")  # The rows by these keys have the waits of each chart's queue.
MOST_CHARTS = 60
_LEAST_MARK_DISTANCE = 0.22  # Two numbers on a chart's axis are at least this part of its height apart.
_LONG_WAIT = 3600  # A queue whose Workloads wait this many seconds may need the quota that it leaves unused.
_DAY = 86400


class Amounts(NamedTuple):
    quota: float
    held: float
    borrowed: float
    unused: float


class Move(NamedTuple):
    lender: str
    borrower: str
    amount: int


@dataclass(frozen=True)
class QuotaColumn:
    place: int  # This is its place on the time axis, which all the charts share.
    label: str
    amounts: Amounts
    is_partial: bool  # Its amounts are known for less than half of its time.


@dataclass(frozen=True)
class QueueChart:
    series: QueueSeries
    average: Amounts
    columns: list[QuotaColumn]
    fullest_label: str
    long_wait: int | None
    unstarted_wait: int  # This is the longest wait of the queue's Workloads that had not started, for any flavor.

    @property
    def name(self) -> str:
        return self.series.cluster_queue

    @property
    def recorded_seconds(self) -> float:
        return sum(step.recorded_seconds for step in self.series.steps)

    @property
    def worrying_wait(self) -> int | None:
        """Quota also lies unused while borrowers hold it and its owner waits, since Kueue need not take it back."""
        wait = max(self.long_wait or 0, self.unstarted_wait)
        return wait if wait >= _LONG_WAIT else None

    @property
    def can_give(self) -> bool:
        return _whole(self.series.spare) > 0 and not self.worrying_wait

    @property
    def least_unused(self) -> float:
        return _average([self.series.fullest]).unused

    @property
    def has_a_fullest(self) -> bool:
        return self.series.fullest.recorded_seconds < self.recorded_seconds - 1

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
    def times_borrowed(self) -> int:
        return sum(each.amounts.borrowed > 0 for each in self.columns)


@dataclass(frozen=True)
class CohortCharts:
    cluster: str | None
    cohort: str | None
    flavor: str
    queues: list[QueueChart]  # Those that borrowed come first, and those that left the most unused come last.
    period_seconds: float
    unplaced_wait: int | None  # A Workload of this cluster had not started after so long, in an unknown ClusterQueue.

    @property
    def recorded_seconds(self) -> float:
        return max(each.recorded_seconds for each in self.queues)

    @property
    def is_enough_to_advise(self) -> bool:
        """It takes a week of records, or else a day of them that are also most of the period."""
        return self.recorded_seconds >= min(7 * _DAY, max(_DAY, self.period_seconds / 2))

    @property
    def borrower(self) -> QueueChart | None:
        """Picks the queue that lacks the most, among those that borrowed more than they left unused."""
        short = (each for each in self._lasting() if each.average.borrowed > each.average.unused)
        return max(short, key=lambda each: each.series.lacking_hours, default=None)

    @property
    def lender(self) -> QueueChart | None:
        """Picks the queue with the most to spare even when it was fullest. An average alone would hide its bursts.

        A queue that was made late in the period has not yet shown what it needs.
        """
        known = (each for each in self._lasting() if each.recorded_seconds >= self.recorded_seconds / 2)
        spare = (each for each in known if each.average.unused > each.average.borrowed)
        return max(spare, key=lambda each: (each.can_give, each.series.spare, each.average.unused), default=None)

    @property
    def need(self) -> int:
        """The borrower lacks this many whole units on average."""
        return _whole(self.borrower.series.lacking_hours * 3600 / self.recorded_seconds) if self.borrower else 0

    @property
    def move(self) -> Move | None:
        lender, borrower = self.lender, self.borrower
        if lender and borrower and (amount := min(self.need, _whole(lender.series.spare))):
            return Move(lender.name, borrower.name, amount)
        return None

    @property
    def longest_waiting(self) -> QueueChart | None:
        """A queue that may not borrow, or finds nothing to borrow, shows its need only in its waits."""
        waiting = (each for each in self._lasting() if each.worrying_wait)
        return max(waiting, key=lambda each: each.worrying_wait or 0, default=None)

    def _lasting(self) -> list[QueueChart]:
        return [each for each in self.queues if not each.series.is_deleted]


@dataclass(frozen=True)
class QuotaCharts:
    cohorts: list[CohortCharts]
    places: int
    ticks: list[tuple[int, str]]  # Each has a place on the time axis, and its name.
    left_out: int


def quota_charts(usage: Usage) -> QuotaCharts | None:
    """Gives None if no queue has figures. Of very many queues, those that were furthest from their quota are kept."""
    every = [each for each in usage.series if any(step.quota or step.held for step in each.steps)]
    if not every:
        return None
    every.sort(key=lambda each: -sum(step.borrowed + step.unused for step in each.steps))
    shown, calendar = every[:MOST_CHARTS], Calendar(usage.zone, usage.series_unit)
    since, until = min(each.steps[0].since for each in shown), max(each.steps[-1].until for each in shown)
    windows = [calendar.window_of(part.start) for part in calendar.split(since, until)]
    axis = {
        window.start: (place, _label(window.start, usage.series_unit, usage.zone))
        for place, window in enumerate(windows)
    }
    pools = usage.grouped(*POOL_KEYS)
    waits = {row.key: row.figures["wait_p95_seconds"] for row in pools}
    unstarted = {row.key[:2]: row.figures["longest_wait_seconds"] for row in pools if row.figures["not_started"]}
    unplaced = {cluster: wait for (cluster, queue), wait in unstarted.items() if not queue and wait >= _LONG_WAIT}

    def column(step: QuotaStep) -> QuotaColumn:
        window = calendar.window_of(step.since)
        length = min(window.end, usage.until) - max(window.start, usage.since)
        return QuotaColumn(*axis[window.start], _average([step]), step.recorded_seconds < length / 2)

    def chart(series: QueueSeries) -> QueueChart:
        wait = waits.get((series.cluster, series.cluster_queue, series.flavor))
        fullest = _label(series.fullest.since, "hour" if usage.series_unit == "hour" else "day", usage.zone)
        unstarted_wait = unstarted.get((series.cluster, series.cluster_queue), 0)
        columns = list(map(column, series.steps))
        return QueueChart(series, _average(series.steps), columns, fullest, wait, unstarted_wait)

    groups: dict[tuple[str | None, str | None, str], list[QueueChart]] = defaultdict(list)
    for each in shown:
        groups[each.cluster, each.cohort, each.flavor].append(chart(each))
    cohorts = [
        CohortCharts(*key, sorted(charts, key=_borrowers_first), usage.until - usage.since, unplaced.get(key[0]))
        for key, charts in groups.items()
    ]
    ticks = [(place, label) for place, label in axis.values() if has_tick(place, len(axis))]
    return QuotaCharts(cohorts, len(axis), ticks, len(every) - len(shown))


def amount_text(amount: float) -> str:
    if 0 < amount < 0.05:
        return "<0.1"
    return f"{amount:,.0f}" if amount >= 100 else f"{round(amount, 1):g}"


def _average(steps: Sequence[QuotaStep]) -> Amounts:
    hours = sum(step.recorded_seconds for step in steps) / 3600
    return Amounts(*(sum(getattr(step, name) for step in steps) / hours for name in Amounts._fields))


def _borrowers_first(chart: QueueChart) -> tuple[bool, float, str]:
    return chart.series.is_deleted, chart.average.unused - chart.average.borrowed, chart.name


def _whole(amount: float) -> int:
    """Rounds down, but not for an error in the last digits."""
    return math.floor(round(amount, 3))


def _label(moment: float, unit: Unit | None, zone: ZoneInfo) -> str:
    local = datetime.fromtimestamp(moment, zone)
    date = period_label(f"{local:%Y-%m}" if unit == "month" else f"{local:%Y-%m-%d}")
    return f"{date} {local:%H}:00" if unit == "hour" else date
