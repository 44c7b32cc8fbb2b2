"""A record keeps its labels over time, so that hours belong to the label that applied when they were held.

A changed value applies from when it was seen. A first value reaches back, and so does the first from a source that
ranks higher, because a Workload may be seen before its owner or its Namespace. A label that is removed changes nothing.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from enum import IntEnum
from itertools import pairwise

from msgspec.structs import replace

from kueue_gc.history.records.record import LabelPeriod, Record

# After this many changes a job's own labels keep their values, so that a job cannot make its record grow without end.
_MOST_CHANGES = 1000


class LabelSource(IntEnum):
    """Where several sources have a label, the first of these counts."""

    ADMIN = -1  # Somebody ran `kueue-gc store relabel`.
    WORKLOAD = 0
    OWNER = 1
    NAMESPACE = 2


_THE_JOBS_OWN = (LabelSource.WORKLOAD, LabelSource.OWNER)


def with_labels(record: Record, labels: Mapping[str, str], source: LabelSource, at: float) -> Record:
    """Applies the labels that a source had at this time."""
    for key, value in labels.items():
        is_known = (
            record.labels.get(key) == value and record.state.label_sources.get(key, LabelSource.WORKLOAD) <= source
        )
        if record.earlier_labels or not is_known:
            record = _with_label(record, key, value, source, at)
    return record


def _with_label(record: Record, key: str, value: str, source: LabelSource, at: float) -> Record:
    periods = label_periods(record)
    changed_at = _last_change(periods, key, source)
    if source is LabelSource.NAMESPACE:
        # A Namespace that changes hands does not take along the jobs that have ended.
        may_change = record.ended_at is None and at >= changed_at
    else:
        may_change = len(periods) <= _MOST_CHANGES
    since = max(at, changed_at) if may_change else math.inf

    def takes_it(period: LabelPeriod) -> bool:
        if key not in period.labels or source < _source(period, key):
            return True
        return source == _source(period, key) and period.until > since

    periods = _cut(periods, since)
    return _with_periods(record, [_set(each, key, value, source) if takes_it(each) else each for each in periods])


def without_own_labels(record: Record, keys: Collection[str], at: float) -> Record:
    """From now on only the Namespace may give these labels, so a job that has not ended loses its own values."""
    sources = record.state.label_sources
    own = {key for key in keys if key in record.labels and sources.get(key, LabelSource.WORKLOAD) in _THE_JOBS_OWN}
    if not own or record.ended_at is not None:
        return record
    return _with_periods(
        record, [_without(each, own) if each.until > at else each for each in _cut(label_periods(record), at)]
    )


def relabelled(
    record: Record, key: str, value: str, since: float | None, until: float | None, overwrite: bool
) -> Record:
    """Gives the record an admin's label between these times: where it has none, or with `overwrite` another value."""
    ended_at = math.inf if record.ended_at is None else record.ended_at
    if (since is not None and since > ended_at) or (until is not None and until <= record.created_at):
        return record
    start = -math.inf if since is None or since <= record.created_at else since
    end = math.inf if until is None or until >= ended_at else until

    def takes_it(period: LabelPeriod) -> bool:
        needs_it = key not in period.labels or (overwrite and period.labels[key] != value)
        return needs_it and start < period.until <= end

    periods = _cut(_cut(label_periods(record), start), end)
    return _with_periods(
        record, [_set(each, key, value, LabelSource.ADMIN) if takes_it(each) else each for each in periods]
    )


def labels_at(record: Record, moment: float) -> Mapping[str, str]:
    return next((each.labels for each in record.earlier_labels if moment < each.until), record.labels)


def split_by_labels(
    record: Record, since: float, until: float | None
) -> Iterator[tuple[float, float | None, Mapping[str, str]]]:
    """Yields the start, end and labels of each part of this time. There is at least one, and the last may be open."""
    labels = labels_at(record, since)
    for period, following in pairwise(label_periods(record)) if record.earlier_labels else ():
        if since < period.until and (until is None or period.until < until) and following.labels != labels:
            yield since, period.until, labels
            since, labels = period.until, following.labels
    yield since, until, labels


def label_periods(record: Record) -> list[LabelPeriod]:
    return [*record.earlier_labels, LabelPeriod(math.inf, record.labels, record.state.label_sources)]


def _with_periods(record: Record, periods: list[LabelPeriod]) -> Record:
    """Joins the periods that are alike, which undoes a cut that changed nothing."""
    earlier = (each for each, following in pairwise(periods) if replace(each, until=following.until) != following)
    state = replace(record.state, label_sources=periods[-1].sources)
    return replace(record, earlier_labels=tuple(earlier), labels=periods[-1].labels, state=state)


def _cut(periods: list[LabelPeriod], at: float) -> list[LabelPeriod]:
    """Makes a period end at this time."""
    if math.isinf(at) or any(each.until == at for each in periods):
        return periods
    place = sum(each.until < at for each in periods)
    return [*periods[:place], replace(periods[place], until=at), *periods[place:]]


def _last_change(periods: list[LabelPeriod], key: str, source: LabelSource) -> float:
    changes = (
        each.until
        for each, following in pairwise(periods)
        if each.labels.get(key) != following.labels.get(key) and _source(each, key) == _source(following, key) == source
    )
    return max(changes, default=-math.inf)


def _source(period: LabelPeriod, key: str) -> int:
    return period.sources.get(key, LabelSource.WORKLOAD)


def _set(period: LabelPeriod, key: str, value: str, source: LabelSource) -> LabelPeriod:
    sources = {name: int(each) for name, each in (period.sources | {key: source}).items() if each}
    return LabelPeriod(period.until, period.labels | {key: value}, sources)


def _without(period: LabelPeriod, keys: Collection[str]) -> LabelPeriod:
    labels = {key: value for key, value in period.labels.items() if key not in keys}
    return LabelPeriod(period.until, labels, {key: each for key, each in period.sources.items() if key not in keys})
