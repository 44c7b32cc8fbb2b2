"""A reader never migrates, so this makes a store of any format look like one of the current format.

Each table appears as the migration would leave it: a newer column is null, and a newer table is empty.
"""

from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import Column, ColumnElement, FromClause, Table, cast, false, null, select

from kueue_gc.history.store.tables import byte_resources, forgettings, quota_periods, runs, workloads


class Tables(NamedTuple):
    """These are the tables that differ between formats. A query that reads one takes it from here."""

    workloads: FromClause
    runs: FromClause
    quota_periods: FromClause
    byte_resources: FromClause
    forgettings: FromClause


_CURRENT = (workloads, runs, quota_periods, byte_resources, forgettings)
CURRENT_TABLES = Tables(*_CURRENT)


@cache
def tables_of(stored_format: int) -> Tables:
    if stored_format >= 2:
        return CURRENT_TABLES
    return Tables(*(_as_migrated(table, stored_format) for table in _CURRENT))


def _as_migrated(table: Table, stored_format: int) -> FromClause:
    def has(part: Table | Column[Any]) -> bool:
        return bool(part.info.get("since", 1) <= stored_format)

    if not has(table):
        return select(*map(_stand_in, table.columns)).where(false()).subquery()
    return select(*(column if has(column) else _stand_in(column) for column in table.columns)).subquery()


def _stand_in(column: Column[Any]) -> ColumnElement[Any]:
    if column is runs.c.local_queue:
        record = workloads.alias()
        return select(record.c.local_queue).where(record.c.id == runs.c.workload_id).label(column.name)
    return cast(null(), column.type).label(column.name)
