"""A MultiKueue job can be in one store several times, and these conditions count it once.

The rule itself is in `views.py`, since the view `allocations` is made of the same text.
"""

from sqlalchemy import (
    Alias,
    Boolean,
    ColumnElement,
    Double,
    Table,
    literal_column,
)

from kueue_gc.history.store import views

_WAIT = f"""coalesce(CASE WHEN {{row}}.multikueue AND {{row}}.run = 1 AND {{row}}.wait IS NOT NULL THEN (
  SELECT (
    SELECT (SELECT max(wait) FROM stretches its WHERE its.workload_id = other.id AND its.run = its_run.number)
    FROM {views.BOTH_RUNS_3}
    AND its_run.delegated_to IS NOT NULL AND {views.MIRRORS_3.format(manager="its_run", worker="my_run")}
    ORDER BY its_run.admitted_at DESC LIMIT 1
  ) FROM {views.SAME_JOB_3} AND mine.worker_copy AND NOT other.worker_copy ORDER BY +other.created_at DESC LIMIT 1
) END, {{row}}.wait)"""
_IS_COPIED_WAIT = f"({{row}}.multikueue AND EXISTS (SELECT 1 FROM {views.SAME_JOB_3} AND NOT other.worker_copy))"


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
