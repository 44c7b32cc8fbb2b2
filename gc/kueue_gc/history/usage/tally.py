"""Adds up portions and balances into the rows of one grouping."""

import math
import sys
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain
from typing import Any

from kueue_gc.history.usage.balance import Balance
from kueue_gc.history.usage.columns import COLUMNS, CountColumn, HoursColumn, QuotaColumn, SummaryColumn
from kueue_gc.history.usage.keys import Key, Place, key_value
from kueue_gc.history.usage.portions import Portion
from kueue_gc.history.usage.result import UNSEEN, UsageRow

ToHours = Callable[[str, float], float]  # It takes a resource, and its amount times seconds.

_HOURS = [column for column in COLUMNS if isinstance(column, HoursColumn)]
_QUOTAS = [column for column in COLUMNS if isinstance(column, QuotaColumn)]
_COUNTS = [column for column in COLUMNS if isinstance(column, CountColumn)]
_SUMMARIES = [column for column in COLUMNS if isinstance(column, SummaryColumn)]
_NAMES = [column.name for column in COLUMNS]
_NO_PARTS: dict[str, Any] = {}


class Sums:
    """These are the sums of one row. There can be very many rows, so equal keys and sets are shared between them."""

    __slots__ = ("evictions", "has_quota", "totals", "unrecorded", "waits", "workloads")

    def __init__(self) -> None:
        self.totals: dict[tuple[str, str], float] = defaultdict(float)  # The key is a column and a resource, or "".
        self.evictions: dict[str, int] = {}  # The key is the reason.
        self.waits: list[array[int]] = []  # These are whole seconds. Rows of other groupings share the arrays.
        self.workloads: int = 0
        self.unrecorded: frozenset[str] | None = None  # No portion had these columns. It is None before the first.
        self.has_quota = False

    @property
    def wait_count(self) -> int:
        return sum(map(len, self.waits))

    def wait_percentile(self, percent: int) -> int | None:
        """The percentile goes by nearest rank, so it is a wait that somebody had.

        It counts the waits of each length, because sorting a million would take five times their own memory.
        """
        still_to_pass = math.ceil(self.wait_count * percent / 100)
        for seconds, count in sorted(Counter(chain(*self.waits)).items()):
            still_to_pass -= count
            if still_to_pass <= 0:
                return max(0, seconds)
        return None


class SharedWaits:
    """Keeps each wait once, although it counts in a row of every grouping. A page has about six groupings."""

    def __init__(self) -> None:
        self._by_rows: dict[tuple[Sums, ...], array[int]] = {}

    def add(self, waits: list[float], rows: tuple[Sums, ...]) -> None:
        kept = self._by_rows.get(rows)
        if kept is None:
            kept = self._by_rows[rows] = array("q")
            for sums in rows:
                sums.waits.append(kept)
        kept.extend(map(round, waits))


class Tally:
    def __init__(self, by: Sequence[str]) -> None:
        self.by = tuple(by)
        self._values, self._by_flavor = [key_value(key) for key in by], "flavor" in by
        self._sums: dict[Key, Sums] = {}
        self._workloads_in_slice: dict[Sums, set[int]] = defaultdict(set)
        self.sometimes_unrecorded: set[str] = set()  # Some run that held quota lacks these columns.

    def __len__(self) -> int:
        return len(self._sums)

    def add(self, portion: Portion) -> list[Sums]:
        """Adds all of the portion but its waits, and returns the rows that those belong to."""
        seconds = {column.name: column.seconds(portion) for column in _HOURS}
        counts = {column.name: column.count(portion) for column in _COUNTS}
        unrecorded = _shared(frozenset(name for name, value in (seconds | counts).items() if value is None))
        if portion.held_seconds:
            self.sometimes_unrecorded |= unrecorded
        flavors = {each.flavor for each in portion.amounts} if self._by_flavor and portion.amounts else {None}
        rows = []
        for flavor in flavors:
            sums = self._sums_at(portion.place, flavor)
            rows.append(sums)
            amounts = [each for each in portion.amounts if each.flavor == flavor or not self._by_flavor]
            for name, value in seconds.items():
                for each in amounts if value else ():
                    sums.totals[_shared((name, each.resource))] += each.amount * (value or 0)
            for name, count in counts.items():
                if count:
                    sums.totals[_shared((name, ""))] += count
            for reason, count in ((portion.kind.ended_by, portion.evicted_runs), (UNSEEN, portion.unplaced_evictions)):
                if count and reason:
                    sums.evictions[reason] = sums.evictions.get(reason, 0) + count
            if sums.unrecorded is not unrecorded:
                sums.unrecorded = unrecorded if sums.unrecorded is None else _shared(sums.unrecorded & unrecorded)
            self._workloads_in_slice[sums].update(portion.workload_ids)
        return rows

    def end_slice(self) -> None:
        """Counts each row's distinct Workloads. None of them comes again, so their ids can be forgotten."""
        for sums, ids in self._workloads_in_slice.items():
            sums.workloads += len(ids)
        self._workloads_in_slice.clear()

    def add_balance(self, balance: Balance) -> None:
        pool = balance.pool
        place = Place(cluster=pool.cluster, cluster_queue=pool.cluster_queue, date=balance.date)
        sums = self._sums_at(place, pool.flavor)
        sums.has_quota = True
        for column in _QUOTAS:
            sums.totals[_shared((column.name, pool.resource))] += column.amount_seconds(balance)

    def finish(self, to_hours: ToHours) -> list[UsageRow]:
        """Returns the rows in order of their keys. It empties the tally as it goes, to keep the peak of memory low."""
        if not self.by:
            self._sums.setdefault((), Sums())
        keys = sorted(self._sums, key=lambda key: tuple("\U0010ffff" if each is None else each for each in key))
        return [_row(key, self._sums.pop(key), to_hours) for key in keys]

    def _sums_at(self, place: Place, flavor: str | None) -> Sums:
        key = tuple([value(place, flavor) for value in self._values])
        sums = self._sums.get(key)
        if sums is None:
            sums = self._sums[tuple(each and sys.intern(each) for each in key)] = Sums()
        return sums


_shared: Callable[[Any], Any] = cache(lambda value: value)


def _row(key: Key, sums: Sums, to_hours: ToHours) -> UsageRow:
    figures: dict[str, Any] = dict.fromkeys(_NAMES)
    unrecorded = sums.unrecorded or ()
    for column in (*_HOURS, *(_QUOTAS if sums.has_quota else ())):
        figures[column.name] = None if column.name in unrecorded else _NO_PARTS
    for column in _COUNTS:
        figures[column.name] = None if column.name in unrecorded else int(sums.totals.pop((column.name, ""), 0))
    for (name, resource), total in sorted(sums.totals.items()):
        if total:
            figures[name] = figures[name] | {resource: to_hours(resource, total)}
    for column in _SUMMARIES:
        figures[column.name] = column.value(sums)
    return UsageRow(key, figures, sums.evictions or _NO_PARTS, sums.wait_count)
