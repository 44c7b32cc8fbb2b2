"""Gives the figures that belong to a ClusterQueue: its balances, their series over time, and what they may lack."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from sqlalchemy import select

from kueue_gc.core.durations import format_time
from kueue_gc.core.selectors import admits
from kueue_gc.history.query import RecordQuery
from kueue_gc.history.store.quota import QuotaPeriod, read_quota_periods
from kueue_gc.history.store.reader import StoreReader
from kueue_gc.history.store.tables import forgettings
from kueue_gc.history.usage.balance import Balance, Holdings, Pool, Queue
from kueue_gc.history.usage.calendar import Calendar
from kueue_gc.history.usage.portions import Portion
from kueue_gc.history.usage.result import QueueSeries, QuotaStep
from kueue_gc.history.usage.tally import ToHours

_MOST_NAMED = 5  # A warning names this many queues.


class QueueFigures:
    def __init__(self, reader: StoreReader, query: RecordQuery, since: float, until: float) -> None:
        self._reader, self._query = reader, query
        self._since, self._until = since, min(until, reader.coverage.now)
        self._holdings = Holdings()
        self._periods: dict[Queue, list[QuotaPeriod]] = defaultdict(list)
        for period in read_quota_periods(reader.connection, query.clusters):
            if admits(query.queues, period.cluster_queue):
                self._periods[period.cluster, period.cluster_queue].append(period)
        self._delegating: set[Queue] = set()
        self._balanced: set[Queue] = set()

    def add(self, portion: Portion) -> None:
        name = portion.place.cluster_queue
        if name and admits(self._query.queues, name):
            self._holdings.add(portion)
            if portion.kind.counted_elsewhere:
                self._delegating.add((portion.place.cluster, name))

    def balances(self, calendar: Calendar) -> Iterator[Balance]:
        for queue, periods in self._periods.items():
            for balance in self._holdings.balances(queue, periods, self._since, self._until, calendar):
                self._balanced.add(queue)
                yield balance

    def series(self, balances: Iterable[Balance], calendar: Calendar, to_hours: ToHours) -> list[QueueSeries]:
        """Adds up balances of one resource for each queue and flavor, and for each of the calendar's windows."""
        recorded = cache(self._reader.coverage.recorded_seconds)
        windows: dict[Pool, dict[float, list[Balance]]] = defaultdict(lambda: defaultdict(list))
        for each in balances:
            windows[each.pool][calendar.window_of(each.since).start].append(each)
        return [
            QueueSeries(
                cluster=cluster or None,
                cluster_queue=name,
                flavor=flavor,
                cohort=[each for each in self._periods[cluster, name] if each.started_at < self._until][-1].cohort,
                steps=[_step(parts, to_hours, recorded) for _, parts in sorted(by_window.items())],
            )
            for (cluster, name, flavor, _), by_window in sorted(windows.items())
        ]

    def warnings(self) -> Iterator[str]:
        """Call this after `balances`."""
        if unknown := self._holdings.queues - self._balanced:
            yield (
                f"No quota was recorded for {self._names(unknown)} in this period, so its figures are missing. "
                "Recording it needs release 0.3.0 or later, and the right to list and watch ClusterQueues."
            )
        late: dict[str | None, list[Queue]] = defaultdict(list)
        for queue in self._balanced:
            if (first := self._periods[queue][0].started_at) > self._since:
                late[format_time(first)].append(queue)
        for when, queues in sorted(late.items()):
            yield (
                f"The quota of {self._names(queues)} was first recorded at {when}, "
                "so quota_hours, borrowed_hours and unused_hours cover only the time since then."
            )
        if reasons := list(self._why_runs_may_be_missing()):
            yield f"unused_hours may be too high, and borrowed_hours too low, because {' and '.join(reasons)}."
        if delegating := self._delegating & self._balanced:
            yield (
                f"The MultiKueue manager's own runs are set against the quota of {self._names(delegating)}, "
                "although their hours count for the workers."
            )

    def _why_runs_may_be_missing(self) -> Iterator[str]:
        reader, coverage = self._reader, self._reader.coverage
        covered_since: dict[str, float] = {}
        for cluster, name in self._balanced:
            first = max(self._since, self._periods[cluster, name][0].started_at)
            covered_since[cluster] = min(first, covered_since.get(cluster, first))
        forgotten = {row.cluster: row.forgotten_until for row in reader.connection.execute(select(forgettings))}
        periods = (each for queue in self._balanced for each in self._periods[queue] if each.started_at < self._until)
        if any(not each.all_namespaces and (each.ended_at or self._until) > self._since for each in periods):
            yield "the scope leaves namespaces out"
        for what, erased_until in (("pruned", coverage.pruned_until), ("forgotten", forgotten)):
            if any(erased_until.get(cluster, -1) >= since for cluster, since in covered_since.items()):
                yield f"records were {what}"
        if any(map(self._holdings.lacks_flavors, self._balanced)):
            yield "some estimated runs have no flavor"
        gaps = (gap for cluster, since in covered_since.items() for gap in coverage.gaps(cluster, since, self._until))
        if not all(gap.is_short for gap in gaps):
            yield "part of the time was not recorded"

    def _names(self, queues: Iterable[Queue]) -> str:
        several = len(self._reader.coverage.clusters(self._query.clusters)) > 1
        names = [f"{name} in {cluster}" if several and cluster else name for cluster, name in sorted(queues)]
        more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
        return f"ClusterQueue {', '.join(names[:_MOST_NAMED])}{more}"


def _step(parts: list[Balance], to_hours: ToHours, recorded: Callable[[str, float, float], float]) -> QuotaStep:
    cluster, resource = parts[0].pool.cluster, parts[0].pool.resource
    since, until = min(each.since for each in parts), max(each.until for each in parts)
    quota, borrowed, unused = (sum(getattr(each, name) for each in parts) for name in ("quota", "borrowed", "unused"))
    return QuotaStep(
        since=since,
        until=until,
        quota=to_hours(resource, quota),
        held=to_hours(resource, max(0.0, quota - unused + borrowed)),
        borrowed=to_hours(resource, borrowed),
        unused=to_hours(resource, unused),
        recorded_seconds=recorded(cluster, since, until),
    )
