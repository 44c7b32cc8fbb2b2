"""Adds the store's sums, the Workloads that never started and the queues' balances to the rows of each grouping.

Rows for days add up to their month, except in `workloads`. A run on two flavors is in the row of each.
"""

import math
import sys
from array import array
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache, lru_cache
from itertools import accumulate, chain
from typing import Any, NamedTuple

from kueue_gc.core.errors import ConfigError
from kueue_gc.history.records.stretches import State
from kueue_gc.history.usage.quota import Balance, ToHours
from kueue_gc.history.usage.request import LABEL, keeps_queues_whole
from kueue_gc.history.usage.result import FIGURES, HOURS, QUOTA_HOURS, UNSEEN, Key, UsageRow
from kueue_gc.history.usage.sums import NotStarted, StretchKind, Sums

_Values = Mapping[str, str | None]  # It has the value of each key that rows can be grouped by.

_EMPTY: dict[str, Any] = {}  # There can be very many rows, so they share this and whatever else is equal.


class _Place(NamedTuple):
    """Whatever has the same place goes into the same rows."""

    cluster: str
    namespace: str
    local_queue: str | None
    cluster_queue: str | None
    labels: tuple[tuple[str, str], ...]
    flavors: frozenset[str | None]
    date: str


class _Subtotal:
    """This is what one batch has for one place. Adding it up first saves adding each sum to every grouping."""

    def __init__(self, unknown: frozenset[str]) -> None:
        self.hours: dict[tuple[str, str, str | None], float] = defaultdict(float)  # By figure, resource and flavor.
        self.evictions: dict[str, int] = defaultdict(int)
        self.check_retries = 0
        self.workload_ids: list[int] = []
        self.waits: list[int] = []
        self.unknown = unknown


class _Row:
    __slots__ = ("check_retries", "evictions", "hours", "longest", "not_started", "unknown", "waits", "workloads")

    def __init__(self) -> None:
        self.hours: dict[tuple[str, str], float] = defaultdict(float)  # The key is a figure and a resource.
        self.evictions: dict[str, int] = {}  # The key is the reason.
        self.waits: list[array[int]] = []  # Rows of other groupings share the arrays.
        self.workloads = self.check_retries = self.not_started = 0
        self.longest: int | None = None  # This is the longest wait of those that never started.
        self.unknown: frozenset[str] | None = None  # No stretch had these figures. It is None before the first.

    def add(self, subtotal: _Subtotal, flavors: Collection[str | None]) -> None:
        for (figure, resource, flavor), amount_seconds in subtotal.hours.items():
            if flavor in flavors:
                self.hours[_pair(figure, resource)] += amount_seconds
        for reason, count in subtotal.evictions.items():
            self.evictions[reason] = self.evictions.get(reason, 0) + count
        self.check_retries += subtotal.check_retries
        self.unknown = _common(subtotal.unknown if self.unknown is None else self.unknown, subtotal.unknown)


class Tally:
    def __init__(self, groupings: Sequence[tuple[str, ...]], with_holders: bool, most_rows: int | None) -> None:
        self._groupings: dict[tuple[str, ...], dict[Key, _Row]] = {by: {} for by in groupings}
        self._with_holders, self._most_rows = with_holders, most_rows
        self._waits: dict[tuple[_Row, ...], array[int]] = {}  # A wait is kept once, for all the rows that it is in.
        self._subtotals: dict[_Place, _Subtotal] = {}
        self._ids_of_holders: dict[str, set[int]] = defaultdict(set)
        self.holders: Counter[str] = Counter()
        self.sometimes_unknown: set[str] = set()  # Some run that held quota lacks these figures.

    def add(self, sums: Sums) -> None:
        kind, place = sums.kind, _place(sums.kind, sums.date)
        unknown = _unknown(kind.state, kind.knows_readiness, kind.knows_reservation, kind.knows_retries)
        subtotal = self._subtotals.get(place) or self._subtotals.setdefault(place, _Subtotal(unknown))
        subtotal.unknown = _common(subtotal.unknown, unknown)
        for figure in _hours_of(kind.state, kind.estimated, kind.evicted) if sums.seconds else ():
            for each in kind.usage:
                subtotal.hours[figure, each.resource, each.flavor] += each.amount * sums.seconds
        if sums.evictions:
            subtotal.evictions[kind.eviction_reason or UNSEEN] += sums.evictions
        subtotal.check_retries += sums.check_retries
        subtotal.waits += sums.waits
        if kind.state == State.EVENT or (kind.state == State.HELD and (kind.usage or sums.waits)):
            subtotal.workload_ids += sums.workload_ids
        if kind.state == State.HELD and sums.seconds:
            self.sometimes_unknown |= unknown
            for each in kind.usage if self._with_holders else ():
                self._ids_of_holders[each.resource].update(sums.workload_ids if each.amount else ())

    def end_batch(self) -> None:
        """Adds the subtotals to the rows. None of these Workloads comes again, so their ids can be forgotten."""
        ids_in_rows: dict[_Row, set[int]] = defaultdict(set)
        for place, subtotal in self._subtotals.items():
            values, rows = _values(place), []
            for by in self._groupings:
                for flavor in place.flavors if "flavor" in by and place.flavors else (None,):
                    rows.append(row := self._row(by, values, flavor))
                    row.add(subtotal, (flavor,) if "flavor" in by else place.flavors)
                    ids_in_rows[row].update(subtotal.workload_ids)
            if subtotal.waits:
                self._waits_of(tuple(rows)).extend(subtotal.waits)
        for row, ids in ids_in_rows.items():
            row.workloads += len(ids)
        self.holders.update({resource: len(ids) for resource, ids in self._ids_of_holders.items()})
        self._subtotals.clear()
        self._ids_of_holders.clear()

    def add_not_started(self, waited: NotStarted) -> None:
        values = _values(_place(waited.kind, waited.date))
        for by in self._groupings:
            row = self._row(by, values, None)
            row.not_started += 1
            row.longest = max(row.longest or 0, round(waited.seconds))

    def add_balance(self, balance: Balance) -> None:
        """Adds it to the total, and to the rows that keep queues whole."""
        pool, amounts = balance.pool, (balance.quota, balance.borrowed, balance.unused)
        values = {"cluster": pool.cluster or None, "clusterQueue": pool.cluster_queue, **_dates(balance.date)}
        for by in self._groupings:
            if not by or keeps_queues_whole(by):
                row = self._row(by, values, pool.flavor)
                for figure, amount in zip(QUOTA_HOURS, amounts, strict=True):
                    row.hours[_pair(figure, pool.resource)] += amount

    def finish(self, to_hours: ToHours) -> dict[str, list[UsageRow]]:
        """Gives each grouping's rows in order of their keys. It empties the tally as it goes, to save memory."""
        self._waits.clear()
        self._groupings[()].setdefault((), _Row())
        return {
            ",".join(by): [_finished(key, rows.pop(key), to_hours) for key in sorted(rows, key=_nulls_last)]
            for by, rows in self._groupings.items()
        }

    def _row(self, by: tuple[str, ...], values: _Values, flavor: str | None) -> _Row:
        rows, key = self._groupings[by], tuple([flavor if name == "flavor" else values.get(name) for name in by])
        if (row := rows.get(key)) is None:
            row = rows[tuple(each and sys.intern(each) for each in key)] = _Row()
            if self._most_rows is not None and sum(map(len, self._groupings.values())) > self._most_rows:
                advice = "group by fewer keys, or ask for a shorter period"
                raise ConfigError(f"that is over {self._most_rows:,} rows; {advice}")
        return row

    def _waits_of(self, rows: tuple[_Row, ...]) -> "array[int]":
        if (waits := self._waits.get(rows)) is None:
            waits = self._waits[rows] = array("q")
            for row in rows:
                row.waits.append(waits)
        return waits


def _place(kind: StretchKind, date: str) -> _Place:
    labels, flavors = tuple(kind.labels.items()), frozenset([each.flavor for each in kind.usage])
    return _Place(kind.cluster, kind.namespace, kind.local_queue, kind.cluster_queue, labels, flavors, date)


def _values(place: _Place) -> _Values:
    return {
        "cluster": place.cluster or None,
        "namespace": place.namespace,
        "localQueue": place.local_queue,
        "clusterQueue": place.cluster_queue,
        **_dates(place.date),
        **{LABEL + key: value for key, value in place.labels},
    }


def _dates(date: str) -> dict[str, str]:
    return {"day": date, "month": date[:7]}


@cache
def _hours_of(state: str, estimated: bool, evicted: bool) -> Sequence[str]:
    """Names the figures that the hours of such a stretch count toward."""
    if state != State.HELD:
        return ["reserved_hours" if state == State.RESERVED else "unready_hours"]
    parts = {"estimated_hours": estimated, "evicted_hours": evicted}
    return ["hours", *(figure for figure, applies in parts.items() if applies)]


@cache
def _unknown(state: str, knows_readiness: bool, knows_reservation: bool, knows_retries: bool) -> frozenset[str]:
    """Names the figures that were not recorded. One that no stretch of a row has is null there, and never zero."""
    known = {
        "unready_hours": knows_readiness,
        "reserved_hours": state == State.RESERVED or knows_reservation,
        "check_retries": knows_retries,
    }
    return frozenset(figure for figure, is_known in known.items() if not is_known)


@cache
def _common(one: frozenset[str], other: frozenset[str]) -> frozenset[str]:
    return one & other


@lru_cache(maxsize=1024)
def _pair(figure: str, resource: str) -> tuple[str, str]:
    return figure, resource


def _nulls_last(key: Key) -> tuple[str, ...]:
    return tuple("\U0010ffff" if each is None else each for each in key)


def _finished(key: Key, row: _Row, to_hours: ToHours) -> UsageRow:
    has_quota = any(figure in QUOTA_HOURS for figure, _ in row.hours)
    figures: dict[str, Any] = dict.fromkeys(FIGURES)
    figures |= {figure: _EMPTY for figure in HOURS if has_quota or figure not in QUOTA_HOURS}
    for (figure, resource), total in sorted(row.hours.items()):
        if total:
            figures[figure] = figures[figure] | {resource: to_hours(resource, total)}
    median, long, longest = _percentiles(row.waits, (50, 95, 100))
    figures |= {
        "workloads": row.workloads,
        "evictions": sum(row.evictions.values()),
        "check_retries": row.check_retries,
        "wait_p50_seconds": median,
        "wait_p95_seconds": long,
        "not_started": row.not_started,
        "longest_wait_seconds": max((each for each in (longest, row.longest) if each is not None), default=None),
    }
    figures |= dict.fromkeys(row.unknown or ())
    return UsageRow(key, figures, row.evictions or _EMPTY, sum(map(len, row.waits)))


def _percentiles(waits: Sequence["array[int]"], percents: Sequence[int]) -> Sequence[int | None]:
    """They go by nearest rank, so each is a wait that somebody had.

    This counts the waits of each length, because sorting a million would take five times their own memory.
    """
    counts = Counter(chain(*waits))
    lengths = sorted(counts)
    ranks = list(accumulate(map(counts.__getitem__, lengths)))
    if not ranks:
        return [None] * len(percents)
    return [max(0, lengths[bisect_left(ranks, math.ceil(ranks[-1] * percent / 100))]) for percent in percents]
