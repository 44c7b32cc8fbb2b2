"""This finds out which clusters a store has. Records that were made without a clusterName have the empty name."""

from sqlalchemy import Connection, func, select

from kueue_gc.history.store.formats import Tables
from kueue_gc.history.store.tables import prunings, recordings, workloads

NO_NAME = "-"  # This stands for the empty name on the command line.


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
