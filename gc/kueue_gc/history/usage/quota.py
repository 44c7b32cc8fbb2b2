"""Sets what each ClusterQueue held against its nominal quota, moment by moment, in the time that was recorded.

A queue that holds twice its quota for half a day has borrowed as much as it left unused, and a sum of its hours shows
neither. So this keeps the start and the end of every stretch, and walks through them in order of time. Where nobody
was recording, jobs came and went unseen, so that time counts as neither used nor unused.
"""

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from operator import sub
from typing import NamedTuple

from kueue_gc.core.durations import format_time
from kueue_gc.core.selectors import admits
from kueue_gc.core.words import first_few
from kueue_gc.history.query import RecordQuery
from kueue_gc.history.records.record import Amount
from kueue_gc.history.records.stretches import State
from kueue_gc.history.store.coverage import RecordedTime
from kueue_gc.history.store.quota import QuotaPeriod, read_quota_periods
from kueue_gc.history.store.reader import StoreReader
from kueue_gc.history.usage.calendar import Calendar, Unit
from kueue_gc.history.usage.request import UsageRequest
from kueue_gc.history.usage.result import QueueSeries, QuotaStep
from kueue_gc.history.usage.sums import Sums

Queue = tuple[str, str]  # A queue is known by its cluster and its name.
ToHours = Callable[[str, float], float]  # It takes a resource, and its amount times seconds.
_Changes = dict[int, "array[float]"]  # For each size, it has the times, in order, at which a holding changed by that.

_MILLI = 1000  # Amounts are added up in whole thousandths, so that a full queue borrows exactly nothing.
_MOST_AT_ONCE = 20_000  # About this many changes of one size are put in order at a time.
_MOST_NAMED = 5  # A warning names this many queues.
_THE_FIGURES = "quota_hours, borrowed_hours and unused_hours"


class Pool(NamedTuple):
    """Kueue gives quota, and lets a queue borrow, for each of these by itself."""

    cluster: str
    cluster_queue: str
    flavor: str
    resource: str


class Balance(NamedTuple):
    """Each figure is an amount times seconds, for a recorded time with one quota, within one hour, day or month."""

    pool: Pool
    date: str
    since: float
    until: float
    quota: float
    borrowed: float
    unused: float


class QueueFigures:
    def __init__(self, reader: StoreReader, query: RecordQuery, since: float, until: float) -> None:
        self._coverage, self._query = reader.coverage, query
        self._since, self._until = since, min(until, reader.coverage.now)
        self._periods: dict[Queue, list[QuotaPeriod]] = defaultdict(list)  # The oldest comes first.
        for period in read_quota_periods(reader.connection, query.clusters):
            if admits(query.queues, period.cluster_queue) and period.started_at < self._until:
                self._periods[period.cluster, period.cluster_queue].append(period)
        # This has when each queue took and gave back each set of amounts, in 16 bytes for a stretch.
        self._held: dict[Queue, dict[tuple[Amount, ...], tuple[array[float], array[float]]]] = defaultdict(dict)
        self._delegating: set[Queue] = set()

    def add(self, sums: Sums) -> None:
        kind = sums.kind
        is_held = kind.state == State.HELD and sums.seconds
        if is_held and kind.cluster_queue and admits(self._query.queues, kind.cluster_queue):
            queue = kind.cluster, kind.cluster_queue
            starts, ends = self._held[queue].setdefault(kind.usage, (array("d"), array("d")))
            starts.extend(sums.starts)
            ends.extend(sums.ends)
            if sums.counted_elsewhere:
                self._delegating.add(queue)

    def balances(self, calendar: Calendar) -> Iterator[Balance]:
        for pool in self._pools():
            yield from self._walk(pool, calendar)

    def series(self, request: UsageRequest, unit: Unit, resource: str, to_hours: ToHours) -> Iterator[QueueSeries]:
        """Even where the steps are months, the fullest day decides what a queue can spare."""
        shown, fine = Calendar(request.zone, unit), Calendar(request.zone, "hour" if unit == "hour" else "day")
        for pool in self._pools():
            if pool.resource != resource or not (balances := list(self._walk(pool, fine))):
                continue
            periods, days = self._periods[pool.cluster, pool.cluster_queue], _steps(balances, fine, to_hours)
            in_force = [each for each in periods if each.ended_at is None or each.ended_at >= self._until]
            last_quota = to_hours(resource, 3600 * sum(each.nominal for each in _of_pool(in_force, pool)))
            yield QueueSeries(
                cluster=pool.cluster or None,
                cluster_queue=pool.cluster_queue,
                flavor=pool.flavor,
                cohort=periods[-1].cohort,
                steps=_steps(balances, shown, to_hours),
                fullest=min(days, key=lambda day: day.unused / day.recorded_seconds),
                is_deleted=not in_force,
                spare=max(0.0, min(_spare(day, last_quota) for day in days)),
                lacking_hours=sum(_lacking_hours(day, last_quota) for day in days),
            )

    def _pools(self) -> Iterator[Pool]:
        for queue, periods in sorted(self._periods.items()):
            held = (each for amounts in self._held.get(queue, ()) for each in amounts)
            pools = {Pool(*queue, each.flavor, each.resource) for each in held if each.flavor is not None}
            yield from sorted(pools | {Pool(*queue, each.flavor, each.resource) for each in periods})

    def _walk(self, pool: Pool, calendar: Calendar) -> Iterator[Balance]:
        periods, recorded = self._periods[pool.cluster, pool.cluster_queue], self._recorded(pool.cluster)
        quotas, changes = _of_pool(periods, pool), self._changes(pool)
        first, last = max(self._since, periods[0].started_at), self._until
        inner_cuts = (
            *(window.start for window in calendar.split(first, last)),
            *recorded.edges_between(first, last),
            *(moment for each in quotas for moment in (each.started_at, each.ended_at or last)),
            *(moment for times in changes.values() for moment in times[_MOST_AT_ONCE::_MOST_AT_ONCE]),
        )
        held = sum(size * bisect_left(times, first) for size, times in changes.items())
        for since, until in pairwise(sorted({last, *(moment for moment in inner_cuts if first <= moment < last)})):
            times, sizes = _in_order(changes, since, until)
            levels = list(accumulate(sizes, initial=held))
            held, quota = levels[-1], _nominal_at(quotas, since)
            if not recorded.has(since) or (quota is None and not any(levels)):
                continue
            nominal, lengths = round((quota or 0) * _MILLI), map(sub, [*times, until], [since, *times])
            steps = list(zip(levels, lengths, strict=True))
            yield Balance(
                pool,
                calendar.window_of(since).date,
                since,
                until,
                quota=nominal * (until - since) / _MILLI,
                borrowed=sum([(level - nominal) * length for level, length in steps if level > nominal]) / _MILLI,
                unused=sum([(nominal - level) * length for level, length in steps if level < nominal]) / _MILLI,
            )

    def _changes(self, pool: Pool) -> _Changes:
        changes: _Changes = defaultdict(lambda: array("d"))
        for amounts, (starts, ends) in self._held.get((pool.cluster, pool.cluster_queue), {}).items():
            its_own = (each.amount for each in amounts if (each.flavor, each.resource) == (pool.flavor, pool.resource))
            if size := round(sum(its_own) * _MILLI):
                changes[size] += starts
                changes[-size] += ends
        return {size: array("d", sorted(times)) for size, times in changes.items()}

    def _recorded(self, cluster: str) -> RecordedTime:
        return self._coverage.recorded(cluster, self._since, self._until)

    def warnings(self) -> Iterator[str]:
        if unknown := self._held.keys() - self._periods.keys():
            yield (
                f"No quota was recorded for {self._names(unknown)} in this period, so its figures are missing. "
                "Recording it needs the right to list and watch ClusterQueues."
            )
        queues = {queue for queue in self._periods if queue in self._held or any(self._in_the_period(queue))}
        if unrecorded := {queue for queue in queues if not self._recorded(queue[0]).seconds()}:
            yield f"{_THE_FIGURES} are not known for {self._names(unrecorded)}, as no daemon recorded this period."
        queues -= unrecorded
        if any(self._lacks_time(cluster) for cluster in {cluster for cluster, _ in queues}):
            yield f"{_THE_FIGURES} cover only the part of the period that was recorded."
        late: dict[str | None, list[Queue]] = defaultdict(list)
        for queue in queues:
            if self._recorded(queue[0]).seconds(before=(first := self._periods[queue][0].started_at)):
                late[format_time(first)].append(queue)
        for when, some in sorted(late.items()):
            yield (
                f"The quota of {self._names(some)} was first recorded at {when}, "
                f"so {_THE_FIGURES} cover only the time since then."
            )
        if reasons := list(self._why_runs_may_be_missing(queues)):
            yield f"unused_hours may be too high, and borrowed_hours too low, because {' and '.join(reasons)}."
        if delegating := self._delegating & queues:
            yield (
                f"The MultiKueue manager's own runs are set against the quota of {self._names(delegating)}, "
                "although their hours count for the workers."
            )

    def _in_the_period(self, queue: Queue) -> Iterator[QuotaPeriod]:
        return (each for each in self._periods[queue] if (each.ended_at or self._until) > self._since)

    def _lacks_time(self, cluster: str) -> bool:
        was_pruned = self._coverage.pruned_until.get(cluster, self._since) > self._since
        return was_pruned or not all(gap.is_short for gap in self._recorded(cluster).gaps())

    def _why_runs_may_be_missing(self, queues: set[Queue]) -> Iterator[str]:
        if not all(each.all_namespaces for queue in queues for each in self._in_the_period(queue)):
            yield "the scope leaves namespaces out"
        covered_since = ((queue[0], max(self._since, self._periods[queue][0].started_at)) for queue in queues)
        if any(self._coverage.forgotten_until.get(cluster, -1) >= since for cluster, since in covered_since):
            yield "records were forgotten"
        if any(each.flavor is None for queue in queues for amounts in self._held.get(queue, ()) for each in amounts):
            yield "some estimated runs have no flavor"

    def _names(self, queues: Iterable[Queue]) -> str:
        several = len(self._coverage.clusters(self._query.clusters)) > 1
        names = [f"{name} in {cluster}" if several and cluster else name for cluster, name in sorted(queues)]
        return f"ClusterQueue {first_few(names, _MOST_NAMED)}"


def _of_pool(periods: Iterable[QuotaPeriod], pool: Pool) -> list[QuotaPeriod]:
    return [each for each in periods if (each.flavor, each.resource) == (pool.flavor, pool.resource)]


def _nominal_at(quotas: Sequence[QuotaPeriod], moment: float) -> float | None:
    in_force = (
        each for each in reversed(quotas) if each.started_at <= moment and (each.ended_at or moment + 1) > moment
    )
    return next((each.nominal for each in in_force), None)


def _in_order(changes: _Changes, since: float, until: float) -> tuple[list[float], Iterable[int]]:
    times: list[float] = []
    sizes: list[int] = []
    for size, moments in changes.items():
        part = moments[bisect_left(moments, since) : bisect_left(moments, until)]
        times += part
        sizes += [size] * len(part)
    order = sorted(range(len(times)), key=times.__getitem__)
    return list(map(times.__getitem__, order)), map(sizes.__getitem__, order)


def _steps(balances: Sequence[Balance], calendar: Calendar, to_hours: ToHours) -> list[QuotaStep]:
    """Adds up the balances of one pool, which are in order, for each of the calendar's windows."""
    by_window = groupby(balances, lambda each: calendar.window_of(each.since).start)
    return [_step(list(parts), to_hours) for _, parts in by_window]


def _step(parts: list[Balance], to_hours: ToHours) -> QuotaStep:
    resource = parts[0].pool.resource
    quota, borrowed, unused = (sum(getattr(each, name) for each in parts) for name in ("quota", "borrowed", "unused"))
    return QuotaStep(
        since=parts[0].since,
        until=parts[-1].until,
        quota=to_hours(resource, quota),
        held=to_hours(resource, max(0.0, quota - unused + borrowed)),
        borrowed=to_hours(resource, borrowed),
        unused=to_hours(resource, unused),
        recorded_seconds=sum(each.until - each.since for each in parts),
    )


def _spare(day: QuotaStep, last_quota: float) -> float:
    """Gives the day's average of what was unused, less any quota that the queue has lost since."""
    hours = day.recorded_seconds / 3600
    return day.unused / hours - max(0.0, day.quota / hours - last_quota)


def _lacking_hours(day: QuotaStep, last_quota: float) -> float:
    """Gives what was borrowed on the day, less any quota that the queue has gained since."""
    return max(0.0, day.borrowed - max(0.0, last_quota * day.recorded_seconds / 3600 - day.quota))
