"""Sets what each ClusterQueue held against its nominal quota, moment by moment.

A queue that holds twice its quota for half a day has borrowed as much as it left unused, and a sum of its hours shows
neither. So this keeps the start and the end of every run, and walks through them in order of time.
"""

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from operator import sub
from typing import NamedTuple

from kueue_gc.history.lives.life import Amount
from kueue_gc.history.store.quota import QuotaPeriod
from kueue_gc.history.usage.calendar import Calendar
from kueue_gc.history.usage.portions import Portion

Queue = tuple[str, str]  # A queue is known by its cluster and its name.

_MILLI = 1000  # Amounts are added up in whole thousandths, so that a full queue borrows exactly nothing.
_MOST_AT_ONCE = 20_000  # About this many changes of one size are put in order at a time.


class Pool(NamedTuple):
    """Kueue gives quota, and lets a queue borrow, for each of these by itself."""

    cluster: str
    cluster_queue: str
    flavor: str
    resource: str


class Balance(NamedTuple):
    """Each figure is an amount times seconds, for a stretch of time within one window."""

    pool: Pool
    date: str
    since: float
    until: float
    quota: float
    borrowed: float
    unused: float


class Holdings:
    """This keeps when each queue took and gave back each set of amounts, in 16 bytes for a run."""

    def __init__(self) -> None:
        self._times: dict[Queue, dict[tuple[Amount, ...], tuple[array[float], array[float]]]] = defaultdict(dict)

    def add(self, portion: Portion) -> None:
        if portion.starts and portion.place.cluster_queue:
            by_amounts = self._times[portion.place.cluster, portion.place.cluster_queue]
            starts, ends = by_amounts.setdefault(portion.amounts, (array("d"), array("d")))
            starts.extend(portion.starts)
            ends.extend(portion.ends)

    @property
    def queues(self) -> set[Queue]:
        return set(self._times)

    def lacks_flavors(self, queue: Queue) -> bool:
        return any(each.flavor is None for amounts in self._times.get(queue, ()) for each in amounts)

    def balances(
        self, queue: Queue, periods: Sequence[QuotaPeriod], since: float, until: float, calendar: Calendar
    ) -> Iterator[Balance]:
        """Yields the queue's balances from when its quota was first recorded. `periods` has the oldest first."""
        windows = list(calendar.split(max(since, periods[0].started_at), until))
        if not windows:
            return
        edges = [*(window.start for window in windows), until]
        held = {(each.flavor, each.resource) for amounts in self._times.get(queue, ()) for each in amounts}
        for flavor, resource in held | {(each.flavor, each.resource) for each in periods}:
            if flavor is not None:
                pool = Pool(*queue, flavor, resource)
                quotas = [each for each in periods if (each.flavor, each.resource) == (flavor, resource)]
                yield from _walk(pool, self._changes(pool), quotas, edges, calendar)

    def _changes(self, pool: Pool) -> dict[int, "array[float]"]:
        """Gives the times, in order, at which what the pool held changed by each size."""
        changes: dict[int, array[float]] = defaultdict(lambda: array("d"))
        for amounts, (starts, ends) in self._times.get((pool.cluster, pool.cluster_queue), {}).items():
            amount = sum(
                each.amount for each in amounts if (each.flavor, each.resource) == (pool.flavor, pool.resource)
            )
            if size := round(amount * _MILLI):
                changes[size] += starts
                changes[-size] += ends
        return {size: array("d", sorted(times)) for size, times in changes.items()}


def _walk(
    pool: Pool,
    changes: dict[int, "array[float]"],
    quotas: Sequence[QuotaPeriod],
    edges: Sequence[float],
    calendar: Calendar,
) -> Iterator[Balance]:
    quota_changes = (moment for each in quotas for moment in (each.started_at, each.ended_at) if moment is not None)
    pauses = (moment for times in changes.values() for moment in times[_MOST_AT_ONCE::_MOST_AT_ONCE])
    cuts = sorted({*edges, *(moment for moment in (*quota_changes, *pauses) if edges[0] < moment < edges[-1])})
    held = sum(size * bisect_left(times, cuts[0]) for size, times in changes.items())
    for since, until in pairwise(cuts):
        times, sizes = _in_order(changes, since, until)
        levels = list(accumulate(sizes, initial=held))
        held, quota = levels[-1], _nominal_at(quotas, since)
        if quota is None and not any(levels):
            continue
        nominal, lengths = round((quota or 0) * _MILLI), list(map(sub, [*times, until], [since, *times]))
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


def _in_order(changes: dict[int, "array[float]"], since: float, until: float) -> tuple[list[float], Iterable[int]]:
    times: list[float] = []
    sizes: list[int] = []
    for size, moments in changes.items():
        part = moments[bisect_left(moments, since) : bisect_left(moments, until)]
        times += part
        sizes += [size] * len(part)
    order = sorted(range(len(times)), key=times.__getitem__)
    return list(map(times.__getitem__, order)), map(sizes.__getitem__, order)


def _nominal_at(quotas: Sequence[QuotaPeriod], moment: float) -> float | None:
    in_force = (
        each for each in reversed(quotas) if each.started_at <= moment and (each.ended_at or moment + 1) > moment
    )
    return next((each.nominal for each in in_force), None)
