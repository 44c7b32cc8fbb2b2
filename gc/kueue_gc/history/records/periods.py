"""This follows the periods in which a Workload was stopped, held quota unadmitted, or had pods that were not ready.

A condition keeps its time when only its reason changes, so that time may belong to an earlier state. It is believed
where it fits what was seen before. Otherwise the period begins or ends when the change was seen.
"""

import math
from collections.abc import Iterator
from typing import TypeVar

from msgspec.structs import astuple, replace

from kueue_gc.history.records.record import Period, Record, Reservation, Run, Stop
from kueue_gc.history.records.version import Readiness, WorkloadVersion

P = TypeVar("P", bound=Period)

MOST_PERIODS = 100


def follow_stops(
    record: Record, runs: tuple[Run, ...], version: WorkloadVersion, now: float
) -> tuple[tuple[Run, ...], tuple[Stop, ...] | None]:
    """Gives `runs`, in which a new run has been handed the stops before it, and the stops since the last run."""
    stops = record.stops
    is_stopped = version.stopped and not version.admitted
    if stops and (stop := record.current_stop):
        if is_stopped and not version.finished_at:
            stop = replace(stop, why=version.message)
        elif not is_stopped:
            resumed = (version.reactivated_at, version.reserved_changed_at if version.reserved else None)
            stop = replace(stop, until=min([max(now, stop.since), *(at for at in resumed if at and at >= stop.since)]))
        stops = (*stops[:-1], stop)
    for place in range(len(record.runs), len(runs)) if stops is not None else ():
        before = tuple(_ended_by(each, runs[place].admitted_at) for each in stops or ())
        runs, stops = (*runs[:place], replace(runs[place], stops=before), *runs[place + 1 :]), ()
    if is_stopped and not (stops and stops[-1].until is None) and version.finished_at is None:
        ends = [record.created_at, *(each.until or 0 for each in stops or ()), (runs[-1].ended_at or 0) if runs else 0]
        stops = _appended(stops or (), Stop(max(_stopped_at(record, version, now), *ends), None, version.message))
    return runs, stops


def _ended_by(stop: Stop, at: float) -> Stop:
    return replace(stop, since=min(stop.since, at), until=min(at, at if stop.until is None else stop.until))


def _stopped_at(record: Record, version: WorkloadVersion, now: float) -> float:
    is_first_sight = record.state.format == 1
    if version.stopped_at is None:
        return now
    fits = is_first_sight or record.state.admitted or version.stopped_at >= math.floor(record.seen_at) - 1
    return version.stopped_at if fits else now


def follow_reservations(
    record: Record, runs: tuple[Run, ...], version: WorkloadVersion, now: float
) -> tuple[Reservation, ...]:
    """Gives the reservations that have led to no run that was seen. `runs` has the version applied."""
    periods, changed_at = record.reservations, version.reserved_changed_at
    current = periods[-1] if periods and periods[-1].until is None else None
    if current and version.reserved and changed_at == current.since:
        return periods[:-1] if version.admitted else periods
    if current:
        # Where it holds quota anew, nobody saw when it lost the old, so that counts only as far as it was seen.
        until = math.floor(record.seen_at) if version.reserved else changed_at or now
        admissions = (run.admitted_at for run in runs if run.unseen and (run.ended_at or 0) > current.since)
        until = min(until, changed_at or now, *admissions)
        periods = (*periods[:-1], replace(current, until=max(current.since, until)))
    has_run_on_it = changed_at is not None and bool(record.runs) and record.runs[-1].admitted_at >= changed_at
    if version.reserved and not version.admitted and changed_at is not None and not has_run_on_it:
        opened = Reservation(changed_at, None, version.cluster_queue, version.local_queue, version.granted)
        periods = _appended(periods, opened)
    return periods


def follow_readiness(run: Run, readiness: Readiness | None, last_seen: float) -> tuple[Period, ...] | None:
    """Gives the periods of a run in which PodsReady was False."""
    if readiness is None:
        return run.unready
    since = max(run.admitted_at, readiness.since)
    periods = run.unready
    if periods is None:
        # The pods were unready from the admission. If they have been ready since, nobody saw how long that took.
        periods = () if readiness.was_ready_before else (Period(run.admitted_at, None),)
    if periods and (current := periods[-1]).until is None:
        missed_a_ready_time = not readiness.ready and readiness.was_ready_before and since > current.since
        if not (readiness.ready or missed_a_ready_time):
            return periods
        until = min(since, math.floor(last_seen)) if missed_a_ready_time else since
        periods = (*periods[:-1], Period(current.since, until)) if until > current.since else periods[:-1]
    if readiness.ready:
        return periods
    return _appended(periods, Period(max(since, (periods[-1].until or 0) if periods else 0), None))


def _appended(periods: tuple[P, ...], new: P) -> tuple[P, ...]:
    """Keeps a record small when, say, a container crashes for weeks.

    Beyond MOST_PERIODS, the two nearest alike periods become one of their summed length. So the total stays exact.
    """
    pairs = _alike_pairs(periods) if len(periods) >= MOST_PERIODS else ()
    if gaps := [(periods[later].since - (periods[place].until or 0), place, later) for place, later in pairs]:
        gap, place, later = min(gaps)
        merged = replace(periods[place], until=(periods[later].until or 0) - gap)
        periods = (*periods[:place], merged, *periods[place + 1 : later], *periods[later + 1 :])
    return (*periods, new)


def _alike_pairs(periods: tuple[Period, ...]) -> Iterator[tuple[int, int]]:
    """Yields the place of each period with that of the next one like it. Stops are alike whatever their reasons."""
    latest: dict[object, int] = {}
    for place, each in enumerate(periods):
        kind = () if isinstance(each, Stop) else astuple(each)[2:]
        if kind in latest:
            yield latest[kind], place
        latest[kind] = place
