"""A MultiKueue job can be in one store several times. These conditions make `usage` count it once.

The manager reserves quota, sends a copy to every worker, and admits its own Workload once a worker has. It then deletes
the other copies, which may have been admitted for a moment. So the hours count for the winner if it was recorded, and
otherwise for the manager, and never for a loser. The view `allocations` has the same rules.
"""

from typing import Any, NamedTuple

from sqlalchemy import (
    Alias,
    Boolean,
    ColumnElement,
    Double,
    FromClause,
    Table,
    and_,
    case,
    exists,
    func,
    literal_column,
    select,
)

from kueue_gc.history.store import views
from kueue_gc.history.store.formats import Tables
from kueue_gc.history.store.sqlite import Unindexed

_HANDOVER = 60  # The manager picks a worker and deletes the other copies within this many seconds.
_FAR_FUTURE = 1e18


_WAIT = f"""coalesce(CASE WHEN {{row}}.multikueue AND {{row}}.run = 1 AND {{row}}.wait IS NOT NULL THEN (
  SELECT (
    SELECT (SELECT max(wait) FROM stretches its WHERE its.workload_id = other.id AND its.run = its_run.number)
    FROM {views.BOTH_RUNS_3}
    AND its_run.delegated_to IS NOT NULL AND {views.MIRRORS_3.format(manager="its_run", worker="my_run")}
    ORDER BY its_run.admitted_at DESC LIMIT 1
  ) FROM {views.SAME_JOB_3} AND mine.worker_copy AND NOT other.worker_copy ORDER BY +other.created_at DESC LIMIT 1
) END, {{row}}.wait)"""
_IS_COPIED_WAIT = f"({{row}}.multikueue AND EXISTS (SELECT 1 FROM {views.SAME_JOB_3} AND NOT other.worker_copy))"


def is_duplicate(stretches: Table | Alias) -> ColumnElement[bool]:
    """The hours of such a stretch do not count, for either of the two reasons below."""
    return _condition(views.IS_DUPLICATE_3, stretches)


def counted_by_its_worker(stretches: Table | Alias) -> ColumnElement[bool]:
    return _condition(views.COUNTED_BY_ITS_WORKER_3, stretches)


def is_loser(stretches: Table | Alias) -> ColumnElement[bool]:
    return _condition(views.IS_LOSER_3, stretches)


def wait_of(stretches: Table | Alias) -> ColumnElement[float]:
    """A copy is made only once the manager has quota, so its first run has the manager's wait."""
    return literal_column(_WAIT.format(row=stretches.name), Double)


def is_copied_wait(waits: Table | Alias) -> ColumnElement[bool]:
    """A copy's wait does not count if the store has the manager's record, since that has the job's whole wait."""
    return _condition(_IS_COPIED_WAIT, waits)


def _condition(sql: str, rows: Table | Alias) -> ColumnElement[bool]:
    """An alias must have been given a name."""
    return literal_column(sql.format(row=rows.name), Boolean)


class RunRow(NamedTuple):
    """A query names a run, and the Workload that it belongs to, by these two tables."""

    life: FromClause
    run: FromClause


def is_recorded_by_its_worker(tables: Tables, manager: RunRow) -> ColumnElement[bool]:
    worker = _another(tables)
    found = exists().where(_same_job(manager, worker), worker.life.c.worker_copy, _stands_for(worker, manager))
    return case((manager.run.c.delegated_to.is_(None), False), else_=found.correlate(*manager))


def is_losing_run(tables: Tables, worker: RunRow) -> ColumnElement[bool]:
    manager, run = _another(tables), worker.run
    was_brief = and_(worker.life.c.worker_copy, ~_finished(run), _end(run) - run.c.admitted_at < _HANDOVER)
    manager_went_on = exists().where(
        _same_job(worker, manager),
        manager.run.c.delegated_to.is_not(None),
        func.abs(run.c.ended_at - manager.run.c.admitted_at) < _HANDOVER,
        _end(manager.run) > run.c.ended_at,
    )
    return case((was_brief, manager_went_on.correlate(*worker)), else_=False)


def wait_before(tables: Tables, row: RunRow) -> ColumnElement[Any]:
    """Gives the seconds that a run waited. A copy is made only once the manager has quota, so it has the manager's."""
    manager = _another(tables)
    managers_wait = (
        select(own_wait(tables, manager))
        .where(_same_job(row, manager), manager.run.c.delegated_to.is_not(None), _stands_for(row, manager))
        .order_by(manager.run.c.admitted_at.desc())
        .limit(1)
        .correlate(*row)
        .scalar_subquery()
    )
    is_new_copy = and_(row.life.c.worker_copy, row.run.c.number == 1)
    return func.coalesce(case((is_new_copy, managers_wait)), own_wait(tables, row))


def own_wait(tables: Tables, row: RunRow) -> ColumnElement[Any]:
    """The wait is null if it is a guess: it began with an estimated run's end, or ended with an unseen one's start."""
    life, run, before = *row, tables.runs.alias()
    previous_end = select(before.c.ended_at).where(
        before.c.workload_id == run.c.workload_id, before.c.number == run.c.number - 1, ~before.c.estimated
    )
    since = case((run.c.number == 1, life.c.created_at), else_=previous_end.correlate(run).scalar_subquery())
    return case((~run.c.unseen, run.c.admitted_at - since - func.coalesce(run.c.stopped_seconds, 0)))


def _another(tables: Tables) -> RunRow:
    return RunRow(tables.workloads.alias(), tables.runs.alias())


def _same_job(known: RunRow, sought: RunRow) -> ColumnElement[bool]:
    one, other = known.life, sought.life
    return and_(
        other.c.name == one.c.name,
        Unindexed(other.c.namespace) == one.c.namespace,
        other.c.cluster != one.c.cluster,
        Unindexed(other.c.created_at) <= _end(one),
        _end(other) >= one.c.created_at,
        sought.run.c.workload_id == other.c.id,
    )


def _stands_for(worker: RunRow, manager: RunRow) -> ColumnElement[bool]:
    """Says whether the worker's run is the one that the manager's run mirrors. An unseen run's time is no guide."""
    theirs, ours = worker.run, manager.run
    outlasted_handover = (_end(theirs) >= _end(ours)) | (_end(theirs) >= ours.c.admitted_at + _HANDOVER)
    return ours.c.unseen | and_(theirs.c.admitted_at <= _end(ours), _finished(theirs) | outlasted_handover)


def _finished(run: FromClause) -> ColumnElement[bool]:
    return func.coalesce(run.c.ended_by, "") == "Finished"


def _end(table: FromClause) -> ColumnElement[float]:
    return func.coalesce(table.c.ended_at, _FAR_FUTURE)
