"""A record is cut into stretches here, when it is saved. `usage` and the view `allocations` only add those up.

A stretch is a time in which a Workload's amounts, queues and labels stay the same. A wait counts where and when its
admission took place, and so do the retries of admission checks. An eviction counts where and when Kueue told a run to
stop.
"""

import math
from collections.abc import Iterator, Mapping
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from kueue_gc.history.records.labels import labels_at, split_by_labels
from kueue_gc.history.records.record import Amount, Record, Run, is_eviction

NO_RUN = 0  # Runs are numbered from 1.


class State(StrEnum):
    HELD = "held"
    UNREADY = "unready"  # Its pods were not ready. The same time has a stretch that is HELD too.
    RESERVED = "reserved"
    EVENT = "event"  # It has no length, and counts evictions or retries.
    WAITING = "waiting"  # Only the key of a Wait has this.


class StretchKey(Struct, frozen=True, gc=False, kw_only=True):
    """Many stretches have all of this in common, so a store keeps it once."""

    namespace: str
    local_queue: str | None
    cluster_queue: str | None
    labels: tuple[tuple[str, str], ...] = ()
    usage: tuple[Amount, ...] = ()
    state: State
    estimated: bool = False
    evicted: bool = False  # The run ended in an eviction.
    # These tell a figure that is zero from one that was not recorded.
    knows_readiness: bool = False
    knows_reservation: bool = False
    knows_retries: bool = False
    eviction_reason: str | None = None  # An event lacks it if Kueue counted evictions that ended no recorded run.
    not_granted: tuple[str, ...] = ()  # The Workload asked for these resources, and Kueue's quota left them out.


class Stretch(NamedTuple):
    run: int
    key: StretchKey
    started_at: float
    ended_at: float | None  # None while it lasts.
    multikueue: bool = False  # Another cluster may have recorded the same run.
    wait: float | None = None  # Only a run's first stretch has it, and only if it is no guess.
    evictions: int | None = None
    check_retries: int | None = None


class Wait(NamedTuple):
    """A wait is a part of the time before a Workload's first admission, in which it was not stopped."""

    key: StretchKey
    started_at: float
    ended_at: float | None
    first_admitted_at: float | None
    multikueue: bool


def stretches_of(record: Record) -> list[Stretch]:
    """Cuts a record's runs and reservations into stretches.

    If its earlier runs were not loaded, the first loaded run gets a wrong wait and wrong counts.
    """
    if record.variant:
        return []
    found = list(_reservations_without_a_run(record))
    waiting_since: float | None = record.created_at
    for number, run in enumerate(record.runs, start=record.unloaded_runs + 1):
        is_guess = waiting_since is None or run.unseen
        wait = None if is_guess else run.admitted_at - (waiting_since or 0) - (run.stopped_seconds or 0)
        found += _stretches_of_run(record, number, run, wait)
        waiting_since = None if run.estimated else run.ended_at
    return [*found, *_counts(record)]


def waits_of(record: Record) -> list[Wait]:
    """Cuts the time before the first admission into waits. It gives none if the first run was not loaded."""
    if record.variant or record.unloaded_runs:
        return []
    first = record.runs[0] if record.runs else None
    admitted_at = first.admitted_at if first else None
    end = _end_of(record) if admitted_at is None else admitted_at
    key = StretchKey(
        namespace=record.namespace,
        local_queue=(first and first.local_queue) or record.local_queue,
        cluster_queue=first.cluster_queue if first else record.cluster_queue,
        state=State.WAITING,
    )
    parts: list[tuple[float, float | None]] = []
    since = record.created_at
    for stop in (first or record).stops or ():
        parts.append((since, _earliest(stop.since, end)))
        since = max(since, math.inf if stop.until is None else stop.until)
    parts.append((since, end))
    return [Wait(*each, admitted_at, record.worker_copy) for part in parts for each in _labelled(record, key, *part)]


def _stretches_of_run(record: Record, number: int, run: Run, wait: float | None) -> Iterator[Stretch]:
    key, multikueue = _key_of(record, run), _is_multikueue(record, run)
    end = _end_of(record) if run.ended_at is None else run.ended_at
    if run.reserved_at is not None:
        for each in _labelled(record, replace(key, state=State.RESERVED), run.reserved_at, run.admitted_at):
            yield Stretch(number, *each, multikueue)

    held = []
    for since, until, usage in run.stretches():
        until = _earliest(until, end)
        held += _labelled(record, replace(key, usage=usage), since, until)
        for period in run.unready or ():
            unready = replace(key, usage=usage, state=State.UNREADY)
            for each in _labelled(record, unready, max(since, period.since), _earliest(period.until, until)):
                yield Stretch(number, *each, multikueue)
    # A run that ended at once still had its wait.
    first, *rest = held or [_moment(record, key, run.admitted_at)]
    yield Stretch(number, *first, multikueue, wait)
    yield from (Stretch(number, *each, multikueue) for each in rest)

    if reason := _eviction_of(record, run):
        evicted = replace(key, state=State.EVENT, eviction_reason=reason)
        at = run.evicted_at or run.ended_at or run.admitted_at
        yield Stretch(number, *_moment(record, evicted, at), multikueue, evictions=1)


def _reservations_without_a_run(record: Record) -> Iterator[Stretch]:
    for each in record.reservations:
        key = StretchKey(
            namespace=record.namespace,
            local_queue=each.local_queue,
            cluster_queue=each.cluster_queue,
            usage=each.usage,
            state=State.RESERVED,
            knows_reservation=True,
            knows_retries=record.check_retries is not None,
        )
        for part in _labelled(record, key, each.since, _earliest(each.until, _end_of(record))):
            yield Stretch(NO_RUN, *part)


def _counts(record: Record) -> Iterator[Stretch]:
    """Kueue does not say when these happened, so they count with the first unseen run, or else with the first run."""
    retries = record.check_retries or None
    if not record.runs:
        if retries:
            key = StretchKey(
                namespace=record.namespace,
                local_queue=record.local_queue,
                cluster_queue=record.cluster_queue,
                state=State.EVENT,
                knows_retries=True,
            )
            yield Stretch(NO_RUN, *_moment(record, key, _end_of(record) or record.seen_at), check_retries=retries)
        return
    placed = sum(_eviction_of(record, run) is not None for run in record.runs)
    unplaced = max(0, sum(record.evictions.values()) - placed - (retries or 0)) or None
    if unplaced or retries:
        place = next((place for place, run in enumerate(record.runs) if run.unseen), 0)
        run = record.runs[place]
        moment = _moment(record, replace(_key_of(record, run), state=State.EVENT), run.admitted_at)
        yield Stretch(record.unloaded_runs + place + 1, *moment, _is_multikueue(record, run), None, unplaced, retries)


def _key_of(record: Record, run: Run) -> StretchKey:
    requested = set() if run.unseen else {resource for resource, amount in record.requests.items() if amount}
    return StretchKey(
        namespace=record.namespace,
        local_queue=run.local_queue or record.local_queue,
        cluster_queue=run.cluster_queue,
        usage=run.usage,
        state=State.HELD,
        estimated=run.estimated,
        # An unseen run is known only from the sum that Kueue adds to when it evicts.
        evicted=is_eviction(run.ended_by) or (run.unseen and not run.ended_by),
        knows_readiness=run.unready is not None,
        knows_reservation=run.reserved_at is not None,
        knows_retries=record.check_retries is not None,
        not_granted=tuple(sorted(requested.difference(each.resource for each in run.usage))),
    )


def _eviction_of(record: Record, run: Run) -> str | None:
    """Gives the reason of the eviction that has ended this run, or is ending it."""
    reason = record.state.eviction if run.ended_at is None else run.ended_by
    return reason if is_eviction(reason) else None


def _is_multikueue(record: Record, run: Run) -> bool:
    return record.worker_copy or run.delegated_to is not None


def _end_of(record: Record) -> float | None:
    """Gives the time at which the Workload ended or went unwatched, or None while it is live and watched."""
    return record.unwatched_since if record.ended_at is None else record.ended_at


def _earliest(*ends: float | None) -> float | None:
    return min((each for each in ends if each is not None), default=None)


_Part = tuple[StretchKey, float, float | None]


def _labelled(record: Record, key: StretchKey, since: float, until: float | None) -> list[_Part]:
    """Cuts a time where the labels changed. A time without length has no parts."""
    if since >= (math.inf if until is None else until):
        return []
    return [(_with_labels(key, labels), start, end) for start, end, labels in split_by_labels(record, since, until)]


def _moment(record: Record, key: StretchKey, at: float) -> _Part:
    return _with_labels(key, labels_at(record, at)), at, at


def _with_labels(key: StretchKey, labels: Mapping[str, str]) -> StretchKey:
    return replace(key, labels=tuple(sorted(labels.items())))
