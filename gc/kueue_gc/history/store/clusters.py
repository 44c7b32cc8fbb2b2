"""This finds out which clusters a store has. Records that were made without a clusterName have the empty name."""

from collections.abc import Sequence

from sqlalchemy import Connection, exists, func, select

from kueue_gc.history.store.formats import Tables
from kueue_gc.history.store.steps import STEP
from kueue_gc.history.store.tables import prunings, recordings, workloads


def in_words(cluster: str) -> str:
    return f"cluster {cluster}" if cluster else "the unnamed cluster"


def count_records(connection: Connection, tables: Tables) -> dict[str, int]:
    """Gives the number of records by cluster. A cluster that has only recorded periods is there too, with zero."""
    counts: dict[str, int] = {}
    for table in (recordings, prunings, tables.forgettings, tables.quota_periods):
        counts |= dict.fromkeys(connection.scalars(select(table.c.cluster).distinct()), 0)
    by_cluster = select(workloads.c.cluster, func.count()).group_by(workloads.c.cluster)
    return counts | {row[0]: row[1] for row in connection.execute(by_cluster)}


def recorded_until(connection: Connection, cluster: str) -> float | None:
    until: float | None = connection.scalar(
        select(func.max(recordings.c.ended_at)).where(recordings.c.cluster == cluster)
    )
    return until


def has_cluster(connection: Connection, cluster: str) -> bool:
    return any(
        connection.scalar(select(exists().where(table.c.cluster == cluster))) for table in (workloads, recordings)
    )


def other_names(connection: Connection, cluster: str, live_uids: Sequence[str]) -> set[str]:
    """Gives the other names under which this cluster seems to have open records.

    A SQLite file is for one cluster, so any name counts. Clusters may share a PostgreSQL, so there a name counts only
    if it has the record of one of this cluster's Workloads.
    """
    name = workloads.c.cluster
    # Unlike !=, two ranges let the index skip this cluster's own records.
    searches = [name < cluster, name > cluster]
    if connection.dialect.name == "postgresql":
        steps = (live_uids[start : start + STEP] for start in range(0, len(live_uids), STEP))
        searches = [workloads.c.uid.in_(some) & (name != cluster) for some in steps]
    open_names = select(name).where(workloads.c.removed_at.is_(None)).distinct()
    return {each for search in searches for each in connection.scalars(open_names.where(search))}
