"""A record keeps its labels over time, so that hours belong to the label that applied when they were held.

A changed value applies from when it was seen. A first value reaches back, and so does the first from a source that
ranks higher, because a Workload may be seen before its owner or its Namespace. A label that is removed changes nothing.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from enum import IntEnum
from itertools import pairwise

from msgspec.structs import replace

from kueue_gc.history.lives.life import LabelPeriod, Life

# After this many changes a job's own labels keep their values, so that a job cannot make its record grow without end.
_MOST_CHANGES = 1000


class LabelSource(IntEnum):
    """Where several sources have a label, the first of these counts."""

    ADMIN = -1  # Somebody ran `kueue-gc store relabel`.
    WORKLOAD = 0
    OWNER = 1
    NAMESPACE = 2


_THE_JOBS_OWN = (LabelSource.WORKLOAD, LabelSource.OWNER)


def with_labels(life: Life, labels: Mapping[str, str], source: LabelSource, at: float) -> Life:
    """Applies the labels that a source had at this time."""
    for key, value in labels.items():
        is_known = life.labels.get(key) == value and life.fold.label_sources.get(key, LabelSource.WORKLOAD) <= source
        if life.earlier_labels or not is_known:
            life = _with_label(life, key, value, source, at)
    return life


def _with_label(life: Life, key: str, value: str, source: LabelSource, at: float) -> Life:
    periods = label_periods(life)
    changed_at = _last_change(periods, key, source)
    if source is LabelSource.NAMESPACE:
        # A Namespace that changes hands does not take along the jobs that have ended.
        may_change = life.ended_at is None and at >= changed_at
    else:
        may_change = len(periods) <= _MOST_CHANGES
    since = max(at, changed_at) if may_change else math.inf

    def takes_it(period: LabelPeriod) -> bool:
        if key not in period.labels or source < _source(period, key):
            return True
        return source == _source(period, key) and period.until > since

    periods = _cut(periods, since)
    return _with_periods(life, [_set(each, key, value, source) if takes_it(each) else each for each in periods])


def without_own_labels(life: Life, keys: Collection[str], at: float) -> Life:
    """From now on only the Namespace may give these labels, so a job that has not ended loses its own values."""
    sources = life.fold.label_sources
    own = {key for key in keys if key in life.labels and sources.get(key, LabelSource.WORKLOAD) in _THE_JOBS_OWN}
    if not own or life.ended_at is not None:
        return life
    return _with_periods(
        life, [_without(each, own) if each.until > at else each for each in _cut(label_periods(life), at)]
    )


def relabelled(life: Life, key: str, value: str, since: float | None, until: float | None, overwrite: bool) -> Life:
    """Gives the record an admin's label between these times: where it has none, or with `overwrite` another value."""
    ended_at = math.inf if life.ended_at is None else life.ended_at
    if (since is not None and since > ended_at) or (until is not None and until <= life.created_at):
        return life
    start = -math.inf if since is None or since <= life.created_at else since
    end = math.inf if until is None or until >= ended_at else until

    def takes_it(period: LabelPeriod) -> bool:
        needs_it = key not in period.labels or (overwrite and period.labels[key] != value)
        return needs_it and start < period.until <= end

    periods = _cut(_cut(label_periods(life), start), end)
    return _with_periods(
        life, [_set(each, key, value, LabelSource.ADMIN) if takes_it(each) else each for each in periods]
    )


def labels_at(life: Life, moment: float) -> Mapping[str, str]:
    return next((each.labels for each in life.earlier_labels if moment < each.until), life.labels)


def split_by_labels(
    life: Life, since: float, until: float | None
) -> Iterator[tuple[float, float | None, Mapping[str, str]]]:
    """Yields the start, end and labels of each part of this time. There is at least one, and the last may be open."""
    labels = labels_at(life, since)
    for period, following in pairwise(label_periods(life)) if life.earlier_labels else ():
        if since < period.until and (until is None or period.until < until) and following.labels != labels:
            yield since, period.until, labels
            since, labels = period.until, following.labels
    yield since, until, labels


def label_periods(life: Life) -> list[LabelPeriod]:
    return [*life.earlier_labels, LabelPeriod(math.inf, life.labels, life.fold.label_sources)]


def _with_periods(life: Life, periods: list[LabelPeriod]) -> Life:
    """Joins the periods that are alike, which undoes a cut that changed nothing."""
    earlier = (each for each, following in pairwise(periods) if replace(each, until=following.until) != following)
    state = replace(life.fold, label_sources=periods[-1].sources)
    return replace(life, earlier_labels=tuple(earlier), labels=periods[-1].labels, fold=state)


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
