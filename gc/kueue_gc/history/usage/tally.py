"""Adds up lives into rows, each run clipped to the period.

A wait is the time before one admission, and counts where and when that admission took place. An eviction counts
where and when it ended a run. So rows for days add up, but a run on two flavors is in the row of each.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from zoneinfo import ZoneInfo

from kueue_gc.history.lives.life import Life, Run, is_eviction
from kueue_gc.history.usage.columns import HOURS_COLUMNS
from kueue_gc.history.usage.keys import TIME_KEYS, Calendar, Place, key_value
from kueue_gc.history.usage.row import UsageRow

Key = tuple[str | None, ...]

UNSEEN = "not seen"  # This is the reason of an eviction that only Kueue's count shows.


class Tally:
    def __init__(self, by: Sequence[str], since: float, until: float, zone: ZoneInfo) -> None:
        self.by, self._since, self._until = tuple(by), since, until
        self._calendar = Calendar(zone) if any(key in TIME_KEYS for key in by) else None
        self._by_flavor = "flavor" in by
        self._rows_of_life: dict[tuple[str | None, str | None, str], UsageRow] = {}
        self._keys_of_life: set[Key] = set()
        self.rows: dict[Key, UsageRow] = defaultdict(UsageRow)

    def add(self, cluster: str, life: Life, now: float) -> None:
        self._rows_of_life.clear()
        self._keys_of_life.clear()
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
        columns = [column.name for column in HOURS_COLUMNS if column.counts(run)]
        for start, end, amounts in run.stretches():
            start, end = max(start, self._since), min(known_until if end is None else end, self._until)
            if start >= end:
                continue
            for day, seconds in self._calendar.split(start, end) if self._calendar else (("", end - start),):
                for each in amounts:
                    row = self._row(cluster, life, run, each.flavor, day)
                    for column in columns:
                        row.seconds[column, each.resource] += each.amount * seconds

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
        """Finds a row for the life that is being added, and counts that life once in it."""
        asked = (run.cluster_queue, flavor, day)
        if asked not in self._rows_of_life:
            place = Place(
                cluster=cluster,
                namespace=life.namespace,
                local_queue=life.local_queue,
                cluster_queue=run.cluster_queue,
                flavor=flavor,
                day=day,
                labels=life.labels,
            )
            key = tuple(key_value(each, place) for each in self.by)
            self._rows_of_life[asked] = self.rows[key]
            self.rows[key].workloads += key not in self._keys_of_life
            self._keys_of_life.add(key)
        return self._rows_of_life[asked]
