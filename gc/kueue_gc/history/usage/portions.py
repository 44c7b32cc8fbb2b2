"""Cuts a group of runs into portions, each of which lies in one day or month and within the period.

A wait counts where and when its admission took place, and so do the retries of admission checks. An eviction counts
where and when Kueue told a run to stop. So rows for days add up, but a run on two flavors is in the row of each.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from kueue_gc.history.lives.life import Amount, Reservation, Run, is_eviction
from kueue_gc.history.store.run_groups import RunGroup, RunKind, SingleRun, SummedRuns
from kueue_gc.history.usage.calendar import Calendar
from kueue_gc.history.usage.keys import Place


@dataclass(slots=True)
class Portion:
    """A portion is what runs of one kind did in one window, while each of them had these amounts."""

    kind: RunKind
    place: Place
    amounts: tuple[Amount, ...]
    held_seconds: float = 0.0
    unready_seconds: float = 0.0
    reserved_seconds: float = 0.0
    workload_ids: list[int] = field(default_factory=list)
    waits: list[float] = field(default_factory=list)
    evicted_runs: int = 0
    unplaced_evictions: int = 0
    check_retries: int = 0
    starts: list[float] = field(default_factory=list)  # The amounts were held from each start to its end.
    ends: list[float] = field(default_factory=list)


class Cutter:
    def __init__(self, since: float, until: float, calendar: Calendar, known_until: Callable[[str], float]) -> None:
        """`known_until` says how far a cluster was recorded, which is as far as its unfinished runs count."""
        self._since, self._until, self._calendar, self._known_until = since, until, calendar, known_until
        self._portions: dict[object, Portion] = {}

    def cut(self, group: RunGroup, window_start: float) -> Iterable[Portion]:
        window = self._calendar.window_of(window_start)
        self._date, self._start, self._end = window.date, max(window.start, self._since), min(window.end, self._until)
        self._portions = {}
        if isinstance(group.runs, SummedRuns):
            self._add_summed(group.kind, group.runs)
        else:
            for single in group.runs:
                self._add_single(group.kind, single)
        return self._portions.values()

    def _add_summed(self, kind: RunKind, runs: SummedRuns) -> None:
        portion = self._portion(kind, self._date, kind.usage)
        for name, value in runs._asdict().items():
            setattr(portion, name, value)
        portion.evicted_runs = len(runs.workload_ids) if is_eviction(kind.ended_by) else 0

    def _add_single(self, kind: RunKind, single: SingleRun) -> None:
        known_until = single.last_known_at or max(self._known_until(kind.cluster), single.seen_at or 0)
        for reservation in single.reservations or ():
            self._add_reservation(kind, reservation, known_until)
        if single.admitted_at is None:
            last_seen = single.last_known_at or single.seen_at or 0
            if single.check_retries and (portion := self._portion_at(kind, last_seen)):
                portion.check_retries += single.check_retries
            return
        self._add_hours(kind, single, single.admitted_at, known_until)
        if single.reserved_at is not None:
            for date, start, end in self._windows(single.reserved_at, single.admitted_at):
                self._portion(kind, date, kind.usage).reserved_seconds += end - start
        if portion := self._portion_at(kind, single.admitted_at):
            portion.workload_ids.append(single.workload_id)
            if single.wait is not None:
                portion.waits.append(single.wait)
            portion.unplaced_evictions += single.unplaced_evictions or 0
            portion.check_retries += single.check_retries or 0
        evicted_at = is_eviction(kind.ended_by) and single.ended_at and (single.evicted_at or single.ended_at)
        if evicted_at and (portion := self._portion_at(kind, evicted_at)):
            portion.workload_ids.append(single.workload_id)
            portion.evicted_runs += 1

    def _add_hours(self, kind: RunKind, single: SingleRun, admitted_at: float, known_until: float) -> None:
        run = Run(admitted_at=admitted_at, ended_at=single.ended_at, usage=kind.usage, shrinks=single.shrinks or ())
        run_end = single.ended_at or known_until
        for since, until, amounts in run.stretches():
            for date, start, end in self._windows(since, min(until or run_end, run_end)):
                portion = self._portion(kind, date, amounts)
                if amounts:
                    portion.workload_ids.append(single.workload_id)
                portion.held_seconds += end - start
                portion.starts.append(start)
                portion.ends.append(end)
                for period in single.unready or ():
                    portion.unready_seconds += period.seconds(end) - period.seconds(start)

    def _add_reservation(self, kind: RunKind, reservation: Reservation, known_until: float) -> None:
        """Adds a reservation that led to no run. It may have been in another queue than any of the runs."""
        for date, start, end in self._windows(reservation.since, reservation.since + reservation.seconds(known_until)):
            place = _place(kind, date)._replace(
                cluster_queue=reservation.cluster_queue, local_queue=reservation.local_queue
            )
            portion = Portion(kind, place, reservation.usage, reserved_seconds=end - start)
            self._portions[id(portion)] = portion

    def _windows(self, start: float, end: float) -> Iterable[tuple[str, float, float]]:
        if self._start <= start < end <= self._end:  # Most stretches lie in the slice's window, and this saves time.
            return ((self._date, start, end),)
        return self._calendar.split(max(start, self._since), min(end, self._until))

    def _portion_at(self, kind: RunKind, moment: float) -> Portion | None:
        if not self._since <= moment < self._until:
            return None
        return self._portion(kind, self._calendar.window_of(moment).date, kind.usage)

    def _portion(self, kind: RunKind, date: str, amounts: tuple[Amount, ...]) -> Portion:
        key = date if amounts is kind.usage else (date, amounts)  # Hashing the amounts is slow, and seldom needed.
        portion = self._portions.get(key)
        if portion is None:
            portion = self._portions[key] = Portion(kind, _place(kind, date), amounts)
        return portion


def _place(kind: RunKind, date: str) -> Place:
    return Place(
        cluster=kind.cluster,
        cluster_queue=kind.cluster_queue,
        date=date,
        namespace=kind.namespace,
        local_queue=kind.local_queue,
        labels=kind.labels,
    )
