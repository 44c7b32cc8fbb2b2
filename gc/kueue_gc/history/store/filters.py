"""Turns a query into SQL conditions, so that records which do not match never reach Python.

A condition may let a few more through than the query does, such as for a glob with brackets. It never drops a match.
"""

import re
from collections.abc import Iterator, Sequence

from sqlalchemy import JSON, ColumnElement, FromClause, exists, func, or_, type_coerce

from kueue_gc.core.selectors import Term, is_glob
from kueue_gc.history.query import RecordQuery
from kueue_gc.history.records.record import RecordOutcome
from kueue_gc.history.store.sqlite import Unindexed
from kueue_gc.history.store.tables import runs, workloads

_FAR_FUTURE = 1e18
_GLOB_PART = re.compile(r"(?s)(?P<one>\?|\[!?+\]?+[^\]]*\])|(?P<any>\*+)|[%_\\]")


def matching(query: RecordQuery) -> Iterator[ColumnElement[bool]]:
    """Gives all of the query's conditions on the table `workloads`. Labels are a record's latest."""
    yield from narrowed(workloads, query)
    if query.since is not None:
        yield func.coalesce(workloads.c.ended_at, _FAR_FUTURE) >= query.since
    if query.until is not None:
        yield (Unindexed(workloads.c.created_at) if query.name or query.uid else workloads.c.created_at) < query.until
    if any(map(is_glob, query.namespaces)):
        yield _is_any_of(Unindexed(workloads.c.namespace), query.namespaces)
    yield from map(_has_label, query.selector.terms)
    if query.queues:
        ran_there = exists().where(runs.c.workload_id == workloads.c.id, _is_in_queue(runs, query.queues))
        yield _is_in_queue(workloads, query.queues) | ran_there


def narrowed(workloads: FromClause, query: RecordQuery, by_name: bool = False) -> Iterator[ColumnElement[bool]]:
    """Gives the conditions that hold for a whole record or not at all, which queues, labels and times do not."""
    if query.uid:
        yield workloads.c.uid == query.uid
    if query.name:
        yield (workloads.c.name == query.name) | (workloads.c.owner_name == query.name)
    if query.clusters:
        yield Unindexed(workloads.c.cluster).in_(query.clusters)
    if query.namespaces and not any(map(is_glob, query.namespaces)):
        # The index of namespaces gives records in order of creation only within one, and a name finds far fewer.
        by_namespace = len(query.namespaces) == 1 and not (by_name or query.name or query.uid)
        yield (workloads.c.namespace if by_namespace else Unindexed(workloads.c.namespace)).in_(query.namespaces)
    if query.created_since is not None:
        yield Unindexed(workloads.c.created_at) >= query.created_since
    if query.outcomes:
        is_wanted = workloads.c.outcome.in_([each.value for each in query.outcomes])
        # An open record may turn out to be abandoned as it is read.
        yield is_wanted | workloads.c.ended_at.is_(None) if RecordOutcome.UNKNOWN in query.outcomes else is_wanted


def _has_label(term: Term) -> ColumnElement[bool]:
    value: ColumnElement[str] = type_coerce(workloads.c.labels, JSON)[term.key].as_string()
    if term.operator == "in":
        return value.in_(sorted(term.values))
    if term.operator == "notin":
        return func.coalesce(value.not_in(sorted(term.values)), True)
    return value.is_not(None) if term.positive else value.is_(None)


def _is_in_queue(table: FromClause, patterns: Sequence[str]) -> ColumnElement[bool]:
    return _is_any_of(table.c.local_queue, patterns) | _is_any_of(table.c.cluster_queue, patterns)


def _is_any_of(column: ColumnElement[str], patterns: Sequence[str]) -> ColumnElement[bool]:
    storable = [each.replace("\0", "\ufffd") for each in patterns]
    names = [each for each in storable if not is_glob(each)]
    globs = (column.like(_GLOB_PART.sub(_as_like, each), escape="\\") for each in storable if is_glob(each))
    return or_(*([column.in_(names)] if names else []), *globs)


def _as_like(part: re.Match[str]) -> str:
    return "_" if part["one"] else "%" if part["any"] else f"\\{part[0]}"
