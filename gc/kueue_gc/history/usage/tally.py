"""Adds up lives into rows, each run clipped to the period.

A wait is the time before one admission, and counts where and when that admission took place. An eviction counts
where and when it ended a run. So rows for days add up, but a run on two flavors is in the row of each.
"""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from zoneinfo import ZoneInfo

from kueue_gc.history.lives.life import Life, Run
from kueue_gc.history.usage.keys import LABEL, TIME_KEYS, Calendar
from kueue_gc.history.wording import GIB, is_in_bytes

Key = tuple[str | None, ...]

_NO_EVICTION = (None, "Finished", "Replaced", "Deleted")
UNSEEN = "not seen"  # as the reason of an eviction that only Kueue's count shows


def is_eviction(ended_by: str | None) -> bool:
    return ended_by not in _NO_EVICTION


class UsageRow:
    __slots__ = ("estimated_seconds", "evictions", "latest_life", "seconds", "waits", "workloads")

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)  # amount times seconds, by resource
        self.estimated_seconds: dict[str, float] = defaultdict(float)
        self.evictions: dict[str, int] = defaultdict(int)  # by reason
        self.waits = array("d")
        self.workloads = 0
        self.latest_life = 0  # the number of the last one that was counted here

    @property
    def hours(self) -> dict[str, float]:
        return _in_hours(self.seconds)

    @property
    def estimated_hours(self) -> dict[str, float]:
        return _in_hours(self.estimated_seconds)

    def wait_percentiles(self, *percents: int) -> list[float | None]:
        """By nearest rank, so each is a wait that somebody had."""
        ordered = sorted(self.waits)
        return [ordered[math.ceil(len(ordered) * each / 100) - 1] if ordered else None for each in percents]


def sum_of(rows: Iterable[UsageRow]) -> UsageRow:
    """Of rows that share no Workload."""
    total = UsageRow()
    for row in rows:
        total.workloads += row.workloads
        total.waits += row.waits
        for name in ("seconds", "estimated_seconds", "evictions"):
            for key, amount in getattr(row, name).items():
                getattr(total, name)[key] += amount
    return total


def _in_hours(seconds: dict[str, float]) -> dict[str, float]:
    return {
        resource: float(f"{amount / 3600 / (GIB if is_in_bytes(resource) else 1):.10g}")
        for resource, amount in sorted(seconds.items())
        if amount
    }


class Tally:
    def __init__(self, by: Sequence[str], since: float, until: float, zone: ZoneInfo) -> None:
        self.by, self._since, self._until = tuple(by), since, until
        self._calendar = Calendar(zone) if any(key in TIME_KEYS for key in by) else None
        self._by_flavor = "flavor" in by
        self._labels = [key.removeprefix(LABEL) for key in by if key.startswith(LABEL)]
        # Where each key's value is among those that `_row` lists.
        places = ["cluster", "namespace", "localQueue", "clusterQueue", "flavor", "day", "month"]
        places += [LABEL + label for label in self._labels]
        self._places = [places.index(key) for key in by]
        self._lives = 0
        self._last_asked: object = None
        self._last_row = UsageRow()
        self.rows: dict[Key, UsageRow] = defaultdict(UsageRow)

    def add(self, cluster: str, life: Life, now: float) -> None:
        self._lives += 1
        known_until = life.known_until(now)
        waiting_since: float | None = life.created_at
        for run in life.runs:
            self._add_hours(cluster, life, run, known_until)
            for row in self._rows_at(cluster, life, run, run.admitted_at):
                # A wait is a guess if it began with an estimated run's end, or ended with an unseen one's start.
                if waiting_since is not None and not run.unseen:
                    row.waits.append(max(0.0, run.admitted_at - waiting_since))
            waiting_since = None if run.estimated else run.ended_at
        if life.evictions or len(life.runs) > 1 or is_eviction(life.runs[0].ended_by):
            self._add_evictions(cluster, life)

    def _add_hours(self, cluster: str, life: Life, run: Run, known_until: float) -> None:
        for start, end, amounts in run.stretches():
            start, end = max(start, self._since), min(known_until if end is None else end, self._until)
            if start >= end:
                continue
            for day, seconds in self._calendar.split(start, end) if self._calendar else (("", end - start),):
                row, flavor = None, None
                for each in amounts:
                    if row is None or (self._by_flavor and each.flavor != flavor):
                        row, flavor = self._row(cluster, life, run, each.flavor, day), each.flavor
                    row.seconds[each.resource] += each.amount * seconds
                    if run.estimated:
                        row.estimated_seconds[each.resource] += each.amount * seconds

    def _add_evictions(self, cluster: str, life: Life) -> None:
        unplaced = sum(life.evictions.values())
        for run in life.runs:
            if run.ended_by and run.ended_at is not None and is_eviction(run.ended_by):
                unplaced -= 1
                for row in self._rows_at(cluster, life, run, run.ended_at):
                    row.evictions[run.ended_by] += 1
        if unplaced > 0:
            run = next((each for each in life.runs if each.unseen), life.runs[0])
            for row in self._rows_at(cluster, life, run, run.admitted_at):
                row.evictions[UNSEEN] += unplaced

    def _rows_at(self, cluster: str, life: Life, run: Run, moment: float) -> Iterable[UsageRow]:
        if not self._since <= moment < self._until:
            return ()
        day = self._calendar.day_of(moment)[0] if self._calendar else ""
        if self._by_flavor and run.usage:
            return [self._row(cluster, life, run, flavor, day) for flavor in {each.flavor for each in run.usage}]
        return (self._row(cluster, life, run, None, day),)

    def _row(self, cluster: str, life: Life, run: Run, flavor: str | None, day: str) -> UsageRow:
        asked = (self._lives, run.cluster_queue, flavor if self._by_flavor else None, day)
        if asked != self._last_asked:  # most lives fall in one row
            values = [cluster or None, life.namespace, life.local_queue, run.cluster_queue, flavor, day, day[:7]]
            values += map(life.labels.get, self._labels)
            self._last_asked, self._last_row = asked, self.rows[tuple(map(values.__getitem__, self._places))]
            if self._last_row.latest_life != self._lives:
                self._last_row.latest_life = self._lives
                self._last_row.workloads += 1
        return self._last_row
